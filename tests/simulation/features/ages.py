"""`maxAge`, on a datapoint and on a model."""

import math

from tests.simulation.feature import Feature
from tests.simulation.features.inputs import Senders
from tests.simulation.model import duration

LATE = 0.002  # a timer may fire this much after its time


class DatapointAge(Feature):
    share = 0.5

    def fits(self):
        model = self.model
        self._names = [name for name, point in model.points.items() if not ("source" in point or name in model.linked)]
        return self._names

    def configure(self):
        self._name, self._limit = self.random.choice(self._names), self.random.choice((0.5, 1))
        self._senders = self.model.feature(Senders)
        self.model.points[self._name]["maxAge"] = duration(self._limit)

    def sample(self, name, sample):
        if name == self._name and self._is_old(self._senders.written_at):
            return sample._replace(doubt=f"a sample of {name} is too old", usable=False)
        return sample

    def stale(self):
        if self._is_old(self._senders.usable_at):
            return f"{self._name} has had no usable write for {self._limit} s"

    def _is_old(self, times):
        return self.world.loop.now - times.get(self._name, -math.inf) > self._limit + LATE


class ResultAge(Feature):
    def configure(self):
        model, self._limit = self.model, math.inf
        timed = "every" in model.run
        needed = model.run_period + model.collect_period + 0.2
        if timed:
            self._limit = 3 * max(
                float(section.get("every", "0ms")[:-2]) / 1000 for section in (model.run, model.collect)
            )
        if self.random.random() < 0.3 or self._limit < needed:
            self._limit = round(needed, 3)
            model.settings["maxAge"] = duration(self._limit)
            model.kinds.append("a model's maxAge")

    def stale(self):
        if self.world.loop.now - self.model.oracle.shown.row.time > self._limit + LATE:
            return f"its newest collect is older than {self._limit} s"
