"""Judges one model by the manual. It sees what was really sent and what clients can read, and no buffer of the engine.

CollectCount tells it when a collect was stored, and it then notes the true samples. An output's SourceTimestamp tells
which collect is the newest behind it. From those it works out what the output may be.
"""

import math
from typing import Any, NamedTuple

from tests.simulation.fakes import checksum, checksum_of, network

GOOD, UNCERTAIN, BAD = 0, 0x4000_0000, 0x8000_0000
UNCERTAIN_RESULT = 0x4095_0000


class Sample(NamedTuple):
    value: Any  # a number, or a tuple of them
    doubt: str = ""  # why it is not Good
    usable: bool = True  # Good or Uncertain


class Row(NamedTuple):
    """One collect."""

    position: int  # on the time axis, where a missed collect has a place too
    time: float
    samples: dict[str, Sample]


class Expected(NamedTuple):
    """One thing that the output may be."""

    value: float
    total: float  # the checksum of the inputs
    row: Row  # the newest
    doubt: str  # why it must not be Good


class Oracle:
    def __init__(self, model):
        self._model, self._world = model, model.world
        self.rows = []
        self.by_stamp = {}  # each row's index
        self.shown = None  # the `Expected` that the output holds as Good
        self.good_until = {}  # for each value that has been Good: when it last was, by `loop.awake`, and its row
        self.good_at = -math.inf  # when a Good result was last published
        self._asks_stale = model.hooks("stale")

    def start(self):
        self.follow()
        self.forget()

    def follow(self):
        self._end_good()
        runner = self._model.runner
        self.output = runner.publisher.outputs[0]
        self._quality, self._count = runner.tags["Quality"], runner.tags["Diagnostics.CollectCount"]
        self._count.watch(self._collected)
        runner.publisher.on_publish.subscribe(self._published)

    def forget(self):
        self._end_good()
        self.rows, self.by_stamp = [], {}
        for forget in self._model.hooks("forget"):
            forget()

    def sample(self, name):
        sample = Sample(0, f"{name} has no value", False)
        for hook in self._model.hooks("sample"):
            sample = hook(name, sample)
        return sample

    def check(self):
        """What must hold for as long as the output is Good."""
        output, name = self.output, self._model.name
        if output.status_code != GOOD:
            self._end_good()
            if self._quality.value == 192:
                self._world.fail(f"{name} has Quality 192 beside an output that is not Good")
        elif not self.shown or self.shown.value != output.value:
            self._world.fail(f"{name} is Good with {output.value}, which no run has just given")
        else:
            for stale in self._asks_stale:
                if why := stale():
                    self._world.fail(f"{name} is Good, though {why}")

    def _end_good(self):
        if self.shown:
            self.good_until[self.shown.value] = self._world.loop.awake, self.shown.row
            self.shown = None

    def _collected(self):
        missed = sum(hook() for hook in self._model.hooks("missed"))
        position = self.rows[-1].position + 1 + missed if self.rows else 0
        for place in self._model.hooks("place"):
            position = place(position)
        row = Row(position, self._world.loop.now, {name: self.sample(name) for name in self._model.points})
        self.by_stamp[self._count.source_time] = len(self.rows)
        self.rows.append(row)
        self._world.note("%s collects row %d: %s", self._model.name, position, row.samples)

    def _published(self, run):
        model, world, output = self._model, self._world, self.output
        world.note("%s shows %s: %s", model.name, output.value, model.runner.tags["Error"].value or "Good")
        if run is None:
            return
        self._end_good()
        expected = None
        if output.status_code in (GOOD, UNCERTAIN_RESULT):
            expected = self._judge(run)
        for published in model.hooks("published"):
            published(run, expected)

    def _judge(self, run):
        model, world, output = self._model, self._world, self.output
        if (index := self.by_stamp.get(run.collected_at)) is None:
            return world.fail(f"{model.name} gives a result that is stamped with no collect since the last Reset")
        options = [self._expected(index, further) for further in range(model.rows_of_history)]
        fed = checksum_of(run.feeds)
        found = next((each for each in options if each.total == fed), options[0]._replace(doubt="other rows were fed"))
        if output.status_code == GOOD:
            for expect in model.hooks("expect"):
                options = [each for option in options for each in expect(option)]
            equal = [each for each in options if each.value == output.value]
            self.shown = next((each for each in equal if not each.doubt), None)
            if not self.shown:
                why = equal[0].doubt if equal else f"the true samples give {options[0].value}"
                world.fail(f"{model.name} is Good with {output.value}, though {why}")
            self.good_at = world.loop.now
            world.count("Good results")
            for kind in model.kinds:
                world.count(f"Good under {kind}")
        return found

    def network_results(self, stamp):
        """What the network may give, with no doubt, for the collect with this stamp."""
        options = (self._expected(self.by_stamp[stamp], further) for further in range(self._model.rows_of_history))
        return [each.value for each in options if not each.doubt]

    def _expected(self, index, further):
        """The result of the rows up to this one, and of `further` missed collects after it."""
        model, newest = self._model, self.rows[index]
        numbers, doubts = [], []
        for block in sorted(model.settings["inputs"], key=lambda block: block["name"]):
            rows = [newest]
            if block["type"] == "timeSeries":
                rows = self._window(index, newest.position + further, block["size"])
                if len(rows) < block["size"]:
                    doubts.append("its window is not full")
                missed = sum(row.position != newest.position + further - age for age, row in enumerate(rows[::-1]))
                if missed > model.tolerate_missed * block["size"]:
                    doubts.append(f"{missed} collects of its window were missed")
            names = [point["name"] for point in block.get("dataPoints", ())]
            doubts += [row.samples[name].doubt for row in rows for name in names]
            fed = block.get("value", [])
            for row in rows if names else ():
                columns = [model.scaled(name, row.samples[name].value) for name in names]
                fed = [*fed, *(number for line in zip(*columns, strict=False) for number in line)]
            for feed in model.hooks("feed"):
                fed = feed(block, fed, rows)
            numbers += fed
        total = checksum(numbers)
        return Expected(network(model.version.weight, total), total, newest, next(filter(None, doubts), ""))

    def _window(self, index, end, size):
        """The row at each of the last positions, oldest first. The one before stands in for a missed one."""
        rows = []
        for position in range(end, max(end - size, -1), -1):
            while self.rows[index].position > position:
                index -= 1
            rows.append(self.rows[index])
        return rows[::-1]
