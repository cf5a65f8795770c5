"""The results that one output has held lately, for the lab samples that are still to arrive."""

import bisect
import math
from array import array

import numpy as np

MAX_RESULTS = 32_768  # of 16 bytes each
STEPS = MAX_RESULTS // 4  # into which the span is divided once there are more. Each then keeps two results at most


class PastResults:
    """Each result holds until the next one's time. NaN stands for a time without a usable one. Times are seconds."""

    def __init__(self, span: float, now: float) -> None:
        self._span = span
        self.since = self.newest = now  # nothing is known of the time before `since`
        self._times, self._values = array("d", [now]), array("d", [math.nan])

    def __len__(self) -> int:
        return len(self._times)

    def add(self, time: float, value: float) -> None:
        """The time is not before `newest`."""
        self.newest, times, last = time, self._times, self._values[-1]
        if value == last or (math.isnan(value) and math.isnan(last)):
            return
        times.append(time)
        self._values.append(value)
        # Old ones go a quarter at a time, so that a run costs the same however many are kept.
        if len(times) >= MAX_RESULTS or times[len(times) // 4 + 1] < time - self._span:
            expired = max(bisect.bisect_right(times, time - self._span) - 1, 0)
            del times[:expired], self._values[:expired]
            if len(times) > MAX_RESULTS * 3 // 4:
                self._thin()

    def at(self, time: float) -> float | None:
        position = bisect.bisect_right(self._times, time) - 1
        return None if position < 0 or math.isnan(self._values[position]) else self._values[position]

    def _thin(self) -> None:
        """A step's first result stands for all but its last, which may hold for long. No bad time becomes usable."""
        times, values = np.array(self._times), np.array(self._values)
        changes = np.diff(times // (self._span / STEPS)) != 0
        kept = np.flatnonzero(np.r_[True, changes] | np.r_[changes, True])
        unusable = np.logical_or.reduceat(np.isnan(values), kept)
        self._times = array("d", times[kept].tobytes())
        self._values = array("d", np.where(unusable, np.nan, values[kept]).tobytes())
