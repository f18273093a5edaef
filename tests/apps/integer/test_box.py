import numpy as np
import pytest

from mwpy.protocol import codec
from mwpy_apps.integer.box import Box
from tests.apps.integer.samples import build


def without_rows(lower, upper):
    return build(np.ones(len(lower)), [], [], [], lower, upper)


def stored(box, model):
    return codec.encode(box.pack(model))


@pytest.mark.parametrize("seed", range(60))
def test_a_box_comes_back_with_the_same_bounds(seed):
    rng = np.random.default_rng(seed)
    width, share = rng.choice([1, 7, 43, 100, 1001]), rng.choice([0, 0.02, 0.5, 1])
    lower, upper = rng.choice([-np.inf, -2.5, 0], width), rng.choice([0, 1, 7, np.inf], width)
    model = without_rows(lower, upper)
    # Crossed bounds too, and columns that are fixed between the model's.
    ends = rng.choice([-2.5, -1, 0, 1, 7], (2, width))
    ends[1] = np.where(rng.random(width) < 0.7, ends[0], ends[1])
    box = Box(1.5, 3, *np.where(rng.random((2, width)) < share, ends, [lower, upper]))
    back = Box.unpack(model, 1.5, 3, codec.decode(stored(box, model)))
    assert np.array_equal(back.lower, box.lower)
    assert np.array_equal(back.upper, box.upper)


def test_a_box_with_most_columns_fixed_takes_two_bits_for_each():
    model = without_rows(np.zeros(8000), np.ones(8000))
    box = Box(0.0, 0, model.lower.copy(), model.upper.copy())
    box.upper[:5000], box.lower[7000:] = 0, 1
    assert len(stored(box, model)) < 2100


def test_a_box_with_few_changes_is_small_in_a_wide_model():
    model = without_rows(np.zeros(10**6), np.ones(10**6))
    box = Box(0.0, 0, model.lower.copy(), model.upper.copy())
    box.upper[:100] = 0
    assert len(stored(box, model)) < 2500
