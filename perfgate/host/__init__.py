"""This machine: its facts and conditions, its locks and processes, and the folders that a run works in."""
