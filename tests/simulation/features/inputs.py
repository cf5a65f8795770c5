"""Every type of input, and the senders that write the datapoints."""

import math

import numpy as np

from tests.simulation.feature import Feature, fault
from tests.simulation.model import SEND_EVERY
from tests.simulation.oracle import BAD, GOOD, UNCERTAIN, Sample


class Inputs(Feature):
    def configure(self):
        kinds = ["scalar", "scalar", "timeSeries", "array", "tensor"]
        kind = self.model.choose(*kinds, *["timeSeries"] * (8 if self.world.models else 1))  # a follower's tells most
        names = "a" if kind == "tensor" else self.random.choice(("a", "ab"))
        size = self.random.choice((2, 3, 3, 4))
        keys = {"scalar": {}, "tensor": {"shape": [size]}}.get(kind, {"size": size})
        self._add("x", kind, names, keys)
        if kind in ("array", "tensor"):
            self.model.lengths = dict.fromkeys(names, size)
        if self.random.random() < 0.25:
            self._add("u", "scalar", "c", {})

    def _add(self, name, kind, names, keys):
        points = {name: {"name": name} for name in names}
        self.model.points |= points
        self.model.settings["inputs"].append({"name": name, "type": kind, "dataPoints": [*points.values()], **keys})


class Constant(Feature):
    share = 0.15

    def configure(self):
        self.model.settings["inputs"].append({"name": "k", "type": "constant", "value": [5, 7], "shape": [2]})


def as_sample(name, value, status_code):
    if status_code >= BAD or math.isnan(value[0] if isinstance(value, tuple) else value):
        return Sample(value, f"a sample of {name} is bad", False)
    return Sample(value, f"a sample of {name} is Uncertain" if status_code else "")


class Senders(Feature):
    """A client, or the PLC's program, sends a new value for each datapoint at a steady rate."""

    def configure(self):
        self.world.loop.call_later(self.random.uniform(0, SEND_EVERY), self._send)
        self._spoilt = {}

    def start(self):
        self.written = {}
        self.written_at, self.usable_at = {}, {}

    def sample(self, name, sample):
        return self.written.get(name, sample)

    @fault
    def dead_client(self):
        self.world.begin("dead", self.model.name)

    @fault
    def dead_sender(self):
        self.world.begin("dead", self.model.name, self._any_point())

    @fault
    def bad_sample(self):
        self._spoilt[self._any_point()] = self.random.choice((math.nan, BAD, UNCERTAIN))

    @fault
    def broken_sensor(self):
        self.world.begin("broken", self.model.name, self._any_point())

    def _any_point(self):
        return self.random.choice(list(self.model.points))

    def _send(self):
        model, world = self.model, self.world
        world.loop.call_later(SEND_EVERY, self._send)
        if not world.is_up or world.lasts("dead", model.name):
            return
        world.plant.deadlines.catch_up()
        written = []
        for name, point in model.points.items():
            if "source" not in point and not world.lasts("dead", model.name, name):
                if name in model.linked:
                    model.linked[name](*self._draw(name))
                else:
                    self._write(name, *self._draw(name))
                    written.append(name)
        if model.collect.get("onChange") in written:
            model.runner.control.collect_if_changed()
        for act in model.hooks("act"):
            act()

    def _draw(self, name):
        flaw = math.nan if self.world.lasts("broken", self.model.name, name) else self._spoilt.pop(name, GOOD)
        odd = self.world.is_calm  # a multiple of 8 is a fault to a formula
        numbers = [float(self.random.getrandbits(16) | odd) for _ in range(self.model.lengths.get(name, 1))]
        if math.isnan(flaw):
            numbers[0], flaw = flaw, GOOD
        return tuple(numbers) if name in self.model.lengths else numbers[0], flaw

    def _write(self, name, value, status_code):
        loop = self.world.loop
        self.written[name], self.written_at[name] = as_sample(name, value, status_code), loop.now
        if self.written[name].usable:
            self.usable_at[name] = loop.now
        self.world.note("%s.%s is written: %s, status %x", self.model.name, name, value, status_code)
        point, stamp = self.model.runner.model.inputs.datapoints[name], loop.clock.wall()
        point.write(np.array(value) if isinstance(value, tuple) else value, status_code, stamp, stamp, loop.now)
