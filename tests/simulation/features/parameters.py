"""A parameter in an output's formula and in a second output's limit, and its file across restarts."""

from opcua_onnx.storage.retained_file import retained_file
from tests.simulation.feature import Feature, fault
from tests.simulation.features.server import Swaps, restart
from tests.simulation.oracle import GOOD

HYSTERESIS = 300


class Parameters(Feature):
    share = 0.2

    def configure(self):
        settings = self.model.settings
        settings["parameters"] = {"Shift": {"value": 0, "range": [0, 1000]}}
        settings["outputs"][0]["formula"] = "value + Shift"
        low = {"name": "Low", "tensor": "y", "formula": "(value + Shift) % 1000", "below": "Shift / 2 + 100"}
        settings["outputs"].append(low | {"hysteresis": HYSTERESIS})
        self._kept = [0]  # the last value that was answered with Good, and those written since
        self._is_lost = self._will_be_lost = False

    def start(self):
        self._value = self.model.runner.parameters.tags["Shift"].value
        if not self._is_lost and self._value not in self._kept:
            self.world.fail(f"{self.model.name} starts with a Shift of {self._value}, not {self._kept[0]}")
        self._kept, self._used, self._was_low = [self._value], {self._value}, False

    def restart(self):
        self._is_lost, self._will_be_lost = self._is_lost or self._will_be_lost, False
        if self._is_lost:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.write_text("{")

    @fault
    def write_parameter(self):
        def saved(failure):
            if kept is self._kept and not failure:
                del kept[: kept.index(value)]

        kept = self._kept
        value = self._value = float(self.random.randrange(1000))
        kept.append(value)
        self._used.add(value)
        self._is_lost = False
        self.model.runner.parameters.write("Shift", value, saved)

    @fault
    def damage_parameters(self):
        if not self.model.feature(Swaps):  # a Reload would end the doubt
            self.world.loop.advance(0.1)
            self._file = retained_file(self.model.runner.logs.path.parents[1], self.model.name, "parameters")
            self._will_be_lost = True
            restart(self.world)

    def act(self):
        if self._is_lost and self.world.is_up and self.random.random() < 0.3:
            self.write_parameter()

    def expect(self, expected):
        """A run starts after the one before has ended, and takes the value as it is then."""
        doubt = expected.doubt or "its parameters were lost" * self._is_lost
        return [expected._replace(value=expected.value + shift, doubt=doubt) for shift in self._used]

    def published(self, run, expected):
        (value, is_low), low = run.values, self.model.runner.publisher.outputs[1]
        if low.status_code == GOOD:
            limits = [shift / 2 + 100 for shift in self._used]
            if value % 1000 >= max(limits) + HYSTERESIS * self._was_low if is_low else value % 1000 < min(limits):
                self.world.fail(f"{self.model.name} has Low {is_low} for {value}, with a limit among {limits}")
        self._used, self._was_low = {self._value}, self._was_low if is_low is None else is_low
