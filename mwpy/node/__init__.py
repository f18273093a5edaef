"""A worker's machine: a supervisor, and a child process on each core that runs the app's code.

`state` decides and has no I/O. `supervisor` does its I/O, and reaches each `child` through a
`child_handle`. A child executes batches with the `runner`.
"""
