"""The lines that make an input fit its tensor. Following them must never put a signal into another's channel."""

import math
import re
from typing import NamedTuple

from opcua_onnx.config import schema
from opcua_onnx.core.plan import InputKind
from opcua_onnx.core.tensors.fitting import (
    Axis,
    Declared,
    fit,
    is_batch,
    smallest,
    squeezed,
    transposed,
    undo_channels_first,
)
from opcua_onnx.core.tensors.operand import Shape, show_shape

_CHANNELS = re.compile(r"chan|feat|sensor|signal|^c$", re.IGNORECASE)


class _Reading(NamedTuple):
    """One way to take a model's two axes as a window."""

    rows: Axis
    channels: Axis
    layout: schema.Layout


def remedy_for(block: schema.Input, formed: Shape, declared: Declared | None) -> str:
    """For an input that forms this shape, before `layout` and `reshape`, and does not fit."""
    first = block.layout is schema.Layout.CHANNELS_FIRST
    if block.reshape is not None and fit(transposed(formed) if first else formed, declared) is not None:
        return "Remove `reshape`: the input fits without it."
    assert declared is not None
    if block.data_points and fit(formed if first else transposed(formed), declared):
        lines = "Write `layout: channelsLast`." if first else "Add `layout: channelsFirst`."
    elif not block.data_points or (block.type is InputKind.TENSOR and not block.features):
        lines = _for_tensor(block, formed, declared)
    elif len(formed) == 2 and len(axes := _sample_axes(declared)) == 2:
        lines = _for_window(block, formed, axes)
    else:
        lines = _for_list(block, formed, declared)
    return f"Remove `reshape`. {lines}" if block.reshape is not None and "`reshape: " not in lines else lines


def mixes_channels(block: schema.Input, formed: Shape) -> bool:
    """Whether `reshape` cuts a window into lines that do not each hold whole rows, or whole channels."""
    target = squeezed(block.reshape or ())
    if len(formed) != 2 or 1 in formed or len(target) < 2:
        return False
    if block.layout is schema.Layout.CHANNELS_FIRST:
        target = target[::-1]
    return target != formed and (target[-1] % formed[1] != 0 or target == formed[::-1])


def _sample_axes(declared: Declared) -> Declared:
    """Without the batch. Of three axes the other two count even as 1, which is then one row or one channel."""
    axes = tuple(axis for axis in declared if not is_batch(axis))
    if len(axes) == len(declared) > 1 and (axes[0] == 1 or not isinstance(axes[0], int)):
        axes = axes[1:]
    return axes if len(declared) <= 3 else tuple(axis for axis in axes if axis != 1)


def _wanted(size: int, declared: Declared) -> Shape:
    """The model's shape, with its last open axis as long as this many elements need."""
    wanted = list(smallest(declared))
    free = [position for position, axis in enumerate(declared) if not isinstance(axis, int) and not is_batch(axis)]
    if free and size % math.prod(wanted) == 0:
        wanted[free[-1]] = size // math.prod(wanted)
    return tuple(wanted)


def _for_tensor(block: schema.Input, formed: Shape, declared: Declared) -> str:
    if len(formed) == len(declared) > 2 and formed[-1] == declared[1] != declared[-1] and block.data_points:
        # Its channels are last, as in a camera's pixels, and the model's are first.
        pixels = undo_channels_first(_wanted(math.prod(formed), declared))
        if fit(transposed(pixels), declared):
            return f"Write `shape: {show_shape(pixels)}` and `layout: channelsFirst`, to keep the channels last."
    wanted = _wanted(math.prod(formed), declared)
    if block.layout is schema.Layout.CHANNELS_FIRST:
        wanted = undo_channels_first(wanted)
    order = ", and have clients write its elements in that order" if block.data_points else ""
    return f"Write `shape: {show_shape(wanted)}`{order}."


def _for_window(block: schema.Input, formed: Shape, axes: Declared) -> str:
    (rows, columns), given = formed, block.layout or schema.Layout.CHANNELS_LAST

    def likelihood(reading: _Reading) -> tuple[int, bool, bool]:
        """An open axis is time, unless its name says otherwise. Most windows have more rows than channels."""
        is_open = not isinstance(reading.rows, int) and not _CHANNELS.search(reading.rows or "")
        named = isinstance(reading.channels, str) and bool(_CHANNELS.search(reading.channels))
        agrees = (is_open or reading.rows == rows) + (named or reading.channels == columns)
        length, width = smallest(reading[:2])
        return agrees, reading.layout is block.layout, length >= width

    readings = (
        _Reading(axes[0], axes[1], schema.Layout.CHANNELS_LAST),
        _Reading(axes[1], axes[0], schema.Layout.CHANNELS_FIRST),
    )
    length, channels, layout = max(readings, key=likelihood)
    what, lines, said = "feature" if block.features else "datapoint", [], ""
    if isinstance(channels, int) and channels != columns:
        are = "is" if columns == 1 else "are"
        said = f"The model has {_count(channels, 'channel')}, and {_count(columns, what)} {are} named. "
        lines.append(f"name {_count(channels, what)}, in the order of training")
    if isinstance(length, int) and length != rows:
        # A formula such as diff(x) gives another number of rows than it takes.
        lines.append(f"make each feature a series of {length}" if block.features else f"write `size: {length}`")
    if layout is not given:
        lines.append(f"write `layout: {layout}`")
    sentence = ", and ".join(lines) or "change `size` or the number of datapoints"
    return f"{said}{sentence[0].upper()}{sentence[1:]}."


def _for_list(block: schema.Input, formed: Shape, declared: Declared) -> str:
    """Where the input, or one sample of the model, is no table of rows and channels."""
    size, wanted = math.prod(formed), _wanted(math.prod(formed), declared)
    taken, is_window = math.prod(wanted), len(squeezed(formed)) > 1
    reshape = f"`reshape: {show_shape(wanted)}`"
    if is_window and len(squeezed(wanted)) > 1 and formed[-1] not in (squeezed(wanted)[0], squeezed(wanted)[-1]):
        return "Use `type: tensor`, and have clients write it whole: none of the model's axes is as long as a row."
    if size == taken and not is_window:
        return f"Add {reshape}, if the model wants the same elements in the same order."
    if size == taken:
        if len(squeezed(wanted)) > 1:
            first = squeezed(wanted)[-1] != formed[-1]
            return f"Write {reshape} and `layout: channels{'First' if first else 'Last'}`."
        return (
            f"Add {reshape}, with `layout: channelsLast` if training flattened the window row by row, "
            "or `layout: channelsFirst` if signal by signal."
        )
    if block.features:
        has = _count(size, "feature") if len(formed) == 1 else f"{size} numbers"
        return f"The model takes {taken} numbers, and here are {has}. Give those of training, in its order."
    several, count = "", len(block.data_points)
    if declared and is_batch(declared[0]) and size % taken == 0 and (not is_window or taken == count):
        several = f" To feed a batch of several samples, add `reshape: {show_shape((size // taken, *wanted[1:]))}`."
    if block.type is InputKind.SCALAR:
        if len(squeezed(wanted)) > 1:
            return "Use `type: timeSeries` or `array` for a window, with its `size`; or `tensor`."
        return f"Name {_count(taken, 'datapoint')}.{several}"
    if count in (1, taken):
        return f"Write `size: {taken // count}`.{several}"
    window = f" If they are a flattened window of these, write `size: {taken // count}`." * (taken % count == 0)
    return f"The model takes {taken} numbers. If each is a signal, name {taken} datapoints as scalars.{window}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
