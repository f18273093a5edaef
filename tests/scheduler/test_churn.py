import gc
import sys
from types import FunctionType, ModuleType

import pytest

from mwpy.protocol.messages import Goodbye
from tests.scheduler.rig import Rig


def reachable_bytes(root):
    seen, todo, total = set(), [root], 0
    while todo:
        item = todo.pop()
        if id(item) not in seen and not isinstance(item, type | ModuleType | FunctionType):
            seen.add(id(item))
            total += sys.getsizeof(item)
            todo += gc.get_referents(item)
    return total


@pytest.mark.slow
def test_100_000_workers_come_and_go_and_the_masters_memory_stays_flat():
    rig = Rig(checked=False, silence_seconds=4.0)
    rig.join("resident", benchmark=0.001, gpu=True)
    rig.add("endless", requires="gpu", duplicable=False)
    sizes = []
    for wave in range(500):
        if wave % 25 == 0:
            rig.scheduler.publish("best", b"%d" % wave)
        rig.add(*["task"] * 60, prefers={"wave": wave} if wave % 25 == 0 else None, bound=1)
        workers = [rig.join(f"{wave}.{n}", benchmark=1 + n % 7, wave=wave) for n in range(200)]
        for number, worker in enumerate(workers):
            if worker.batches and number % 2:
                worker.finish()
            if number % 3 == 0:
                worker.send(Goodbye(""))
            elif number % 3 == 1:
                rig.scheduler.on_worker_died(worker.name, rig.now)
            worker.fall_silent()
        rig.wait(1)
        rig.scheduler.delete_worse_than(0)
        while rig.given_up_ids:  # As `act_on_failed_task` would.
            rig.scheduler.abandon(rig.given_up_ids.pop())
        rig.scheduler.snapshot(rig.now)
        rig.scheduler.on_committed()
        if wave % 25 == 24:
            sizes.append(reachable_bytes(rig.scheduler))
    assert rig.stats.workers_seen == 100_001
    assert rig.stats.workers_lost > 60_000
    assert rig.stats.workers_evicted > 30_000
    assert len(rig.applied) > 10_000
    # Less than a pointer for each of the last 50,000 workers. Hash tables' sizes vary by run.
    assert max(sizes[10:]) - max(sizes[:10]) < 350_000
