import io

import highspy
import numpy as np
import pytest

from mwpy_apps.footballpool.hunt import Hunter
from mwpy_apps.footballpool.mps import write_mps
from mwpy_apps.footballpool.space import Space


@pytest.mark.parametrize("shape", [(3, 3, 1), (2, 5, 2), (4, 3, 2), (5, 2, 0), (3, 2, 7)])
def test_balls_hold_the_words_within_the_radius(shape):
    space = Space(*shape)
    distances = (space.digits[:, None] != space.digits).sum(axis=2)
    for word, ball in enumerate(space.balls):
        assert ball[0] == word
        assert sorted(ball) == np.flatnonzero(distances[word] <= space.radius).tolist()


@pytest.mark.parametrize(
    ("tickets", "complaint"),
    [
        (["00", "11"], "cover 8 of 9"),
        ([], "cover 0 of 9"),
        (["00", "11", "23"], "not a ticket"),
        (["00", "11", "222"], "not a ticket"),
    ],
)
def test_tickets_that_do_not_cover_are_refused(tickets, complaint):
    Space(3, 2, 1).check_cover(["00", "11", "22"])
    with pytest.raises(ValueError, match=complaint):
        Space(3, 2, 1).check_cover(tickets)


@pytest.mark.parametrize(
    ("shape", "size"), [((3, 5, 1), 27), ((3, 6, 1), 73), ((2, 8, 2), 12), ((4, 4, 1), 24)]
)
def test_local_search_reaches_the_best_known_size(shape, size):
    space = Space(*shape)
    hunter, best = Hunter(space, seed=1), space.words + 1
    while best > size:
        if code := hunter.hunt(0.01, best):
            space.check_cover(space.tickets(code))
            assert len(code) < best
            best = len(code)
    assert best == size


def test_highs_reads_the_integer_program(tmp_path):
    text = io.StringIO()
    write_mps(Space(3, 3, 1), text)
    (tmp_path / "pool.mps").write_text(text.getvalue())
    highs = highspy.Highs()
    highs.silent()
    assert highs.readModel(str(tmp_path / "pool.mps")) == highspy.HighsStatus.kOk
    highs.run()
    assert (highs.getNumCol(), highs.getNumRow(), highs.getNumNz()) == (27, 27, 27 * 7)
    assert highs.getObjectiveValue() == pytest.approx(5)  # The LP gives 27/7.
