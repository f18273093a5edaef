"""An app that says awkward things."""

import logging
import os

from tests.support.scripted import Actor, Scripted

AWKWARD = "<img id=x src=x>[/b]$\\frac$\x1b[2J"
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="10"><text>mine</text></svg>'


class Talker(Actor):
    def execute_task(self, task):
        if task.action == "talk":
            print(f"printed {AWKWARD}")
            logging.getLogger("solver").warning("logged")
            os.write(2, b"from C \xff\n")
        elif task.action == "fail":
            raise ValueError(AWKWARD)
        super().execute_task(task)


class Awkward(Scripted):
    worker_class = Talker

    def get_userinfo(self, argv):
        super().get_userinfo(argv)
        self.declare_input(__file__)

    def progress_figures(self):
        share = len(self.done) / len(self.actions)
        return {"best": 10, "bound": 8 + share, "done": f"{share:.0%}", AWKWARD: 1, "n": 10**5000}

    def report_pictures(self):
        return {AWKWARD: PICTURE}


class Careless(Scripted):
    def progress_figures(self):
        return 1 / 0

    def report_pictures(self):
        return {"none": None, "good": PICTURE}


AWKWARD_APP = "tests.monitor.app:Awkward"
