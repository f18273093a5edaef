"""Functions and external programs on mwpy's pool, with no hooks to write.

This layer unpickles what its workers send, so it trusts whoever holds the run's key.
"""

from mwpy.flow.executor import Executor, Submitter
from mwpy.flow.packing import Shared
from mwpy.flow.program import Program, ProgramResult, read_inputs

__all__ = ["Executor", "Program", "ProgramResult", "Shared", "Submitter", "read_inputs"]
