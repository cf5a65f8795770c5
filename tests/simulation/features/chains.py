"""A model that follows another's output."""

import math

from tests.simulation.feature import Feature
from tests.simulation.features.timing import ComputeDelay
from tests.simulation.model import SEND_EVERY
from tests.simulation.oracle import GOOD, UNCERTAIN_RESULT, Sample

_USABLE = GOOD, UNCERTAIN_RESULT


class Follower(Feature):
    share = 0.9

    def fits(self):
        return self.world.models and not self.model.lengths

    def configure(self):
        model = self.model
        self._source = source = self.random.choice(list(self.world.models.values()))
        model.points["a"]["source"] = f"{source.name}.Outputs.Y"
        kind = model.choose("afterRun", "afterRun", "afterRun", "a follower's onChange", "a source alone")
        # Delayed runs that fall due together give one collect, so such a follower would always miss some.
        if kind == "afterRun" and source.feature(ComputeDelay) and "everyCollects" not in source.run:
            kind = model.kinds[-1] = "a follower's onChange"
        if kind != "a source alone":
            model.settings["collect"] = {"afterRun": source.name} if kind == "afterRun" else {"onChange": "a"}
        model.collect_period = max(source.run_period, source.collect_period)
        if "onChange" in model.collect:  # a result changes no sooner than the samples behind it
            model.collect_period *= math.ceil(SEND_EVERY / model.collect_period)

    def start(self):
        self._runs, self._is_withdrawn = [], False
        self._source.runner.publisher.on_publish.subscribe(self._heard)

    def source_replaced(self, source):
        if source is self._source:
            source.runner.publisher.on_publish.subscribe(self._heard)

    def sample(self, name, sample):
        if name != "a":
            return sample
        output = self._source.oracle.output
        doubt = "" if output.status_code == GOOD else f"a result of {self._source.name} is not Good"
        return Sample(output.value or 0, doubt, output.status_code in _USABLE)

    def missed(self):
        """The source's runs that were replaced, or whose collects were missed."""
        runs, source = self._runs[-2:], self._source
        if "afterRun" not in self.model.collect or len(runs) < 2:
            return 0
        missed = runs[1].run_id - runs[0].run_id - 1
        indices = [source.oracle.by_stamp.get(run.collected_at) for run in runs]
        # A delayed run may fall due at a missed tick, and its stamp then does not tell its position.
        if "everyCollects" in source.run and None not in indices and not source.feature(ComputeDelay):
            before, now = (source.oracle.rows[index].position for index in indices)
            missed = max(missed, (now - before) // source.run["everyCollects"] - 1)
        return max(0, missed)

    def stale(self):
        model = self.model
        if "every" in model.run or ("every" in model.collect and model.run):  # a run will come to show a bad sample
            if self._is_withdrawn and not self.sample("a", None).usable:
                return f"{self._source.name} has withdrawn its result"
        elif bad := [sample for sample in map(model.oracle.sample, model.points) if not sample.usable]:
            return f"{bad[0].doubt}, and no timer will run this follower"

    def _heard(self, run):
        self._is_withdrawn = not run and self._source.oracle.output.status_code not in _USABLE
        if run:
            self._runs.append(run)
