"""The local time of each collect, for formulas such as `hour()`."""

import datetime
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from opcua_onnx.core.formulas.numerics import local_seconds
from opcua_onnx.core.tensors.operand import Array


class LocalTimes(NamedTuple):
    """As `local_seconds` gives them."""

    newest: float  # of the last collect, which after a handshake may have left the windows alone
    rows: Array  # of the longest window's rows, oldest first


class CollectTimes:
    """One for all of a model's windows, since they advance together."""

    def __init__(self, zone: datetime.tzinfo, rows: int, period: float) -> None:
        self._zone, self._period = zone, period
        self._rows: deque[float] = deque(maxlen=rows)
        self._newest = self._last_row = 0.0  # the latter in Unix seconds

    def collect(self, now: int, windows: bool) -> None:
        seconds = float(now // 10**9)  # a float of the whole time could round up into the next minute
        self._newest = local_seconds(seconds, self._zone)
        if windows:
            if not self._rows:  # a window may have been restored. Only a timer tells when its rows were collected
                for age in range(self._rows.maxlen or 0, 0, -1):
                    due = now / 1e9 - age * self._period
                    self._rows.append(local_seconds(due, self._zone) if self._period else math.nan)
            self._last_row = now / 1e9
            self._rows.append(self._newest)

    def skip(self, ticks: int) -> None:
        self._last_row += ticks * self._period

    def repeat(self) -> None:
        """A row that stands in for a missed collect has the time at which that was due."""
        self.skip(1)
        if self._rows:
            self._rows.append(local_seconds(self._last_row, self._zone))

    def values(self) -> LocalTimes:
        return LocalTimes(self._newest, np.fromiter(self._rows, np.float64, len(self._rows)))
