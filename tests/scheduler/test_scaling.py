import sys

from mwpy.protocol.messages import WorkerBeat
from tests.scheduler.rig import Rig


def calls_for_a_round_of_events(pool_size):
    rig = Rig(checked=False)
    crowd = [rig.join(f"w{number}") for number in range(pool_size)]
    rare = rig.join("rare", benchmark=9.0, gpu=True)
    rig.add(*["task"] * (pool_size // 2))

    def round_of_events(number):
        rig.add("choosy", requires="gpu")
        rare.fail()
        rare.finish()
        rig.add("fond", prefers="gpu")
        rare.finish()
        crowd[number].finish()
        crowd[number + 10].die()
        crowd[number + 20].leave()
        crowd[-1].send(WorkerBeat(0.0))
        rig.join(f"new{number}")
        rig.scheduler.publish("best", b"1")
        rig.tick(0.2)

    round_of_events(0)  # New conditions cost one pass.
    events = []
    sys.setprofile(lambda *_: events.append(None))
    try:
        round_of_events(1)
    finally:
        sys.setprofile(None)
    return len(events)


def test_an_event_costs_no_more_in_a_pool_four_times_as_large():
    assert calls_for_a_round_of_events(4400) < 1.02 * calls_for_a_round_of_events(1100)
