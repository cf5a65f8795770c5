"""`maxFlat`: a sensor that has held exactly one value for too long is probably stuck."""

import functools
import math
from typing import Any

from opcua_onnx.core.collect.datapoint import Datapoint
from opcua_onnx.core.model import Model
from opcua_onnx.core.quality import OK, ErrorCode, Status
from opcua_onnx.core.tag import same

_WARNING = "maxFlat"


class FlatSignals:
    """Watches the datapoints of one model that have `maxFlat`."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._values: dict[Datapoint, Any] = {}  # the last usable one of each
        self._due: dict[Datapoint, float] = {}  # when each turns flat; infinity once it has
        self._flat: dict[Datapoint, Status] = {}
        self._is_idle = False
        model.on_inputs.subscribe(self._watch)
        self._watch()

    def _watch(self) -> None:
        for point in self._model.inputs.datapoints.values():
            if point.plan.max_flat:
                self._values[point] = None
                point.watch(functools.partial(self._written, point))
                self._written(point)

    @property
    def deadline(self) -> float:
        return math.inf if self._is_idle else min(self._due.values(), default=math.inf)

    def expire(self) -> None:
        """A stuck `onChange` datapoint brings no further collect, so the result on show must hear of it now."""
        model, now = self._model, self._model.clock.monotonic()
        for point, due in self._due.items():
            if due <= now and not self._is_idle:
                reason = f"{point.plan.name} has held one value for {point.plan.max_flat:g} s"
                self._due[point], self._flat[point] = math.inf, Status(ErrorCode.UNCERTAIN_INPUT, reason)
                self._warn()
                model.doubt(self._flat[point])

    def judge(self, is_idle: bool) -> Status:
        """At each collect. A standing machine's signals are rightly flat, so the time begins at its start."""
        if is_idle != self._is_idle:
            self._is_idle = is_idle
            for point in self._due:
                self._begin(point)
            self._model.on_deadline.notify()
        self.expire()
        return next(iter(self._flat.values()), OK)

    def continue_from(self, other: "FlatSignals") -> None:
        """A change of the model's settings does not free a stuck sensor."""
        points = self._model.inputs.datapoints
        for old, due in other._due.items() if not other._is_idle else ():
            if (new := points.get(old.plan.name)) in self._values and new and new.plan.max_flat and old.plan.max_flat:
                since = -math.inf if old in other._flat else due - old.plan.max_flat
                if self._values[new] is None or same(self._values[new], other._values[old]):
                    self._values[new], self._due[new] = other._values[old], since + new.plan.max_flat

    def _written(self, point: Datapoint) -> None:
        if point.status.code.quality and not same(point.value, self._values[point]):
            self._values[point] = point.value
            self._begin(point)

    def _begin(self, point: Datapoint) -> None:
        assert point.plan.max_flat
        before = self._due.get(point, math.inf)
        self._due[point] = self._model.clock.monotonic() + point.plan.max_flat
        if self._flat.pop(point, None):
            self._warn()
        if before == math.inf:
            self._model.on_deadline.notify()

    def _warn(self) -> None:
        self._model.warnings.set(_WARNING, ", and ".join(status.reason for status in self._flat.values()))
