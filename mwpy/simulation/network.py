"""Connections between the master and the machines, and what can happen to a frame on one."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mwpy.simulation.timeline import Timeline


@dataclass(slots=True)
class FaultRates:
    """The chance of each mishap, for each frame."""

    loss: float = 0.0
    repeat: float = 0.0
    delay: float = 0.0  # Later frames overtake a delayed one.
    delay_seconds: float = 0.0


@dataclass(slots=True)
class Route:
    """One direction between the master and one machine."""

    blocked_until: float = 0.0
    drops_while_blocked: bool = False
    last_arrival: float = 0.0


class Network:
    """Delays frames. Without `faults` or a partition, each arrives once, in its route's order."""

    def __init__(self, timeline: Timeline, rng: random.Random, latency_seconds: float) -> None:
        self.faults: FaultRates | None = None
        self.latency_seconds = latency_seconds
        self._timeline = timeline
        self._random = rng.random

    def carry(self, route: Route, sent_at: float, deliver: Callable[..., None], *what: Any) -> None:
        if sent_at < route.blocked_until:
            if route.drops_while_blocked:
                return
            sent_at = route.blocked_until
        arrival = sent_at + self.latency_seconds * (0.5 + self._random())
        arrival = route.last_arrival = max(arrival, route.last_arrival)
        if faults := self.faults:
            if self._random() < faults.loss:
                return
            if self._random() < faults.repeat:
                self._timeline.at(arrival + faults.delay_seconds * self._random(), deliver, *what)
            if self._random() < faults.delay:
                arrival += faults.delay_seconds * self._random()
        self._timeline.at(arrival, deliver, *what)
