"""What becomes of each lane's node after a round: it is pruned, goes on, or is branched on.

A *job* is a case that Python has handed in. One that dives is searched here, depth-first, and its
tree is kept. Any other has only its own LP solved. A node that stands and is not branched on here
is *returned*.
"""

from typing import Any, NamedTuple

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.footballpool import branching
from mwpy_apps.footballpool.orbits import refuse_orbit
from mwpy_apps.footballpool.points import FIXED_ONE, FIXED_ZERO, ROUTINE, put, take
from mwpy_apps.footballpool.relaxation import MULTIPLIER_UNIT, OBJECTIVE, UNIT, Lanes, Layout
from mwpy_apps.footballpool.space import Array

OPEN, BOUND, BRANCH = b"OLB"
IDLE = -1
MAX_TABLES = 2048
ONE_SHARE = 0.15  # Of a node's mass.
# A node is branched on once its LP's value, extrapolated, is below `_LEAST_HOPE` less patience /
# rounds⁴. A node far from its starting iterate needs more patience, since its value rises late.
ZERO_PATIENCE, ONE_PATIENCE, COLD_PATIENCE = 4, 44, 2000
_PATIENCE_UNIT, _LEAST_HOPE = 0.1, 0.035
_MAX_ROUNDS, _SURE_ESTIMATE = 40, 0.14
_SWINGING_GAP = 9.0  # Between the estimate and the margin. Beyond it the steps are too long.
_LEAST_DAMPING = 2**13
_NEAR_THE_LIMIT = 0.97
_EXTRAPOLATED_ROUNDS, _GAP_SHARE = 1.35, 0.23
# The longer a node stays, the less it drifts, and the more of the earlier rounds its mean keeps.
_MEMORY, _MEMORY_A_ROUND, _MOST_MEMORY = 0.12, 0.115, 0.77
_HULL_STEP, _LONGEST_HULL_STEP = 21.0, 1.5
_FIRST_NU_SHIFT, _NU_SHIFT_A_GAP = 50, 0.006
SCALE = OBJECTIVE * MULTIPLIER_UNIT  # Of a margin of one word.


def _record(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


JOB = _record(size="i8", tables="i8", maps="i8", has_tables="?", dives="?", open="i8", rounds="i8")
NODE = _record(
    job="i4", depth="i4", link="i4", mass="f4", orbit="i4", witnesses="u2", word="u2", step="u1",
    may_be_symmetric="?",
)  # fmt: skip
"""`link` is the first of a branching's two children, or a bound's row of multipliers. `orbit` is
where a branching's witnesses start."""
LANE = _record(node="i8", rounds="i8", patience="i8", estimate="f8")
EVENT = _record(node="i8", margin="i8", word="i8")
"""A job's last node has closed, with a margin above 0; or a node is returned, with the word to
branch on or -1."""
COUNTS = _record(
    nodes="i8", bounds="i8", witnesses="i8", waiting="i8", events="i8", settled="i8", busy="i8"
)


class Forest(NamedTuple):
    """The jobs' trees. A job's `open` counts its nodes in the lanes and on the stack."""

    jobs: Array
    tables: Array
    """As [job, bound, table], so that loops over the tables vectorise."""
    table_terms: Array
    """Room for what each table adds to a margin."""
    maps: Array
    """By job: the equivalences that keep its root and its tables."""
    nodes: Array
    witnesses: Array
    """Rows of their job's `maps`."""
    multipliers: Array
    """As a certificate has them. Without rows, none are kept but for the events'."""
    lanes: Array
    stack: Array
    stack_points: Array
    events: Array
    event_points: Array
    event_costs: Array
    """The reduced costs in cell 0."""
    counts: Array


@compiled(**ROUTINE)
def _margins(
    layout: Layout, lanes: Lanes, lane: int, job: Any, tables: Array, terms: Array
) -> tuple[int, float]:
    """The exact margin under the job's hardest table, and an estimate of the LP's value.

    The lane's point of the tables' hull moves toward that table.
    """
    slopes, bounds = lanes.slopes, lanes.bounds
    common = -np.int64(lanes.exact_mu[len(layout.sides) + 1, lane]) * job["size"]
    count = job["tables"]
    for number in range(count):
        terms[number] = number  # In the low bits, so that the least term names its table.
    for bound in range(len(slopes)):
        slope = np.int64(slopes[bound, lane]) * MAX_TABLES
        for number in range(count):
            terms[number] += slope * tables[bound, number]
    least = terms[0]
    for number in range(count):
        least = min(least, terms[number])
    lowest, hardest = least // MAX_TABLES, least % MAX_TABLES
    table, current, square = tables[:, hardest], 0.0, 1e-6
    for bound in range(len(slopes)):
        current += slopes[bound, lane] * bounds[bound, lane]
        square += (table[bound] - bounds[bound, lane]) ** 2
    step = max(_HULL_STEP * (current - lowest) / MULTIPLIER_UNIT / square, 0.0)
    step = min(step, 1.0, _LONGEST_HULL_STEP / square**0.5)
    for bound in range(len(slopes)):
        bounds[bound, lane] += step * (table[bound] - bounds[bound, lane])
    estimate = (lanes.totals[1, lane] + common + current) / SCALE
    return lanes.totals[0, lane] + common + lowest, estimate


@compiled(**ROUTINE)
def _centre_groups(layout: Layout, lanes: Lanes, lane: int) -> None:
    """Under a table `nu` cancels their mean, which would only drift toward a limit."""
    mean, rows = 0.0, range(layout.first_group + 1, len(layout.sides))
    for row in rows:
        mean += layout.sides[row]["centring"] * lanes.mu[row, lane]
    for row in rows:
        lanes.mu[row, lane] -= mean


@compiled(**ROUTINE)
def _write_multipliers(layout: Layout, lanes: Lanes, lane: int, row: Array) -> None:
    """Under a table, adding the same to `nu` and each group's `mu` changes no margin. Without
    one, no `mu` is negative."""
    mu, words, height = lanes.exact_mu, len(lanes.x), len(layout.sides)
    shift, places = 0, layout.places
    for group in range(layout.first_group, height):
        shift = max(shift, -mu[group, lane])
    symbols = (height - layout.first_group) // 2
    slab, length = layout.block * symbols, layout.block * symbols**2
    for first in range(0, length, slab):
        lam, written = lanes.lane_sampled_lam[lane, places[first] :], row[first:]
        for word in range(slab):
            written[word] = lam[word]
    for at in range(length, len(places)):
        place = np.int64(places[at]) - words
        if place < layout.first_slab:
            row[at] = -mu[place, lane]
        else:
            row[at] = mu[place, lane] + shift * (layout.first_group <= place < height)
    row[len(places)] = mu[height + 1, lane] + shift


@compiled(**ROUTINE)
def _breaks_a_row(layout: Layout, lanes: Lanes, lane: int, job: Any, tables: Array) -> bool:
    """Whether its fixings leave a ball bare, or overfill a group.

    Such a row costs only its multiplier's limit, and slack elsewhere can pay for that. The node
    must then be refuted by counting.
    """
    x, free, lam = lanes.lane_x[lane], lanes.lane_free[lane], lanes.lane_sampled_lam[lane]
    words, limit = len(lanes.x), int(_NEAR_THE_LIMIT * min(layout.most, MULTIPLIER_UNIT))
    is_near = False
    for word in range(words):
        is_near |= lam[word] > np.int16(limit)
    for word in range(words * is_near):
        if lam[word] > limit:
            coverers = 0
            for other in layout.balls[word]:
                coverers |= x[other] | free[other]
            if not coverers:
                return True
    groups, largest, spare = len(layout.sides) - layout.first_group, 0, job["size"]
    for group in range(groups):
        largest = max(largest, abs(lanes.exact_mu[layout.first_group + group, lane]))
        spare -= tables[group, 0]
    for group in range(groups if largest > limit else 0):
        ones = most = 0
        for word in range(words):
            ones += (layout.groups[word] == group) & (x[word] > 0) & (free[word] == 0)
        for number in range(job["tables"]):
            most = max(most, tables[group, number])
        if ones > most + spare:
            return True
    return False


@compiled(**ROUTINE)
def _report(
    layout: Layout, lanes: Lanes, lane: int, forest: Forest, margin: int, word: int
) -> None:
    at, state = forest.counts[0]["events"], forest.lanes[lane]
    forest.counts[0]["events"] += 1
    event = forest.events[at]
    event["node"], event["margin"], event["word"] = state["node"], margin, word
    take(layout, lanes, lane, forest.event_points[at])
    for place in range(layout.block):
        forest.event_costs[at, place] = lanes.costs[place, lane]


@compiled(**ROUTINE)
def _branch(layout: Layout, lanes: Lanes, lane: int, forest: Forest, word: int) -> None:
    """The child with the word stays in the lane, and the other waits."""
    counts, state, nodes = forest.counts[0], forest.lanes[lane], forest.nodes
    parent, one = nodes[state["node"]], counts["nodes"]
    job, point = forest.jobs[parent["job"]], forest.stack_points[counts["waiting"]]
    take(layout, lanes, lane, point)
    keeping = others = 0
    if parent["may_be_symmetric"]:
        maps, room = (
            forest.maps[parent["job"], : job["maps"]],
            forest.witnesses[counts["witnesses"] :],
        )
        keeping, others = refuse_orbit(
            maps, point[: len(lanes.x)], FIXED_ZERO, FIXED_ONE, word, room
        )
    point[word], point[len(point) - 1] = FIXED_ZERO, ONE_PATIENCE if others else ZERO_PATIENCE
    parent["may_be_symmetric"] = keeping > 1
    for child in range(one, one + 2):
        nodes[child] = parent
        nodes[child]["depth"] += 1
        nodes[child]["mass"] *= ONE_SHARE if child == one else 1 - ONE_SHARE
    parent["step"], parent["word"], parent["link"] = BRANCH, word, one
    parent["orbit"], parent["witnesses"] = counts["witnesses"], others
    counts["witnesses"] += others
    job["open"] += 1
    forest.stack[counts["waiting"]] = one + 1
    counts["waiting"] += 1
    counts["nodes"] += 2
    lanes.lane_x[lane, word], lanes.lane_free[lane, word], lanes.memory[0, lane] = UNIT, 0, 0
    state["node"], state["rounds"], state["patience"] = one, 0, ONE_PATIENCE


@compiled(**ROUTINE)
def _decide(layout: Layout, lanes: Lanes, lane: int, forest: Forest, keeps: bool) -> None:
    counts, state = forest.counts[0], forest.lanes[lane]
    node = forest.nodes[state["node"]]
    job = forest.jobs[node["job"]]
    tables = forest.tables[node["job"]]
    margin, estimate = _margins(layout, lanes, lane, job, tables, forest.table_terms)
    if job["has_tables"]:
        _centre_groups(layout, lanes, lane)
    job["rounds"] += 1
    state["rounds"] += 1
    rounds, gap = state["rounds"], estimate - margin / SCALE
    rise = estimate - state["estimate"] if rounds > 1 else 0.0
    hope = estimate + _EXTRAPOLATED_ROUNDS * rise - _GAP_SHARE * gap
    hope += _PATIENCE_UNIT * state["patience"] / rounds**4
    is_refuted = margin > 0
    memory = min(_MEMORY + _MEMORY_A_ROUND * rounds, _MOST_MEMORY)
    if abs(gap) > _SWINGING_GAP:
        lanes.damping[0, lane] = max(lanes.damping[0, lane] // 2, _LEAST_DAMPING)
        hope, memory = _LEAST_HOPE, 0.0
    if (
        not is_refuted
        and (hope >= _LEAST_HOPE or estimate > _SURE_ESTIMATE)
        and rounds < _MAX_ROUNDS
    ):
        state["estimate"], lanes.memory[0, lane] = estimate, memory * 2**15
        lanes.totals[2, lane] = _NU_SHIFT_A_GAP * SCALE * min(max(gap, 0.0), 2.0)
        return
    lanes.totals[2, lane] = _FIRST_NU_SHIFT
    word = -1 if is_refuted else branching.chosen(lanes, lane)
    can_branch = job["dives"] and 0 <= word < layout.fixable
    if can_branch and not _breaks_a_row(layout, lanes, lane, job, tables):
        counts["settled"] += 1
        _branch(layout, lanes, lane, forest, word)
        return
    job["open"] -= 1
    if is_refuted:
        counts["settled"] += job["dives"]
        node["step"], node["link"] = BOUND, counts["bounds"]
        if keeps:
            _write_multipliers(layout, lanes, lane, forest.multipliers[counts["bounds"]])
        counts["bounds"] += 1
    if not is_refuted or job["open"] == 0:
        value = margin if is_refuted else min(int(estimate * SCALE), 0)
        _report(layout, lanes, lane, forest, value, word)
    state["node"] = IDLE


@compiled(_nrt=False)
def decide(layout: Layout, lanes: Lanes, forest: Forest, keeps: bool) -> None:
    """After a round. With `keeps`, each bound's multipliers are written."""
    branching.choose(layout, lanes)
    for lane in range(len(forest.lanes)):
        if forest.lanes[lane]["node"] != IDLE:
            _decide(layout, lanes, lane, forest, keeps)


@compiled(_nrt=False)
def refill(layout: Layout, lanes: Lanes, forest: Forest) -> None:
    """Give the idle lanes the nodes from the top of the stack."""
    counts = forest.counts[0]
    counts["busy"] = 0
    for lane in range(len(forest.lanes)):
        state = forest.lanes[lane]
        if state["node"] == IDLE and counts["waiting"]:
            counts["waiting"] -= 1
            point, node = forest.stack_points[counts["waiting"]], forest.stack[counts["waiting"]]
            state["node"], state["rounds"], state["patience"] = node, 0, point[len(point) - 1]
            job = forest.jobs[forest.nodes[node]["job"]]
            put(layout, lanes, lane, point, job)
        counts["busy"] += state["node"] != IDLE


@compiled(_nrt=False)
def empty_lanes(layout: Layout, lanes: Lanes, forest: Forest) -> None:
    """Move the lanes' nodes to the stack."""
    counts = forest.counts[0]
    for lane in range(len(forest.lanes)):
        state, point = forest.lanes[lane], forest.stack_points[counts["waiting"]]
        if state["node"] != IDLE:
            take(layout, lanes, lane, point)
            point[len(point) - 1] = state["patience"]
            forest.stack[counts["waiting"]], state["node"] = state["node"], IDLE
            counts["waiting"] += 1
    counts["busy"] = 0


@compiled
def write_tree(
    nodes: Array, witnesses: Array, spelled: Array, top: int, count: int
) -> tuple[Array, Array, Array]:
    """A job's steps in preorder, of at most `count` nodes, and its bounds' rows of multipliers.

    `spelled` has the bytes of each of the job's maps.

    An open node writes nothing. The third array has its number, and the lengths of the first two
    when it was reached.
    """
    width, rows = spelled.shape[1], np.empty(count, np.int64)
    text = np.zeros(5 * count + len(witnesses) * width, np.uint8)
    gaps, stack = np.empty((count, 3), np.int64), [top]
    length = bounds = opens = 0
    while stack:
        number = stack.pop()
        node = nodes[number]
        if node["step"] == OPEN:
            gaps[opens] = number, length, bounds
            opens += 1
            continue
        text[length] = node["step"]
        if node["step"] == BOUND:
            rows[bounds] = node["link"]
            bounds += 1
        else:
            for at, value in (1, node["word"]), (3, node["witnesses"]):
                text[length + at], text[length + at + 1] = value % 256, value // 256
            for witness in witnesses[node["orbit"] : node["orbit"] + node["witnesses"]]:
                for at in range(width):
                    text[length + 5 + at] = spelled[witness, at]
                length += width
            stack += [node["link"] + side for side in (1, 0)]
        length += 5
    return text[:length], rows[:bounds], gaps[:opens]
