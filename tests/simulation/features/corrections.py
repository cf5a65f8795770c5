"""A bias that follows lab samples, and that belongs to a version across swaps, restarts and kills."""

from opcua_onnx.storage.retained_file import retained_file
from tests.simulation.feature import Feature, fault
from tests.simulation.features.parameters import Parameters
from tests.simulation.features.server import Swaps, restart

LIMIT, MAX_DELAY = 1000, 5


class Corrections(Feature):
    """With a gain of 1 the bias is a sample's error, and so tells which result the sample was compared with."""

    share = 0.25

    def fits(self):
        return not self.model.feature(Parameters)

    def configure(self):
        self.model.settings["outputs"][0]["correct"] = {"gain": 1, "limit": LIMIT, "maxDelay": f"{MAX_DELAY}s"}
        self._kept = {}  # by version: the last bias that was answered as accepted, and those made since
        self._is_lost = self._will_be_lost = False

    def start(self):
        self._tag, self._results = self.model.runner.tags["Corrections.Y.Bias"], []
        if not self._is_lost and self._tag.value not in self._own:
            self.world.fail(f"{self.model.name} starts with a bias of {self._tag.value}, not {self._own[0]}")
        self._kept[self.model.version] = [self._tag.value]

    replaced = start

    def restart(self):
        self._is_lost, self._will_be_lost = self._is_lost or self._will_be_lost, False
        if self._is_lost:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.write_text("{")

    @property
    def _own(self):
        return self._kept.setdefault(self.model.version, [0])

    @fault
    def give_lab_sample(self):
        if not self._results:
            return
        runner, version, kept = self.model.runner, self.model.version, self._own
        stamp, _, uncorrected = self.random.choice(self._results[-20:])
        age, measured = (runner.clock.wall() - stamp) / 1e9, uncorrected + self.random.randint(-1100, 1100)

        def answered(outcome):
            if not outcome.refusal and outcome.bias in kept:
                self.world.count("lab samples accepted")
                del kept[: kept.index(outcome.bias)]

        runner.lab.take("Y", measured, age, answered)
        if (bias := self._tag.value) != kept[-1]:
            # The result of that collect or, if that came late, the one that was on show meanwhile.
            own = [(when, value) for when, of, value in self._results if of == version and when <= stamp]
            if not any(bias == measured - value for _, value in own) or age > MAX_DELAY or abs(bias) > LIMIT:
                self.world.fail(f"a sample of {measured}, {age} s old, gave {self.model.name} a bias of {bias}")
            kept.append(bias)

    @fault
    def write_bias(self):
        self._own.append(bias := float(self.random.randint(-LIMIT, LIMIT)))
        self._is_lost = False
        self.model.runner.lab.biases.write("Y", bias, lambda failure: None)

    @fault
    def damage_biases(self):
        if not self.model.feature(Swaps):  # a Reload would end the doubt
            self.world.loop.advance(0.1)
            self._file = retained_file(self.model.runner.logs.path.parents[1], self.model.name, "biases")
            self._will_be_lost = True
            restart(self.world)

    def act(self):
        if self._is_lost and self.world.is_up and self.random.random() < 0.3:
            self.write_bias()

    def expect(self, expected):
        doubt = expected.doubt or "its bias was lost" * self._is_lost
        return [expected._replace(value=expected.value + self._own[-1], doubt=doubt)]

    def published(self, run, expected):
        if expected:
            self._results.append((run.collected_at, self.model.version, run.values[0] - self._own[-1]))
