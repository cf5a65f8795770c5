"""`active`: nothing of a standing or starting machine is ever in a Good result."""

import math

from opcua_onnx.core.quality import GOOD
from tests.simulation.feature import Feature, fault
from tests.simulation.features.gaps import MaxGap
from tests.simulation.features.timing import Running
from tests.simulation.model import duration


class Active(Feature):
    share = 0.15

    def fits(self):
        model = self.model
        return "every" in model.collect and not model.feature(MaxGap) and model.feature(Running).kind != "a handshake"

    def configure(self):
        self._after = self.random.choice((0, 0.6))
        settings = self.model.settings
        settings.setdefault("dataPoints", []).append({"name": "Running", "dataType": "BOOL"})
        settings["active"] = {"when": "Running"} | ({"after": duration(self._after)} if self._after else {})
        self._running, self._checked = True, None
        self._changed = self._changed_at = self._stopped_at = self._ready_at = self._idle_at = -math.inf

    def start(self):
        self._send()
        for model in self.world.models.values():  # its followers are Inactive with it
            self.world.loop.call_soon(self._watch, model)

    def replaced(self):
        self._watch(self.model)

    def act(self):
        self._send()

    @fault
    def machine_stops(self):
        self.world.begin("standing", self.model.name)
        self._send()

    def stale(self):
        if not self._running and self.world.loop.awake - self._changed > 2 * self.model.collect_period + 1:
            return "its machine stands still"

    def check(self):
        rows = self.model.oracle.rows
        if rows and rows[-1] is not self._checked:
            self._checked = row = rows[-1]
            stood = not self._running and row.time > self._changed_at
            if stood or (self._running and self._idle_at > self._stopped_at and row.time < self._ready_at - 1e-3):
                self.world.fail(f"{self.model.name} has stored a row while its machine was not running")

    def _send(self):
        running, loop = not self.world.lasts("standing", self.model.name), self.world.loop
        if running != self._running:
            self._running, self._changed, self._changed_at = running, loop.awake, loop.now
            self._stopped_at, self._ready_at = self._stopped_at if running else loop.now, loop.now + self._after
        clock = loop.clock
        self.model.runner.model.inputs.datapoints["Running"].write(running, GOOD, clock.wall(), clock.wall(), loop.now)

    def _watch(self, model):
        """After Inactive, the windows and the state must start empty."""
        code = model.runner.tags["ErrorCode"]

        def note():
            if code.value == 13:
                self._idle_at = self.world.loop.now if model is self.model and not self._running else self._idle_at
                model.oracle.forget()

        code.watch(note)
