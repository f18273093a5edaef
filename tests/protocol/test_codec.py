import collections
import contextlib
import enum
import math

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from mwpy.errors import CodecError
from mwpy.protocol import codec

quick = settings(max_examples=200, deadline=None, derandomize=True, database=None)

atoms = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(2**300), 2**300),
    st.floats(allow_nan=False),
    st.complex_numbers(allow_nan=False),
    st.text(st.characters()),
    st.binary(),
)
keys = st.recursive(
    atoms, lambda inner: st.lists(inner).map(tuple) | st.frozensets(inner), max_leaves=4
)
values = st.recursive(
    keys | st.sets(keys, max_size=3),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
    max_leaves=12,
)


def round_trip(value):
    return codec.decode(codec.encode(value))


def types_of(value):
    if isinstance(value, dict):
        return [(types_of(key), types_of(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [types_of(item) for item in value]
    return type(value)


@quick
@given(values)
def test_a_value_comes_back_equal_and_of_the_same_types(value):
    copy = round_trip(value)
    assert copy == value
    assert types_of(copy) == types_of(value)


@pytest.mark.parametrize("power", [63, 64, 71, 72, 20_000])
def test_integers_at_the_edges(power):
    edges = [sign * 2**power + step for sign in (1, -1) for step in (-1, 0, 1)]
    assert round_trip(edges) == edges


def test_special_floats_and_lone_surrogates():
    nan, zero, text = round_trip([math.nan, -0.0, "\udc80"])
    assert math.isnan(nan)
    assert math.copysign(1, zero) == -1
    assert text == "\udc80"


@quick
@given(
    arrays.arrays(arrays.nested_dtypes(max_leaves=3), arrays.array_shapes(min_dims=0, min_side=0))
)
def test_an_array_keeps_its_dtype_shape_and_bytes(array):
    for view in (array, array.T):
        copy = round_trip(view)
        assert (copy.dtype, copy.shape) == (view.dtype, view.shape)
        assert copy.tobytes() == view.tobytes()
        assert copy.flags.writeable


@pytest.mark.parametrize(
    "scalar",
    [np.float64(1.5), np.float32(2), np.int8(-3), np.bool_(True), np.str_("é"), np.str_("")],
)
def test_a_numpy_scalar_keeps_its_type(scalar):
    [(key, copy)] = round_trip({scalar: scalar}).items()
    assert key == copy == scalar
    assert type(copy) is type(scalar)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("dense", [np.array([[0, 2, 0], [3, 0, 4]], "f4"), np.zeros((2, 2), int)])
def test_a_sparse_matrix_keeps_its_class(layout, kind, dense):
    matrix = getattr(scipy.sparse, f"{layout}_{kind}")(dense)
    copy = round_trip(matrix)
    assert (type(copy), copy.dtype) == (type(matrix), matrix.dtype)
    assert np.array_equal(copy.toarray(), dense)


def test_subclasses_come_back_as_equal_plain_values():
    Point = collections.namedtuple("Point", "x y")
    Level = enum.IntEnum("Level", "LOW")
    Colour = enum.Enum("Colour", {"RED": "red"}, type=str)
    value = [Point(1, 2), collections.Counter("aab"), Level.LOW, Colour.RED, bytearray(b"x")]
    assert round_trip(value) == value


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (object(), "object"),
        ({"deep": [range(3)]}, "range"),
        (np.array([None]), "dtype object"),
        (np.ma.array([1], mask=[True]), "masked"),
        (np.broadcast_to(np.zeros(1), 2**27), "over the limit of 512 MiB"),
    ],
)
def test_what_cannot_be_packed_is_named_and_the_encoder_goes_on(value, named):
    encoder = codec.Encoder()
    with pytest.raises(CodecError, match=named):
        encoder.encode([1, value])
    assert codec.decode(encoder.encode([2])) == [2]


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: (x,), lambda x: {0: x}])
@pytest.mark.parametrize("core", [0, []])
def test_whatever_packs_within_the_nesting_limit_unpacks(wrap, core):
    for _ in range(codec.MAX_NESTING):
        core = wrap(core)
    packed = codec.encode(core)
    assert codec.encode(codec.decode(packed)) == packed
    with pytest.raises(CodecError, match="nested more than 1,023"):
        codec.encode(wrap(core))


@quick
@given(st.data())
@pytest.mark.slow
def test_damaged_bytes_give_a_value_or_a_codec_error(data):
    samples = values | st.just([np.eye(2), scipy.sparse.csr_array(np.eye(2)), np.int8(1)])
    packed = bytearray(codec.encode(data.draw(samples)))
    packed[data.draw(st.integers(0, len(packed) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(CodecError):
        codec.decode(bytes(packed))
    with pytest.raises(CodecError):
        codec.decode(codec.encode(data.draw(values))[:-1])


def test_the_stored_form_stays_as_it_is():
    stored = bytes.fromhex("9392c700010192c700020292c70004c409010000000000000000")
    assert codec.decode(stored) == [(1,), {2}, 2**64]
