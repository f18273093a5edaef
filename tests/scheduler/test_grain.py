import pytest

from mwpy.scheduler import Policy
from mwpy.scheduler.grain import GrainSize


@pytest.mark.parametrize("load", [0.0, 1.0])
def test_a_long_grain_lengthens_neither_batches_nor_the_wait_of_idle_workers(load):
    usual, long = GrainSize(Policy()), GrainSize(Policy(grain_seconds=3600.0))
    for grain in (usual, long):
        for _ in range(5):
            grain.on_tick(1.0, load, cores=1000)
    assert long.slice_seconds == 3600.0
    assert long.short_slice_seconds == usual.short_slice_seconds < 1.0
    assert long.batch_seconds == usual.batch_seconds < 1.0


def test_a_short_grain_shortens_both():
    usual, short = GrainSize(Policy()), GrainSize(Policy(grain_seconds=0.2))
    assert short.short_slice_seconds == pytest.approx(usual.short_slice_seconds / 10)
    assert short.batch_seconds == pytest.approx(usual.batch_seconds / 10)


def test_a_long_slice_grows_no_faster_than_its_effect_can_show():
    grain = GrainSize(Policy())
    for _ in range(30 * 20):
        grain.on_tick(0.05, 1.0, cores=20_000)
    assert 20 < grain.slice_seconds < 60
    for _ in range(3600):
        grain.on_tick(1.0, 0.0, cores=20_000)
    assert grain.slice_seconds == 2.0
