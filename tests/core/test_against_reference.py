"""Random sequences of operations, on the core and on a reference that keeps everything in plain lists."""

import math
import random

import pytest

from opcua_onnx.core.quality import BAD, GOOD, UNCERTAIN, ErrorCode, Status
from tests.support.rigs import Rig, block

ORDER = [2, 10, 1, 3, 7, 6, 5, 0]


def first_of(*codes):
    return min(codes, key=ORDER.index)


class Reference:
    def __init__(self, size, compute_delay, max_age, keep_running, point_age):
        self.size, self.delay, self.keep_running = size, compute_delay, keep_running
        self.max_age, self.point_age = max_age or math.inf, point_age or math.inf
        self.now = self.collected = self.last_id = self.run_id = self.to_log = 0
        self.usable, self.lapsed = {}, -math.inf  # when each datapoint last had a usable sample; when one last had none
        self.samples, self.rows, self.queue, self.delayed, self.answers, self.logged = {}, [], [], [], [], []
        self.shown = 1, None, math.inf  # code, values, when they were collected

    @property
    def blocked(self):
        return 2 if self.to_log and not self.keep_running else 0

    def write(self, name, value, status):
        code = 3 if status == BAD or math.isnan(value) else 5 if status == UNCERTAIN or value > 90 else 0
        self.samples[name] = value, code, self.now
        if code != 3:
            self.usable[name] = self.now

    def wait(self):
        self.now += 1
        for name in [name for name, at in self.usable.items() if self.now - at > self.point_age]:
            self.lapsed = self.now
            del self.usable[name]

    def is_overdue(self, collected):
        return self.now > collected + self.max_age or collected < self.lapsed

    def collect(self):
        if len(self.samples) == 2:
            codes = [3 if self.now - at > self.point_age else code for _, code, at in self.samples.values()]
            self.rows.append(([self.samples[name][0] for name in "AB"], first_of(*codes)))
            self.collected = self.now
            for run_id in [run_id for run_id, due in self.delayed if due == len(self.rows)]:
                self.submit(run_id)
            self.delayed = [(run_id, due) for run_id, due in self.delayed if due > len(self.rows)]

    def run(self):
        if len(self.rows) < self.size:
            return self.end(0, 1)
        self.last_id += 1
        if self.delay:
            return self.delayed.append((self.last_id, len(self.rows) + self.delay))
        return self.submit(self.last_id)

    def submit(self, run_id):
        window, collected = self.rows[-self.size :], self.collected
        code = first_of(*(code for _, code in window))
        if len(self.queue) == 2:
            self.answers.append((self.queue.pop()[0], None))
        self.queue.append((run_id, first_of(code, self.blocked), [v for row, _ in window for v in row], collected))
        if self.to_log:
            self.logged.append(0 if self.is_overdue(collected) else {0: 192, 5: 64, 3: 0}[code])
            self.to_log -= 1
        if len(self.queue) == 1:
            self.start()

    def start(self):
        if self.queue and (self.queue[0][1] in (2, 3) or self.blocked):
            self.end(*self.queue.pop(0)[:2])

    def finish(self, fails):
        run_id, code, values, collected = self.queue.pop(0)
        self.end(run_id, 7 if fails else 6 if self.is_overdue(collected) else code, values, collected)
        self.start()

    def end(self, run_id, code, values=None, collected=math.inf):
        code = first_of(code, self.blocked)
        self.shown = (code, values, collected) if code in (0, 5, 6) else (code, None, math.inf)
        self.run_id = run_id or self.run_id
        self.answers.append((run_id, code))

    def reset(self):
        self.shown = first_of(1, self.blocked), None, math.inf
        for run_id, *_ in self.queue + self.delayed:
            self.end(run_id, 10)
        self.rows, self.queue, self.delayed = [], [], []

    def log(self, count):
        starts, self.to_log = count and not self.to_log, count
        if starts and self.blocked:
            self.shown = 2, None, math.inf

    def view(self):
        code, values, collected = self.shown
        code = 6 if self.is_overdue(collected) else code
        busy, ready = bool(self.queue or self.delayed), len(self.rows) >= self.size
        return code, values, self.run_id, busy, ready, self.answers, self.logged


def view(rig):
    assert {output.status_code for output in rig.tags.outputs} == {ErrorCode(rig.code).status_code}
    values = None if rig.all.value is None else rig.all.value.tolist()
    logged = [quality for log in rig.logs for _, quality, _ in log.rows]
    return rig.code, values, rig.tags.run_id.value, rig.tags.busy.value, rig.tags.ready.value, rig.answers, logged


def take_step(dice, rig, reference, given_up):
    weights = {"write": 8, "collect": 8, "run": 5, "finish": 5, "wait": 2, "reset": 0.4, "log": 0.5, "late": 0.5}
    (step,) = dice.choices(list(weights), list(weights.values()))
    if step == "write":
        name, value = dice.choice("AB"), math.nan if dice.random() < 0.03 else float(dice.randrange(95))
        (status,) = dice.choices([GOOD, UNCERTAIN, BAD], [30, 1, 1])
        rig.write(status, **{name: value})
        reference.write(name, value, status)
    elif step in ("collect", "run"):
        getattr(rig, step)()
        getattr(reference, step)()
    elif step == "finish" and reference.queue:
        if fails := dice.random() < 0.1:
            rig.model.fail(rig.model.executing, Status(ErrorCode.RUN_FAILED, "it broke"))
        else:
            rig.finish()
        reference.finish(fails)
    elif step == "wait":
        rig.advance(1)
        reference.wait()
    elif step == "reset":
        given_up += filter(None, [rig.model.executing])
        rig.model.reset()
        reference.reset()
    elif step == "log":
        count = dice.randrange(4)
        rig.model.set_sample_count(count)
        reference.log(count)
    elif step == "late" and given_up:
        rig.finish(given_up.pop())
    return step


@pytest.mark.parametrize("kind", ["scalar", "timeSeries"])
def test_random_sequences_agree_with_the_reference(kind):
    outcomes = set()
    for seed in range(150):
        dice = random.Random(seed)
        size, point_age = None if kind == "scalar" else dice.randint(1, 4), dice.choice([None, 1.5])
        policy = {
            "compute_delay": dice.choice([0, 0, 1, 3]),
            "max_age": dice.choice([None, 1.5]),
            "keep_running": dice.random() < 0.3,
        }
        rig = Rig(block(kind, size=size, range=(0, 90), max_age=point_age), manual=True, **policy)
        reference, given_up, steps = Reference(size or 1, point_age=point_age, **policy), [], []
        for _ in range(200):
            steps.append(take_step(dice, rig, reference, given_up))
            assert view(rig) == reference.view(), f"seed {seed}, after {steps[-12:]}"
        outcomes.update(code for _, code in reference.answers)
    assert outcomes == {*ORDER, None}
