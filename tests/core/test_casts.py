"""The casts, checked against exact arithmetic on Python's numbers."""

import itertools
import math
import struct
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import from_dtype

from opcua_onnx.core.tensors.casts import CastError, Conversion, can_cast, cast, parse
from opcua_onnx.core.tensors.operand import DataType

NUMERIC = [kind for kind in DataType if kind is not DataType.STRING]
INTEGERS = [kind for kind in DataType if kind.is_integer]
FORMATS = {DataType.FLOAT16: (11, "e"), DataType.FLOAT: (24, "f"), DataType.DOUBLE: (53, "d")}
REFUSED = "refused"


def bounds(kind):
    bits = kind.dtype.itemsize * 8
    return (0, 2**bits - 1) if kind.name.startswith("U") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def expected(value, target, clamp):
    if not math.isfinite(value):
        return REFUSED
    if target is DataType.BOOL:
        return value != 0
    if target.is_integer:
        (low, high), whole = bounds(target), math.trunc(value)
        return min(max(whole, low), high) if clamp or low <= whole <= high else REFUSED
    digits, code = FORMATS[target]
    if isinstance(value, int):  # rounded once, to the nearest and ties to even
        step = 2 ** max(abs(value).bit_length() - digits, 0)
        value = round(Fraction(value, step)) * step
    try:
        return struct.unpack(f"<{code}", struct.pack(f"<{code}", float(value)))[0]
    except OverflowError:
        return math.copysign(float(np.finfo(target.dtype).max), value) if clamp else REFUSED


def edges(source):
    """Each limit of each type and its neighbours, as far as the source can hold them."""
    if source is DataType.BOOL:
        return [False, True]
    limits = {0, 65504, 65520, 2**24, 2**53, 2**53 + 2**29, *(end for kind in INTEGERS for end in bounds(kind))}
    near = {sign * limit + step for limit in limits for sign in (1, -1) for step in (-1, 0, 1)}
    if source.is_integer:
        return sorted(value for value in near if bounds(source)[0] <= value <= bounds(source)[1])
    floats = [float(limit) for kind in FORMATS for limit in (np.finfo(kind.dtype).max, np.finfo(kind.dtype).tiny)]
    with np.errstate(over="ignore"):
        held = np.array([*(value + half for value in near for half in (0, 0.5)), *floats, *(-f for f in floats)], float)
        held = held.astype(source.dtype)
        around = [np.nextafter(held, source.dtype.type(way)) for way in (-np.inf, np.inf)]
    return [*np.unique(np.concatenate([held, *around])).tolist(), math.nan]


def outcome(convert, value):
    try:
        return convert(value)
    except CastError:
        return REFUSED


def assert_converts(value, source, target, clamp):
    """By both paths: that of arrays, and the shortcut for scalars."""
    conversion = Conversion(source, target, clamp=clamp)
    wanted, case = expected(value, target, clamp), f"{source.name} {value!r} to {target.name}, clamp {clamp}"
    result = outcome(conversion.array, np.array([value], source.dtype))
    assert result is REFUSED or result.dtype == target.dtype, case
    assert (result if result is REFUSED else result.item()) == wanted, case
    result = outcome(conversion.scalar(), value)
    assert (result if result is REFUSED else np.array(result, target.dtype).item()) == wanted, case


@pytest.mark.parametrize("source", NUMERIC, ids=lambda kind: kind.name)
def test_every_pair_of_types_at_its_edges(source):
    for value, target, clamp in itertools.product(edges(source), NUMERIC, (False, True)):
        assert_converts(value, source, target, clamp)


@pytest.mark.parametrize("source", NUMERIC, ids=lambda kind: kind.name)
@settings(max_examples=25)
@given(data=st.data())
def test_every_pair_of_types_on_any_values(source, data):
    values = data.draw(st.lists(from_dtype(source.dtype).map(np.generic.item) | st.sampled_from(edges(source))))
    for target, clamp in itertools.product(NUMERIC, (False, True)):
        wanted = [expected(value, target, clamp) for value in values]
        result = outcome(Conversion(source, target, clamp=clamp).array, np.array(values, source.dtype))
        assert (result if result is REFUSED else result.tolist()) == (REFUSED if REFUSED in wanted else wanted)


DECIMALS = st.sampled_from([1, -1, 0.29, 0.01, 10, 1e-20, 1e20]) | st.integers(-(10**4), 10**4).map(lambda n: n / 100)


@settings(max_examples=300)
@given(st.sampled_from(INTEGERS), st.sampled_from(INTEGERS), DECIMALS, DECIMALS, st.booleans(), st.data())
def test_integers_scale_exactly(source, target, scale, offset, clamp, data):
    value = data.draw(st.integers(*bounds(source)) | st.sampled_from(edges(source)))
    exact = value * Fraction(str(scale)) + Fraction(str(offset))
    assert outcome(Conversion(source, target, scale, offset, clamp).scalar(), value) == expected(exact, target, clamp)


def test_a_scale_counts_as_the_decimal_that_was_typed():
    assert Conversion(DataType.INT16, DataType.INT32, scale=0.29).array(np.array([100, -100])).tolist() == [29, -29]


@pytest.mark.parametrize(("clamp", "wanted"), [(False, REFUSED), (True, 65504)])
def test_a_float16_variable_travels_as_a_float_and_may_hold_too_much(clamp, wanted):
    assert outcome(Conversion(DataType.FLOAT16, DataType.FLOAT, clamp=clamp).scalar(), 1e6) == wanted


def test_scaling_past_the_largest_double_is_refused_or_clamped():
    assert outcome(Conversion(DataType.DOUBLE, DataType.DOUBLE, 10).scalar(), 1e308) is REFUSED
    assert Conversion(DataType.DOUBLE, DataType.INT8, 10, clamp=True).scalar()(-1e308) == -128
    assert outcome(Conversion(DataType.DOUBLE, DataType.INT8, 10, clamp=True).scalar(), math.inf) is REFUSED


def test_a_cast_keeps_the_shape_and_names_the_value_that_does_not_fit():
    assert cast(np.array(300.0), DataType.UINT8, clamp=True).tolist() == 255
    assert cast(np.array([[-1], [300]]), DataType.UINT8, clamp=True).tolist() == [[0], [255]]
    with pytest.raises(CastError, match="is 300, which does not fit UINT8"):
        cast(np.array([1, 300]), DataType.UINT8)


def test_text_and_numbers_do_not_convert():
    assert not any(can_cast(DataType.STRING, kind) or can_cast(kind, DataType.STRING) for kind in NUMERIC)
    assert Conversion(DataType.STRING, DataType.STRING).scalar()("010") == "010"


@pytest.mark.parametrize(
    ("text", "kind", "wanted"),
    [
        ("18446744073709551615", "UINT64", 2**64 - 1),
        ("18446744073709551616", "UINT64", REFUSED),
        ("9007199254740993.0", "INT64", 2**53 + 1),
        ("-1.9", "INT8", -1),
        ("1e3", "INT16", 1000),
        ("1e-999999999", "INT16", 0),
        ("1e999999999", "INT16", REFUSED),
        ("True", "BOOL", True),
        ("2", "BOOL", True),
        ("nan", "FLOAT", REFUSED),
        ("1e39", "FLOAT", REFUSED),
        ("1,5", "DOUBLE", REFUSED),
        ("010", "STRING", "010"),
    ],
)
def test_typed_values(text, kind, wanted):
    assert outcome(lambda typed: parse(typed, DataType[kind]), text) == wanted
