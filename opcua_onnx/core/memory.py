"""What a model remembers of its past collects, as a value that can outlast a restart or a change of its settings."""

from typing import NamedTuple

from opcua_onnx.core.collect.buffers import Rows
from opcua_onnx.core.collect.state import SavedState
from opcua_onnx.core.control import Control
from opcua_onnx.core.formulas.scope import LOCAL_TIME
from opcua_onnx.core.model import Model
from opcua_onnx.core.plan import InputKind
from opcua_onnx.core.quality import OK, Status


class Memory(NamedTuple):
    """The windows and the state of one model at one moment."""

    version: str  # a state means nothing to another one
    windows: list[Rows]
    state: SavedState | None
    missed: int  # ticks since the last good row
    age: float  # seconds since the newest row was due
    was_active: bool


def remember(model: Model, control: Control, unsaved: bool = False) -> Memory:
    """With `unsaved`, a window gives only the rows that have changed since that was last asked."""
    gaps = control.gaps
    ticked = gaps.ticked if gaps else model.inputs.collected
    windows = [window.rows(unsaved) for window in model.inputs.windows]
    missed, age = (gaps.missed or 0) if gaps else 0, model.clock.monotonic() - ticked
    return Memory(
        model.version,
        windows,
        model.saved_state(),
        missed,
        age,
        bool(control.activity and control.activity.has_started),
    )


def recall(model: Model, control: Control, memory: Memory, doubt: Status = OK) -> None:
    """Before the model's first collect. Its signals must be the same. `doubt` lasts as long as any of this does."""
    active = model.plan.active if model.plan else None
    if active and not (active.keep or memory.was_active):  # the ticks until it is active would leave a hidden gap
        return
    restored = _knows_row_times(model) and model.inputs.restore(memory.windows, doubt)
    if memory.state and memory.version == model.version:
        model.inputs.state.restore(memory.state, doubt)
        restored = True
    if control.activity and memory.was_active and (restored or doubt is OK):
        control.activity.resume()
    if restored:
        control.resume(model.clock.monotonic() - memory.age, memory.missed)
        model.explain_wait()


def _knows_row_times(model: Model) -> bool:
    """Restored rows get their times by counting periods back. That fails where idle periods have been left out."""
    plan, policy = model.plan, model.policy
    windows = [block for block in plan.inputs if block.kind is InputKind.TIME_SERIES] if plan else []
    if not plan or not any(block.features and LOCAL_TIME in block.features.reads for block in windows):
        return True
    may_join = plan.active.keep if plan.active else policy.can_idle  # a follower does as its source does
    return bool(policy.collect_every) and not may_join
