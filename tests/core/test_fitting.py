import pytest
from hypothesis import given
from hypothesis import strategies as st

from opcua_onnx.core.tensors.fitting import alike, fit, squeezed, transposed, undo_channels_first

SHAPES = st.lists(st.integers(1, 4), max_size=5).map(tuple)


@pytest.mark.parametrize(
    ("shape", "declared", "fitted"),
    [
        ((4,), (None, 4), (1, 4)),
        ((4,), (4, 1), (4, 1)),
        ((4,), (None, None), (1, 4)),
        ((1,), (), ()),
        ((), (1, 1), (1, 1)),
        ((2048, 1), ("n", 1, 2048), (1, 1, 2048)),
        ((10, 3), ("batch", "time", 3), (1, 10, 3)),
        ((10, 3), ("time", "batch_size", 3), (10, 1, 3)),
        ((10, 1), (None, None, None), (1, 10, 1)),
        ((10, 1), ("batch", "samples"), (1, 10)),
        ((10, 3), None, (10, 3)),
        ((10, 3), (1, 3, 10), None),
        ((10, 3), (1, 30), None),
        ((10, 3), ("batch", 3), None),
    ],
)
def test_a_shape_gains_and_loses_axes_of_one_and_nothing_else(shape, declared, fitted):
    assert fit(shape, declared) == fitted


def test_a_batch_is_fed_only_where_every_axis_is_spelled_out():
    assert fit((10, 3), ("batch", 3), spelled_out=True) == (10, 3)
    assert fit((10, 3), ("batch", 4), spelled_out=True) is None
    assert fit((10, 3), ("batch", "time", 3), spelled_out=True) == (1, 10, 3)


@given(SHAPES, st.lists(st.integers(1, 4) | st.sampled_from([None, "batch", "time"]), max_size=5).map(tuple))
def test_a_fit_never_reorders_elements_and_always_suits_the_model(shape, declared):
    if (fitted := fit(shape, declared)) is not None:
        assert squeezed(fitted) == squeezed(shape)
        for size, axis in zip(fitted, declared, strict=True):
            assert size == {None: size, "time": size, "batch": 1}.get(axis, axis)


@pytest.mark.parametrize(
    ("model", "written"),
    [((3, 100), (100, 3)), ((3, 8, 9), (8, 9, 3)), ((2, 3, 8, 9), (2, 8, 9, 3)), ((1, 3, 100), (1, 100, 3))],
)
def test_the_shape_that_clients_write_has_its_channels_last(model, written):
    assert undo_channels_first(model) == written


@given(SHAPES)
def test_undoing_a_layout_gives_a_shape_that_fits_after_it(model):
    assert fit(transposed(undo_channels_first(model)), model) == model


def test_a_transposed_tensor_is_not_alike():
    assert alike((1, 2, 3), (2, 3)) and alike((6,), (2, 3))
    assert not alike((3, 2), (2, 3))
