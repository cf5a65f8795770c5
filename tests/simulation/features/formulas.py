"""An input that is computed: features, a datapoint of the model's own, and a scaler that comes with each version."""

import json

from tests.simulation.feature import Feature

# A comparison with 0 / 0, which numpy would call false. Once in eight collects, this has no value.
HIDDEN_NAN = "1 if 0 / (d % 8) < 1 else 0"


class Formulas(Feature):
    share = 0.2

    def configure(self):
        model = self.model
        (self._block,) = (block for block in model.settings["inputs"] if block["name"] == "x")
        self._kind = model.choose("a scaler", "features", "features and a scaler")
        if "features" in self._kind:
            model.points["d"] = {"name": "d"}
            model.settings["dataPoints"] = [model.points["d"]]
            self._names = [point["name"] for point in self._block["dataPoints"]]
            self._block["let"] = {"all": f"concat({', '.join(self._names)})"}
            self._block["features"] = {"Range": "ptp(all) + d", "a": "sum(cumsum(all))", "Guard": HIDDEN_NAN}
        if "scaler" in self._kind:
            model.settings["files"] = {"fit": f"{model.name}.json"}
            self._block["scaler"] = {"mean": "fit.mean", "std": 0.5}

    def save(self):
        (self.world.folder / f"{self.model.name}.json").write_text(json.dumps({"mean": self.model.on_disk.weight}))

    def feed(self, block, numbers, rows):
        if block is not self._block:
            return numbers
        if "features" in self._kind:
            count = len(self._names)
            joined = [number for column in range(count) for number in numbers[column::count]]
            weighted = sum(place * number for place, number in enumerate(reversed(joined), 1))
            numbers = [max(joined) - min(joined) + rows[-1].samples["d"].value, weighted, 1]
        if "scaler" in self._kind:
            numbers = [(number - self.model.version.weight) * 2 for number in numbers]
        return numbers

    def expect(self, expected):
        if d := expected.row.samples.get("d"):
            return [expected._replace(doubt=expected.doubt or d.doubt or "a feature is NaN" * (d.value % 8 == 0))]
        return [expected]
