"""Telling a change in machine code from the luck of where the linker has put it."""
