"""From the shape that datapoints form to the shape that a model declares."""

import itertools
import math
import re

from opcua_onnx.core.tensors.operand import Shape

Axis = int | str | None  # a size, or a dynamic axis with or without a name
Declared = tuple[Axis, ...]

_BATCH = re.compile(r"batch|^(n|b|bs)$", re.IGNORECASE)


def is_batch(axis: Axis) -> bool:
    return isinstance(axis, str) and _BATCH.search(axis) is not None


def channels_first(rank: int) -> Shape:
    """The axis order that moves the last axis to the front, behind the batch axis at rank 4."""
    axes = list(range(rank))
    if axes:
        axes.insert(1 if rank == 4 else 0, axes.pop())
    return tuple(axes)


def undo_channels_first(shape: Shape) -> Shape:
    """The shape to write so that the model gets this one. A leading 1 is the batch axis, not a channel."""
    if len(shape) > 2 and shape[0] == 1:
        return 1, *shape[2:], shape[1]
    order = channels_first(len(shape))
    return tuple(shape[order.index(axis)] for axis in range(len(shape)))


def transposed(shape: Shape) -> Shape:
    return tuple(shape[axis] for axis in channels_first(len(shape)))


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def alike(one: Shape, other: Shape) -> bool:
    """Whether two tensors hold the same elements in the same order: they differ by axes of 1, or one is flat."""
    one, other = squeezed(one), squeezed(other)
    return one == other or (math.prod(one) == math.prod(other) and 1 in (len(one), len(other)))


def smallest(declared: Declared) -> Shape:
    """The declared shape with its dynamic axes as 1."""
    return tuple(axis if isinstance(axis, int) else 1 for axis in declared)


def fit(shape: Shape, declared: Declared | None, spelled_out: bool = False) -> Shape | None:
    """Add or drop axes of size 1, leading ones first, until the model takes the shape. None if it never does.

    A batch axis is 1, unless the user has spelled out every axis.
    """
    if declared is None:
        return shape
    rank = len(declared)
    fixed = [(place, axis) for place, axis in enumerate(declared) if isinstance(axis, int)]
    if spelled_out and len(shape) == rank and all(shape[place] == axis for place, axis in fixed):
        return shape
    sizes = squeezed(shape)
    if len(sizes) > rank:
        return None
    padded = (1,) * rank + shape
    candidates = [padded[len(padded) - rank :]] if all(size == 1 for size in padded[: len(padded) - rank]) else []
    for places in reversed(list(itertools.combinations(range(rank), len(sizes)))):
        placed = dict(zip(places, sizes, strict=True))
        candidates.append(tuple(placed.get(axis, 1) for axis in range(rank)))
    return next((candidate for candidate in candidates if all(map(_takes, declared, candidate))), None)


def _takes(axis: Axis, size: int) -> bool:
    return size == axis if isinstance(axis, int) else size == 1 or not is_batch(axis)
