"""A PLC that a link reads from and writes to, with the watchdog of the manual in its program."""

import asyncio
import functools
import math
from typing import Any, NamedTuple

from tests.simulation.feature import Feature, fault
from tests.simulation.features.handshakes import Handshake
from tests.simulation.features.inputs import as_sample
from tests.simulation.model import duration

TIMEOUT, POLL, HEARTBEAT_AGE, WATCHDOG = 0.5, 0.25, 1, 3
SLOWEST_ANSWER = 0.3
BAD_NOT_WRITABLE = 0x803B_0000


class PlcTag(NamedTuple):
    value: Any
    kind: str
    status_code: int = 0


class Plc:
    """Its memory, by the paths of the variables that are linked to it."""

    def __init__(self, world):
        self._world, self._loop = world, world.loop
        self.memory = {}
        self.received = {}  # the last that the server has been told of each tag, and when
        self.on_write = {}
        self.elements = set()  # the tags that are the second element of an array
        self._beat, self.beat_at = 0, 0
        self.settings = {
            "endpoint": "opc.tcp://127.0.0.1:1",
            "security": {"mode": "None"},
            "timeout": duration(TIMEOUT),
            "poll": duration(POLL),
            "heartbeat": {"node": "nsu=urn:plc;s=Beat", "maxAge": duration(HEARTBEAT_AGE)},
        }
        world.document["plcs"], world.loop.plc = {"Line": self.settings}, self

    @staticmethod
    def of(world):
        return getattr(world.loop, "plc", None) or Plc(world)

    @property
    def cut(self):
        return "reset" if self._world.lasts("cut", "reset") else self._world.lasts("cut", "silent") and "silent"

    @property
    def is_busy(self):
        return self._world.lasts("busy")

    def link(self, direction, path, value, kind):
        self.settings.setdefault(direction, {})[path] = f"nsu=urn:plc;s={path}"
        self.memory[path] = PlcTag(value, kind)

    def set(self, path, value, status_code):
        """By its own program."""
        if not self._world.lasts("stopped"):
            self.memory[path] = PlcTag(value, self.memory[path].kind, status_code)

    def read(self, path):
        if path != "Beat":
            return self.memory[path]
        if not self._world.lasts("stopped"):
            self._beat, self.beat_at = self._beat + 1, self._loop.awake
        return PlcTag(self._beat, "UInt32")

    def answered(self, tags):
        for path, tag in tags.items():
            self.received[path] = tag, self._loop.awake

    def write(self, path, value):
        refused = self._world.lasts("refused", path)
        self._world.note("the PLC %s %s = %s", "refuses" if refused else "takes", path, value)
        if refused:
            return BAD_NOT_WRITABLE
        if value != self.memory[path].value:
            self.memory[path] = PlcTag(value, self.memory[path].kind)
            if path in self.on_write:
                self.on_write[path]()
        return 0

    def delay(self):
        return asyncio.sleep(self._world.random.uniform(0, SLOWEST_ANSWER) if self._world.lasts("slow") else 0.004)


class PlcReads(Feature):
    share = 0.13

    def fits(self):
        self._names = [name for name, point in self.model.points.items() if "source" not in point]
        return self._names

    def configure(self):
        model, self._plc = self.model, Plc.of(self.world)
        for name in self._names:
            self._link(name, f"Inputs.{name}", (0.0,) * model.lengths[name] if name in model.lengths else 0.0, "Double")
        if (handshake := model.feature(Handshake)) and handshake.command == "Request":
            self._link("Request", "Commands.Request", 0, "UInt32")

    def _link(self, name, member, value, kind):
        self._plc.link("read", f"{self.model.name}.{member}", value, kind)
        if value == 0 and self.random.random() < 0.3:
            path, table = f"{self.model.name}.{member}", self._plc.settings["read"]
            table[path] = {"node": table[path], "index": 1}
            self._plc.elements.add(path)
        self.model.linked[name] = functools.partial(self._plc.set, f"{self.model.name}.{member}")

    def sample(self, name, sample):
        if name in self._names and (received := self._plc.received.get(f"{self.model.name}.Inputs.{name}")):
            return as_sample(name, received[0].value, received[0].status_code)
        return sample

    def stale(self):
        # The last beat that was read may have been the last of all, and its answer slow.
        if self.world.loop.awake - self._plc.beat_at > HEARTBEAT_AGE + SLOWEST_ANSWER + 0.01:
            return "the PLC has been stopped or cut off for longer than its heartbeat's maxAge"

    @fault
    def cut(self):
        self.world.begin("cut", self.random.choice(("reset", "silent")))

    @fault
    def stopped_plc(self):
        self.world.begin("stopped")

    @fault
    def busy_plc(self):
        self.world.begin("busy")

    @fault
    def slow_plc(self):
        self.world.begin("slow")


class PlcWrites(Feature):
    """The PLC cannot know of a change before it is told. So its value must have been Good here a moment ago."""

    share = 0.13

    def configure(self):
        model, self._plc = self.model, Plc.of(self.world)
        counter = model.choose("RunCount", "Commands.Heartbeat") if model.run_period < 2 else "Commands.Heartbeat"
        self._members = {"Outputs.Y": "Double", "Quality": "UInt16", counter: "UInt32"}
        self._handshake = model.feature(Handshake)
        if self._handshake and self._handshake.command == "Request":
            self._members["Commands.Ack"] = "UInt32"
        for member, kind in self._members.items():
            self._plc.link("write", f"{model.name}.{member}", 0.0 if kind == "Double" else 0, kind)
        self._plc.on_write[f"{model.name}.{counter}"] = self._counter_moved
        self._plc.on_write[f"{model.name}.Commands.Ack"] = self._acknowledged
        self._moved_at = -math.inf

    def has_recovered(self):
        """Whether the watchdog says Usable."""
        return self.world.loop.now - self._moved_at < WATCHDOG and self._holds("Quality") == 192

    def check(self):
        if self.has_recovered():
            self._judge(WATCHDOG + self._delivery)

    @fault
    def refused_write(self):
        self.world.begin("refused", f"{self.model.name}.{self.random.choice([*self._members, 'Quality'])}")

    @fault
    def restart_plc(self):
        """It forgets all that it was told."""
        self.world.begin("cut", "reset")
        for path in self._plc.settings["write"]:
            self._plc.memory[path] = self._plc.memory[path]._replace(value=0)

    @fault
    def cut_writes(self):
        self.world.begin("cut", self.random.choice(("reset", "silent")))

    @fault
    def slow_writes(self):
        self.world.begin("slow")

    @property
    def _delivery(self):
        """The longest that the steps of one result take."""
        return 4 * SLOWEST_ANSWER if self.world.has_begun("slow") else 0.1

    def _holds(self, member):
        return self._plc.memory[f"{self.model.name}.{member}"].value

    def _counter_moved(self):
        """That vouches for the value for a further three seconds."""
        self._moved_at = self.world.loop.now
        if self._holds("Quality") == 192:
            self.world.count("Good values in the PLC")
            self._judge(self._delivery)

    def _acknowledged(self):
        if (number := self._holds("Commands.Ack")) and self._holds("Quality") == 192:
            row = self._judge(self._delivery)
            if why := row and self._handshake.mismatch(number, row):
                self.world.fail(f"the PLC has Quality 192 of {self.model.name}, though {why}")

    def _judge(self, limit):
        oracle, value = self.model.oracle, self._holds("Outputs.Y")
        if oracle.shown and oracle.shown.value == value:
            return oracle.shown.row
        until, row = oracle.good_until.get(value, (-math.inf, None))
        if (age := self.world.loop.awake - until) > limit:
            self.world.fail(f"the PLC would use {value} of {self.model.name}, which was last Good {age:.2f} s ago")
        return row
