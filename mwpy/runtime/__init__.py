"""The code that calls hooks, and the loops that do I/O for the core."""
