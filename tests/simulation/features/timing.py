"""Who collects and who runs: a client, a timer, a change, or a count of collects."""

import math

from opcua_onnx.core.run import Request
from opcua_onnx.engine import schedule
from tests.simulation.feature import Feature, fault
from tests.simulation.model import duration


class Collecting(Feature):
    def fits(self):
        return not self.model.collect

    def configure(self):
        model = self.model
        kind = model.choose("a client's Collect", "collect.every", "collect.every", "onChange")
        if kind == "onChange":
            model.settings["collect"] = {"onChange": "a"}
        elif kind == "collect.every":
            model.collect_period = self.random.choice((0.25, 0.5))
            model.settings["collect"] = {"every": duration(model.collect_period)}
            if self.random.random() < 0.3:
                model.collect["tolerateMissed"] = model.tolerate_missed = 0.34
                model.kinds.append("tolerateMissed")
                model.rows_of_history = 2

    def start(self):
        # The manual leaves open when the first tick is.
        self._first, self._tick = self._first_tick(self.world.loop.now), 0

    def replaced(self):
        due, period = self.model.runner.control.next_tick, self.model.collect_period
        if due < 0:  # it has no rows, and so no pace to keep
            self.start()
        else:  # the pace is kept, to the nearest instant at which its timer can tick
            first = self._first_tick(max(self.world.loop.now, due - min(period, 0.1) / 2))
            self._first += math.remainder(first - self._first, period)

    def _first_tick(self, earliest):
        name = "Line" if self.model.linked else self.model.name
        return schedule._staggered(earliest, self.model.collect_period, name)

    def lateness(self):
        """How long ago the present tick was due. The first one is never late, since the time axis begins with it."""
        ticks, late = divmod(self.world.loop.now - self._first, self.model.collect_period)
        return late if ticks > 0 else 0

    def missed(self):
        if "every" not in self.model.collect:
            return 0
        last, self._tick = self._tick, int((self.world.loop.now - self._first) / self.model.collect_period)
        return max(0, self._tick - last - 1)


class Running(Feature):
    def configure(self):
        model = self.model
        kinds = ["a client's Run", "run.every", "everyCollects", "everyCollects", "everyCollects"]
        self.kind = model.choose(*kinds, *["a handshake"] * 4 * (not model.collect))
        if self.kind == "run.every":
            model.run_period = self.random.choice((0.5, 1))
            model.settings["run"] = {"every": duration(model.run_period)}
        elif self.kind == "everyCollects":
            model.settings["run"] = {"everyCollects": self.random.choice((1, 1, 1, 2, 3))}
            model.run_period = model.collect_period * model.run["everyCollects"]
        model.next_inference = self._next_inference
        self._usual = self.random.choice((0, 0, 0.03))

    def act(self):
        runner = self.model.runner

        def run(stored=True):
            if self.kind == "a client's Run":
                runner.model.run(Request())

        if self.model.collect:
            run()
        elif self.kind != "a handshake":
            runner.control.collect(then=run)

    def stale(self):
        """With no timer, nothing says that a further run will come to show a bad sample."""
        if "everyCollects" in self.model.run and "every" not in self.model.collect:
            for name in self.model.points:
                if not (sample := self.model.oracle.sample(name)).usable:
                    return f"{sample.doubt}, and no timer will run it"

    @fault
    def slow_server(self):
        for name in self.world.models:
            self.world.begin("slow", name)

    @fault
    def slow_runs(self):
        self.world.begin("slow", self.model.name)

    @fault
    def failing_runs(self):
        self.world.begin("failing", self.model.name)

    @fault
    def reset(self):
        self.model.oracle.forget()
        self.model.runner.control.reset()

    def _next_inference(self):
        """The seconds that it takes, and whether it fails."""
        slow = self.world.lasts("slow", self.model.name)
        return self.random.uniform(0.3, 1.7) if slow else self._usual, self.world.lasts("failing", self.model.name)


class ComputeDelay(Feature):
    share = 0.15

    def fits(self):
        return self.model.feature(Running).kind != "a handshake"

    def configure(self):
        self.model.settings["inputs"][0]["computeDelay"] = self.random.randint(1, 2)
        if "every" in self.model.run or not self.model.run:  # several requests may fall due together
            self.model.run_period += self.model.collect_period
