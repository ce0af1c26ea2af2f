"""Calls that lie one step from a benchmark's or a test's. What the before side handles, the after side must too."""
