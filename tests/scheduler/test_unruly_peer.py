"""A peer that has the key and says nonsense costs time, and nothing else."""

import dataclasses
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mwpy.protocol import messages, wire
from mwpy.scheduler.open_tasks import ID_STEP
from tests.protocol.strategies import any_message, repeatable
from tests.scheduler.rig import Rig

TASKS = list("abcdefgh")
# Task ids, lease numbers and sessions all have this form, so these hit real and future ones.
numbers = st.integers(0, 9).map(lambda serial: serial * ID_STEP + 1) | st.just(2**64 - 1)
weighty = [messages.Ready, messages.Report, messages.Returned, messages.Failure]
steps = st.one_of(
    st.tuples(st.just("send"), any_message(numbers, weighty)),
    st.tuples(st.just("send"), any_message(numbers, [messages.Ready, messages.Report])),
    st.tuples(st.just("send"), any_message(numbers)),
    st.tuples(st.just("greet"), any_message(numbers)),
    st.tuples(st.just("bytes"), st.binary(max_size=20)),
    st.tuples(st.sampled_from(["wait", "rejoin", "honest", "save"]), st.none()),
)


@settings(repeatable, max_examples=250)
@given(st.lists(steps, min_size=4, max_size=20), st.sampled_from([0.001, 1.0]), st.booleans())
@pytest.mark.slow
def test_nonsense_loses_no_task_and_applies_none_twice(steps, task_seconds, cramped):
    rig = Rig(
        silence_seconds=4.0, straggler_seconds=0.5, task_memory_bytes=1500 if cramped else 2**20
    )
    rig.add(*TASKS)
    unruly, honest = rig.join("unruly", cores=2), rig.join("honest")
    for action, content in steps:
        match action:
            case "send":
                unruly.send(content)
            case "greet":
                rig.feed("unruly", wire.greeting_frame(content))
            case "bytes":
                header = unruly.session.frames(messages.Leaving())[0][:17]
                rig.feed("unruly", header + content)
            case "wait":
                rig.wait(1)
            case "rejoin":
                unruly.greet()
            case "honest" if honest.batches:
                honest.finish(task_seconds)
            case "save":
                rig.scheduler.snapshot(rig.now)
    unruly.fall_silent()
    rig.wait(6)
    while honest.batches:
        honest.finish(task_seconds)
    assert rig.exhausted
    assert len(set(rig.applied)) == len(rig.applied)
    assert sorted({*rig.applied, *dict(rig.given_up)}) == TASKS
    assert list(rig.scheduler._sessions.workers) == ["honest"]
    rig.scheduler.account(rig.now)
    figures = rig.stats.figures()
    assert all(map(math.isfinite, figures.values()))
    assert rig.scheduler.survey().task_seconds <= 1e8


def test_a_claim_on_a_lease_not_yet_granted_loses_no_task():
    rig = Rig()
    rig.add("a", "b")
    next_lease, first_task = ID_STEP + 1, 1
    worker = rig.join("w", cores=2, claims={next_lease: [first_task]})
    assert worker.tasks == ["b"]
    worker.die()
    assert rig.scheduler.tasks_waiting() == 2


def test_absurd_times_leave_the_statistics_finite():
    rig = Rig()
    rig.add("a", "b")
    workers = rig.join("slow", benchmark=1.7e308), rig.join("fast", benchmark=0.0)
    for worker in workers:
        worker.finish(1.7e308, cpu=1.7e308)
    assert all(map(math.isfinite, dataclasses.astuple(rig.stats)))
