import numpy as np
import pytest

from mwpy_apps.common import simd


@pytest.mark.parametrize("count", [1, simd.LANES, 81, 486])
def test_vectors_go_to_their_lanes_and_back(count):
    vectors, by_lane = simd.rows(count, np.int16), simd.rows_by_lane(count, np.int16)
    values = np.random.default_rng(count).integers(-(2**15), 2**15, vectors.shape)
    vectors[:] = values
    simd.from_lanes(vectors, by_lane)
    assert (by_lane[:, :count] == values.T).all()
    vectors[:] = 0
    simd.to_lanes(by_lane, vectors)
    assert (vectors == values).all()
