"""Runs a program once for each row of a table."""
