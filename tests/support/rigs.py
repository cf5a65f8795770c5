"""The core alone: a clock that the test advances, inferences that it ends, and logs kept in lists."""

from opcua_onnx.core.control import Control
from opcua_onnx.core.model import Model
from opcua_onnx.core.plan import DatapointPlan, InputKind, InputPlan, OutputPlan, Plan, Policy
from opcua_onnx.core.quality import GOOD
from opcua_onnx.core.run import Failure, Request, Run
from opcua_onnx.core.tag import Clock
from opcua_onnx.core.tensors.operand import DataType, Operand

FLOAT = DataType.FLOAT


class HandClock:
    def __init__(self):
        self.seconds = 0.0
        self.wall_offset = 10**18
        self.clock = Clock(lambda: self.seconds, self.wall)

    def wall(self):
        return self.wall_offset + round(self.seconds * 1e9)


def block(kind="scalar", names="AB", size=None, name="x", **settings):
    """An input of FLOAT datapoints, which all have these settings."""
    length = size if kind == "array" else None
    points = tuple(DatapointPlan(name=point, data_type=FLOAT, length=length, **settings) for point in names)
    operand = Operand(FLOAT, (len(points),) if size is None else (size, len(points)))
    return InputPlan(name=name, kind=InputKind(kind), formed=operand, fed=operand, datapoints=points)


def state(name="h", source="next"):
    operand = Operand(FLOAT, (1,))
    return InputPlan(name=name, kind=InputKind.STATE, formed=operand, fed=operand, state_from=source)


class ListLog:
    def __init__(self, ended):
        self.rows, self.closed, self.end = [], False, ended

    def append(self, stamp, quality, columns):
        self.rows.append((stamp, quality, columns))

    def close(self):
        self.closed = True


class Rig:
    """A model whose result `y` is its input `x`. The outputs are X and Y, its first elements, and All."""

    def __init__(self, *inputs, manual=False, **policy):
        self.time, self.manual = HandClock(), manual
        self.fed, self.logs, self.events, self.answers = [], [], [], []
        self.model = Model(Policy(**policy), self.time.clock, self, self._open_log)
        common = {"data_type": FLOAT, "tensor": "y", "tensor_type": FLOAT}
        outputs = [OutputPlan(name=name, index=index, **common) for index, name in enumerate("XY")]
        outputs.append(OutputPlan(name="All", is_array=True, **common))
        self.model.adopt(Plan(inputs=inputs or (block(),), outputs=tuple(outputs)))
        self.tags = self.model.publisher
        self.x, self.y, self.all = self.tags.outputs
        self.points = self.model.inputs.datapoints
        self.tags.on_event.subscribe(self.events.append)
        self.handshake, self.command = self.model.handshake, Control(self.model).command

    def start(self, feeds, done):
        self.fed.append({name: tensor.tolist() for name, tensor in feeds.items()})
        if not self.manual:
            self.finish()

    def abandon(self):
        """A test may still end it, late."""

    def _open_log(self, inputs, start, ended):
        self.logs.append(ListLog(ended))
        return self.logs[-1]

    def advance(self, seconds):
        """Let time pass, and do what the engine's timer does."""
        self.time.seconds += seconds
        self.model.expire()

    def write(self, status_code=GOOD, **values):
        now = self.time.wall()
        for name, value in values.items():
            self.points[name].write(value, status_code, now, now, self.time.seconds)

    def collect(self, status_code=GOOD, **values):
        self.write(status_code, **values)
        return self.model.collect()

    def run(self, **options):
        request = Request(lambda run_id, status: self.answers.append((run_id, status and status.code)), **options)
        self.model.run(request)
        return request

    def cycle(self, status_code=GOOD, **values):
        self.collect(status_code, **values)
        return self.run()

    def finish(self, request=None, **results):
        request = request or self.model.executing
        self.model.finish(request, {"y": request.feeds["x"], **results}, 1234)

    @property
    def code(self):
        return self.tags.error_code.value

    @property
    def has_runs(self):
        return [event.run_id for event in self.events if isinstance(event, Run)]

    @property
    def failures(self):
        return [(event.run_id, event.status.code) for event in self.events if isinstance(event, Failure)]
