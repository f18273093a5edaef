"""Scheduling as state machines: events in, commands out. No socket, file or clock."""
