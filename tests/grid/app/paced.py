"""The football pool, held to a crawl until the file `go` exists, so that faults land mid-proof."""

import os
import time
from pathlib import Path

from mwpy_apps.footballpool.hooks import FootballPool, PoolWorker


class Crawler(PoolWorker):
    def should_yield(self):
        folder = Path(os.environ["MEETING_FOLDER"])
        if (folder / "go").exists():
            return super().should_yield()
        (folder / f"working-{os.getpid()}").touch()
        time.sleep(0.5)
        return True


class Paced(FootballPool):
    worker_class = Crawler
