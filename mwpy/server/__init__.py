"""The master's process.

An `invocation` takes a run from its directory to its outcome. The `server` does the I/O, and
feeds the `loop`, which the simulator feeds too. The loop turns the `driver`, which calls the
app's hooks and carries out the scheduler's commands. `lifecycle` says how far they have got.
"""
