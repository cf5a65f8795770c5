"""What Collect fills and Run reads: a latch for scalar, array and tensor inputs, a window for a time series."""

import functools
import itertools
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opcua_onnx.core.collect.datapoint import Datapoint, judge
from opcua_onnx.core.plan import InputKind, InputPlan
from opcua_onnx.core.quality import OK, ErrorCode, Status, worse
from opcua_onnx.core.tensors.casts import Conversion
from opcua_onnx.core.tensors.operand import Array

Columns = list[Any]  # for each datapoint, its own values in the buffer: a sequence, or None for a bad array

_FEW_ROWS = 128  # up to here, picking the rows one by one is quicker than joining the ring's two parts


class Rows(NamedTuple):
    """The newest rows of a window, as the datapoints had them, so that any scaling can be applied anew."""

    names: tuple[str, ...]
    size: int
    newest: int  # the number of the newest row
    fill: int  # how many of the window's rows are usable, of which `columns` may hold only the newest
    columns: list[Array]
    repeated: Array  # for each row, whether it stands in for a missed collect
    uncertain: tuple[int, str] | None  # the number of the newest Uncertain row, and why it is


@functools.cache
def _twice_over(size: int) -> Array:
    return np.arange(2 * size) % size


def _first(conversion: Conversion, count: int) -> Callable[[Array], Array]:
    return lambda values: conversion.array(values[:count])


def _stage(plan: InputPlan, points: list[Datapoint]) -> Array:
    """An array that the datapoints keep up to date, in the tensor's type, so that a collect is one copy."""
    kind = plan.formed.data_type
    scalars = points[0].plan.length is None
    staging = np.zeros(len(points) if scalars else (plan.rows, len(points)), kind.dtype)
    for column, point in enumerate(points):
        conversion = plan.conversion(point.plan)
        if scalars:
            point.slots.append((staging, column, conversion.scalar()))
        else:
            point.slots.append((staging, (slice(None), column), _first(conversion, plan.rows)))
    return staging


class Latch:
    """The values of the last collect."""

    size = 1

    def __init__(self, plan: InputPlan, points: list[Datapoint]) -> None:
        self.points = points
        self._rows = plan.rows
        self.staging = _stage(plan, points)
        self.clear()

    def clear(self) -> None:
        self.fill = 0
        self.status = OK

    def collect(self, status: Status) -> None:
        self._values = self.staging.copy()
        self._own = [point.value if status is OK else point.sample for point in self.points]
        self.status = status
        self.fill = 1

    def invalidate(self, status: Status) -> None:
        self.status = worse(status, self.status)

    def values(self) -> Array:
        return self._values

    def columns(self) -> Columns:
        if self.staging.ndim == 1:
            return [[value] for value in self._own]
        return [None if values is None else values[: self._rows] for values in self._own]


class Window:
    """The last `size` collects, in a ring, so that a collect costs the same at any size."""

    def __init__(self, plan: InputPlan, points: list[Datapoint], tolerate_missed: float) -> None:
        self.points = points
        self.size = plan.rows
        self._name = plan.name
        self._tolerated = round(tolerate_missed * self.size, 6)  # in floats, 0.29 x 100 is below 29
        self.staging = _stage(plan, points)
        self._ring = np.zeros((self.size, len(points)), self.staging.dtype)
        self._plan, kind = plan, plan.formed.data_type
        unconverted = kind.is_float and all(
            p.plan.data_type is kind and not p.plan.conversion(kind).scales for p in points
        )
        # The log needs the datapoints' own values. They are kept apart only where the ring does not hold them.
        self._own: deque[list[Any]] | None = None if unconverted else deque(maxlen=self.size)
        self._count = self._saved = 0  # the numbers of the newest row, and of the newest that needs no saving
        self.clear()

    def clear(self) -> None:
        self.fill = 0
        self._faults: dict[ErrorCode, tuple[int, Status]] = {}  # of each kind, the newest and its row
        self._repeated: deque[int] = deque(maxlen=self.size)

    def collect(self, status: Status) -> None:
        self._push(self.staging)
        if self._own is not None:
            self._own.append([point.sample for point in self.points])
        if status is not OK:
            self.invalidate(status)

    def repeat(self) -> None:
        """Fill a missed tick with the last row, faults included."""
        if not self.fill:
            return
        faults = [status for row, status in self._faults.values() if row == self._count]
        self._push(self._ring[(self._count - 1) % self.size])
        if self._own is not None:
            self._own.append(self._own[-1])
        self._repeated.append(self._count)
        for status in faults:
            self.invalidate(status)

    def invalidate(self, status: Status) -> None:
        """Give the window this status until its newest row slides out."""
        if self.fill:
            self._faults[status.code] = self._count, status

    @property
    def status(self) -> Status:
        if not (self._faults or self._repeated):
            return OK
        found = OK
        gone = self._count - self.size
        for row, status in self._faults.values():
            if row > gone:
                found = worse(found, status)
        while self._repeated and self._repeated[0] <= gone:
            self._repeated.popleft()
        if len(self._repeated) > self._tolerated:
            reason = f"the window of {self._name} holds rows that stand in for missed collects"
            found = worse(found, Status(ErrorCode.UNCERTAIN_INPUT, reason))
        return found

    def collects_until_free_of(self, code: ErrorCode) -> int:
        """How many more it takes for the newest row with this fault to slide out. 0 if there is none."""
        return max(0, self._faults[code][0] + self.size - self._count) if code in self._faults else 0

    def values(self) -> Array:
        oldest = self._count % self.size
        if self.size <= _FEW_ROWS:
            return self._ring.take(_twice_over(self.size)[oldest : oldest + self.size], 0)
        return np.concatenate((self._ring[oldest:], self._ring[:oldest]))

    def columns(self) -> Columns:
        return list(self.values().T if self._own is None else zip(*self._own, strict=True))

    def count_as_missed(self, rows: int) -> None:
        """The newest rows turn out to hold no new samples."""
        last_real = self._count - min(rows, self.fill)
        while self._repeated and self._repeated[-1] > last_real:
            self._repeated.pop()
        self._repeated += range(last_real + 1, self._count + 1)
        self._saved = min(self._saved, last_real)

    def rows(self, unsaved: bool) -> Rows:
        """Those after the newest bad one; with `unsaved`, only those that this has not given before."""
        bad = [row for code, (row, _) in self._faults.items() if not code.quality]
        fill = count = min([self.fill, *(self._count - row for row in bad)])
        if unsaved:
            count, self._saved = min(fill, self._count - self._saved), self._count
        first = self._count - count
        if self._own is None:
            columns = list(self._ring.take(np.arange(first, self._count), axis=0, mode="wrap").T)
        else:
            own = list(itertools.islice(reversed(self._own), count))[::-1]
            columns = [
                np.array([row[n] for row in own], p.plan.data_type.tag_type.dtype) for n, p in enumerate(self.points)
            ]
        repeated = np.zeros(count, bool)
        repeated[
            [row - first - 1 for row in itertools.takewhile(lambda row: row > first, reversed(self._repeated))]
        ] = True
        row, status = self._faults.get(ErrorCode.UNCERTAIN_INPUT, (0, OK))
        uncertain = (row, status.reason) if row > self._count - fill else None
        return Rows(tuple(p.plan.name for p in self.points), self.size, self._count, fill, columns, repeated, uncertain)

    def restore(self, rows: Rows) -> None:
        """Take the place of an earlier window of the same datapoints. CastError if a row does not fit this one."""
        count = min(len(rows.repeated), self.size)
        columns = [  # a constant is the present version's
            np.full(count, p.value, column.dtype) if p.plan.constant else column[len(column) - count :]
            for p, column in zip(self.points, rows.columns, strict=True)
        ]
        converted = [
            self._plan.conversion(p.plan).array(column) for p, column in zip(self.points, columns, strict=True)
        ]
        self.clear()
        numbers = np.arange(rows.newest - count, rows.newest)
        self._ring[numbers % self.size] = np.stack(converted, axis=1)
        self._count, self._saved, self.fill = rows.newest, 0, count
        if self._own is not None:
            self._own += map(list, zip(*(column.tolist() for column in columns), strict=True))
        self._repeated += (numbers[rows.repeated[len(rows.repeated) - count :]] + 1).tolist()
        if rows.uncertain:
            self._faults[ErrorCode.UNCERTAIN_INPUT] = (
                rows.uncertain[0],
                Status(ErrorCode.UNCERTAIN_INPUT, rows.uncertain[1]),
            )
        if any(judge(p.plan, column) is not OK for p, column in zip(self.points, columns, strict=True) if count):
            self.invalidate(
                Status(ErrorCode.UNCERTAIN_INPUT, f"the window of {self._name} holds values outside a range")
            )

    def _push(self, row: Array) -> None:
        self._ring[self._count % self.size] = row
        self._count += 1
        if self.fill < self.size:
            self.fill += 1


def unstage(buffer: Latch | Window) -> None:
    """Its datapoints no longer keep this buffer up to date."""
    for point in buffer.points:
        point.slots = [slot for slot in point.slots if slot[0] is not buffer.staging]


def make_buffer(plan: InputPlan, points: list[Datapoint], tolerate_missed: float) -> Latch | Window:
    return Window(plan, points, tolerate_missed) if plan.kind is InputKind.TIME_SERIES else Latch(plan, points)
