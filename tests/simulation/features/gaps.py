"""`maxGap`: short outages and restarts are filled in, and longer ones never give a Good result."""

import itertools

from tests.simulation.feature import Feature
from tests.simulation.features.state import State
from tests.simulation.features.timing import Collecting
from tests.simulation.model import duration


class MaxGap(Feature):
    share = 0.4

    def fits(self):
        has_window = any(block["type"] == "timeSeries" for block in self.model.settings["inputs"])
        return has_window and "every" in self.model.collect and not self.model.feature(State)

    def configure(self):
        model = self.model
        self._ticks = self.random.choice((1, 2, 6))
        model.settings["maxGap"] = duration(self._ticks * model.collect_period)
        model.collect["tolerateMissed"] = model.tolerate_missed = self.random.choice((0.34, 1, 1))
        model.rows_of_history, self._kept = self._ticks + 1, []

    def restart(self):
        self._kept = self.model.oracle.rows

    def start(self):
        self.model.oracle.rows = self._kept
        self._has_restarted = bool(self._kept)

    def place(self, position):
        """After a restart, the time since the last row decides."""
        rows, restarted, self._has_restarted = self.model.oracle.rows, self._has_restarted, False
        if not (restarted and rows):
            return position
        self.world.count("restarts with a saved window")
        due = self.world.loop.now - self.model.feature(Collecting).lateness()
        return rows[-1].position + max(1, round((due - rows[-1].time) / self.model.collect_period))

    def expect(self, expected):
        size = max(block.get("size", 1) for block in self.model.settings["inputs"] if block["type"] == "timeSeries")
        positions = [row.position for row in self.model.oracle.rows if row.position <= expected.row.position]
        for before, after in itertools.pairwise(positions):
            if after - before - 1 > self._ticks and after - 1 > expected.row.position - size:
                return [expected._replace(doubt="its window spans a gap that is longer than maxGap")]
        return [expected]
