"""From the buffers' values to the tensors, in a model that has formulas. Run, Predict and replay all come here."""

from collections.abc import Sequence
from typing import Any

from opcua_onnx.core.collect.times import LocalTimes
from opcua_onnx.core.formulas.scope import LOCAL_TIME, Values
from opcua_onnx.core.plan import InputKind, InputPlan, Plan
from opcua_onnx.core.tensors.operand import Array, Tensors

SLOW_NANOSECONDS = 500_000  # features that may take longer are never computed on the event loop


class Preparation:
    """The input side of one run. It holds all that it needs, so the inference's thread can do the work."""

    def __init__(
        self,
        blocks: Sequence[tuple[InputPlan, Array]],
        standing: Tensors,
        names: Values,
        times: LocalTimes | None,
        is_slow: bool,
    ) -> None:
        self._blocks, self._standing, self._times = blocks, standing, times
        self.names = names  # the value of each name in the plan's `reads`, for the outputs' formulas too
        self.is_slow = is_slow
        self.features: dict[str, dict[str, Any]] = {}  # by input, before the scaler
        self.feeds: Tensors | None = None  # once `tensors` has succeeded

    def tensors(self) -> Tensors:
        """Computed once. Raises RefusedError, as a BadInput."""
        if self.feeds is not None:
            return self.feeds
        feeds = dict(self._standing)
        for block, values in self._blocks:
            if block.features:
                names = self.names
                if self._times and block.kind is InputKind.TIME_SERIES:
                    names = {**names, LOCAL_TIME: self._times.rows[-block.rows :]}
                values, self.features[block.name] = block.features.compute(values, names)
            feeds[block.name] = block.arrange(values)
        self.feeds = feeds
        return feeds


Feeds = Tensors | Preparation  # what an inference is started with


def tensors_of(feeds: Feeds) -> Tensors:
    """Call this where the inference runs. Raises RefusedError."""
    return feeds.tensors() if isinstance(feeds, Preparation) else feeds


def names_of(feeds: Feeds | None) -> Values:
    """What the outputs' formulas may read."""
    return feeds.names if isinstance(feeds, Preparation) else {}


class Feeder:
    """Makes the Preparation of each run of one plan."""

    def __init__(self, plan: Plan) -> None:
        self.inputs = plan.inputs
        self._fed = [block for block in plan.inputs if block.datapoints]
        self._is_slow = sum(block.features.cost for block in self._fed if block.features) > SLOW_NANOSECONDS
        # Outside its input, a datapoint is its newest sample. Of several buffers, the best comes last and so counts:
        # a cast may alter the sample, and a handshake may leave the windows alone.
        places = sorted(
            (not block.alters(point), block.kind is not InputKind.TIME_SERIES, block.rows, slot, column, point.name)
            for slot, block in enumerate(block for block in plan.blocks if block.datapoints)
            for column, point in enumerate(block.datapoints, -len(block.datapoints))
            if point.name in plan.reads
        )
        self._newest = {name: (slot, column) for *_, slot, column, name in places}

    def prepare(
        self, values: Sequence[Array], standing: Tensors, parameters: Values, times: LocalTimes | None = None
    ) -> Preparation:
        """`values` has a buffer's for each of the plan's blocks with datapoints; `standing` the constants and state."""
        names = dict(parameters)
        for name, (slot, place) in self._newest.items():
            names[name] = values[slot].item(place)
        if times:
            names[LOCAL_TIME] = times.newest
        return Preparation(list(zip(self._fed, values, strict=False)), standing, names, times, self._is_slow)
