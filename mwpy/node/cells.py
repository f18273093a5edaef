"""The memory cells that a child shares with its supervisor. Reading one costs no system call."""

POSITION = 0  # Of the running task in its batch, so that a crash is charged to that task alone.
INTERRUPTED = 1  # The running task should yield, and no other should start.
PUBLICATIONS = 2  # How many `Published` messages the supervisor has sent.
SIGNALLED = 3  # The child itself has had a signal to stop, since its batch began.
LEASE = 4  # Of the running batch.
LIMIT_BEGAN = 5  # When the present block with a time limit began, which also names it; or 0.
LIMIT = 6  # How long that block may run. Both are in nanoseconds.
OVERDUE = 7  # The `LIMIT_BEGAN` of the last block whose time was up.
CELLS = 8
CELL_BYTES = 8 * CELLS
