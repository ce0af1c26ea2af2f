"""This process's clocks, threads, memory map, imports and failures."""
