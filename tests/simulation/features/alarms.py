"""Delays and alarms: a Boolean changes neither early nor late, and missing data never clears an alarm."""

import math

from opcua_onnx.core.quality import is_standstill
from tests.simulation.feature import Feature, fault
from tests.simulation.features.corrections import Corrections
from tests.simulation.features.parameters import Parameters
from tests.simulation.model import duration
from tests.simulation.oracle import GOOD, UNCERTAIN_RESULT

NO_DATA, INACTIVE = 1, 13
MARGIN = 1e-5  # seconds


class OutputAlarm(Feature):
    share = 0.15

    def fits(self):
        """One has a Boolean of its own, and under the other Y no longer tells the tensor's value."""
        return not self.model.feature((Parameters, Corrections))

    def configure(self):
        output = {"name": "High", "tensor": "y", "formula": "value % 11", "above": 5.5, "alarm": {}}
        self._delays, self._hysteresis = {True: 0, False: 0}, 0
        if self.model.choose("delays", "hysteresis") == "delays":
            self._delays = {side: self.random.choice((0.3, 0.7)) for side in self._delays}
            output |= {"onDelay": duration(self._delays[True]), "offDelay": duration(self._delays[False])}
        else:
            self._hysteresis = output["hysteresis"] = 3
        self.model.settings["outputs"].append(output)
        self._value = self._unacknowledged = False

    def start(self):
        runner = self.model.runner
        self._tags, self._outputs = runner.tags, runner.publisher.outputs
        self._break()
        runner.publisher.on_publish.subscribe(self._published)
        runner.tags["Info.LoadedAt"].watch(self._break)

    replaced = start

    def restart(self):
        self.world.loop.advance(0.1)  # a stop waits for the disk

    @fault
    def acknowledge(self):
        self._unacknowledged = False
        number = self._tags["Commands.Acknowledge"].value + 1
        self.model.runner.control.sources.commands["Commands.Acknowledge"].write(number)

    def check(self):
        shown = [self._tags[f"Alarms.High.{name}"] for name in ("Active", "Unacknowledged")]
        if [(tag.value, tag.status_code) for tag in shown] != [(self._value, GOOD), (self._unacknowledged, GOOD)]:
            wanted = self._value, self._unacknowledged
            self.world.fail(f"the alarm of {self.model.name} shows {[tag.value for tag in shown]}, and not {wanted}")

    def _break(self):
        self._opposed_since = math.inf

    def _published(self, run):
        """The oracle has judged Y, so this Boolean is right if it follows from Y."""
        number, high, now = self._outputs[0], self._outputs[-1], self.world.loop.clock.monotonic()
        if number.status_code not in (GOOD, UNCERTAIN_RESULT):
            self._break()
            self._value &= not is_standstill(self.model.runner.publisher.status)
            return
        if run is None:  # the same result has turned Uncertain
            return
        said = number.value % 11 > 5.5 - self._hysteresis * self._value
        self._opposed_since = math.inf if said == self._value else min(self._opposed_since, now)
        if now - self._opposed_since > self._delays[said] - MARGIN:
            self._value, self._opposed_since = said, math.inf
            self._unacknowledged |= said
            self.world.count(f"alarms {'raised' if said else 'cleared'} by a result")
        if (high.value, high.status_code) != (self._value, number.status_code):
            self.world.fail(f"{self.model.name} shows High as {high.value}, though its results give {self._value}")


class ModelAlarm(Feature):
    share = 0.1
    AFTER = 0.55

    def configure(self):
        self.model.settings["alarm"] = {"after": duration(self.AFTER)}
        self._is_active = False

    def start(self):
        self._tags = self.model.runner.tags
        self._bad_for, self._bad_since = 0, math.inf
        self._tags["ErrorCode"].watch(self._changed)
        self._changed()

    def replaced(self):
        self._is_active |= self._tags["Alarm.Active"].value
        self.start()

    restart = OutputAlarm.restart

    def check(self):
        is_active, bad_for = self._tags["Alarm.Active"].value, self._bad_for + self._bad_lately()
        if is_active and not self._is_active and bad_for > self.AFTER - MARGIN:
            self._is_active = True
            self.world.count("alarms of a model raised")
        is_due = self._bad_since < math.inf and bad_for > self.AFTER + MARGIN
        if is_active != (self._is_active or is_due):
            self.world.fail(f"{self.model.name}.Alarm is {is_active} after {bad_for:.3f} s without a result")

    def _bad_lately(self):
        return max(self.world.loop.clock.monotonic() - self._bad_since, 0)

    def _changed(self):
        code = self._tags["ErrorCode"].value
        self._is_active |= self._tags["Alarm.Active"].value and self._bad_for + self._bad_lately() > self.AFTER - MARGIN
        self._bad_for, self._bad_since = self._bad_for + self._bad_lately(), math.inf
        if self._tags["Quality"].value or code == INACTIVE:
            self._bad_for, self._is_active = 0, False
        elif code != NO_DATA:
            self._bad_since = self.world.loop.clock.monotonic()
