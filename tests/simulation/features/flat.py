"""`maxFlat`: a sensor that sticks at one value."""

from tests.simulation.feature import Feature, fault
from tests.simulation.features.activity import Active
from tests.simulation.features.inputs import Senders
from tests.simulation.model import duration

LIMIT = 1


class MaxFlat(Feature):
    """A sender that is silent has held its value too, so `dead_sender` finds this as well."""

    share = 0.15

    def fits(self):
        model = self.model
        idles = model.feature(Active) or any("source" in point for point in model.points.values())
        return not idles and "a" not in model.linked and "constant" not in model.points["a"]

    def configure(self):
        self.model.points["a"]["maxFlat"] = duration(LIMIT)
        self._senders = self.model.feature(Senders)

    @fault
    def stuck_sensor(self):
        self.world.begin("dead", self.model.name, "a")

    def sample(self, name, sample):
        return sample._replace(doubt=sample.doubt or self.stale() or "") if name == "a" else sample

    def stale(self):
        if self.world.loop.now - self._senders.usable_at.get("a", self.world.loop.now) > LIMIT + 0.01:
            return f"a has held one value for {LIMIT} s"
