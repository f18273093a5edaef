"""An app whose tasks have time limits, get signals or start programs, as their names say."""

import contextlib
import ctypes
import dataclasses
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import mwpy
from mwpy.common.scratch import scratch_folder
from mwpy.errors import TimeIsUp

# Each writes its process id to the file of its name.
STRAYS = {
    "background": "sleep 600 & echo $! >background",
    "session": "setsid sleep 600 & echo $! >session",
    "bare": "(env -i setsid sleep 600 & echo $! >bare) &",
}


@dataclasses.dataclass
class Step(mwpy.DataTask):
    number: int
    action: str
    outcome: object = mwpy.result_field(None)


class Actor(mwpy.Worker):
    def unpack_worker_init_data(self, data):
        pass

    def execute_task(self, task):
        action, _, limit = task.action.partition(":")
        began = time.monotonic()
        with self._mwpy.time_limit(float(limit)) if limit else contextlib.nullcontext():
            Path(f"started-{task.number}-{os.getpid()}-{time.monotonic_ns()}").touch()
            try:
                task.outcome = getattr(self, action)()
            except TimeIsUp:
                task.outcome = ["time is up", time.monotonic() - began]

    def nothing(self):
        return None

    def sleep(self):
        time.sleep(0.4)

    def wait(self):
        while not Path("go").exists():
            time.sleep(0.01)

    def own_alarm(self):
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        time.sleep(600)

    def swallow(self):
        while True:
            with contextlib.suppress(BaseException):
                time.sleep(600)

    def gil(self):
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        ctypes.PyDLL(None).sleep(600)

    def signalled(self):
        return self._mwpy.was_signalled()

    def wait_for_signal(self):
        while not self.should_yield():
            time.sleep(0.01)
        return self._mwpy.was_signalled()

    def litter(self):
        folder = Path(tempfile.mkdtemp(dir=scratch_folder()), "read-only")
        folder.mkdir()
        (folder / "file").touch()
        folder.chmod(0o500)
        for command in STRAYS.values():
            subprocess.run(command, shell=True, check=True)
        self.wait()
        return tempfile.mkstemp()[1]


class Limited(mwpy.Master):
    task_class, worker_class = Step, Actor

    def get_userinfo(self, argv):
        self.actions, self.outcomes = argv, [None] * len(argv)

    def setup_initial_tasks(self):
        return [Step(number, action) for number, action in enumerate(self.actions)]

    def pack_worker_init_data(self):
        return None

    def act_on_completed_task(self, task):
        self.outcomes[task.number] = task.outcome

    def act_on_failed_task(self, task, error):
        self.outcomes[task.number] = error.kind

    def result(self):
        return self.outcomes


LIMITED = f"{__file__}:Limited"
