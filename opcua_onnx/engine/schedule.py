"""A model's timers: those that collect and run it, and the one at which its samples or results grow too old."""

import contextlib
import functools
import zlib
from collections.abc import Iterator

from opcua_onnx.core.control import Control
from opcua_onnx.core.model import Model
from opcua_onnx.core.pauses.flat import FlatSignals
from opcua_onnx.core.pauses.gaps import Gaps
from opcua_onnx.system.timers import Deadlines, DeadlineTimer, Ticker

# Hundreds of models due at one instant would hold up every client. But each further instant wakes a cold processor.
PHASES = 4


def _staggered(now: float, period: float, name: str) -> float:
    """When a timer first ticks."""
    span = min(period, 0.1)
    return now + (zlib.crc32(name.encode()) % PHASES * span / PHASES - now) % span


@contextlib.contextmanager
def scheduled(name: str, model: Model, control: Control, deadlines: Deadlines) -> Iterator[None]:
    """The timers run for the length of the block."""
    policy, clock = model.policy, model.clock
    with contextlib.ExitStack() as stack:
        agings: list[Model | Gaps | FlatSignals | None] = [model, control.gaps, control.flat]
        for aging in filter(None, agings):
            expiry = DeadlineTimer(functools.partial(getattr, aging, "deadline"), aging.expire, deadlines)
            stack.callback(expiry.cancel)
            stack.callback(model.on_deadline.subscribe(expiry.arm))
            expiry.arm()
        first, lag = clock.monotonic(), 0.0
        if policy.collect_every:
            first = max(first, control.next_tick - min(policy.collect_every, 0.1) / 2)
            # The models of one PLC tick together, and so share its requests.
            first = _staggered(first, policy.collect_every, control.sources.asked or name)
            stack.callback(Ticker(policy.collect_every, control.collect_tick, clock, first).cancel)
            lag = policy.collect_every / 2  # between two collects, so that the order of the two is never chance
        if policy.run_every:
            first += min(lag, policy.run_every / 2)
            stack.callback(Ticker(policy.run_every, control.run_tick, clock, first).cancel)
        yield
