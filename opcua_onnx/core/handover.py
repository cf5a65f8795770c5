"""What a model whose settings change passes on to the one that takes its place: all that a PLC relies on."""

from opcua_onnx.core.collect.datapoint import BadSample, Datapoint
from opcua_onnx.core.control import COMMANDS, Control
from opcua_onnx.core.memory import recall, remember
from opcua_onnx.core.model import Model
from opcua_onnx.core.publisher import Publisher
from opcua_onnx.core.quality import UNCERTAIN_INITIAL_VALUE, ErrorCode, Status
from opcua_onnx.core.tag import Tag

CHANGED = Status(ErrorCode.INTERRUPTED, "the model's configuration has changed")


class Handover:
    """Make it just before the old model is stopped. No result is passed on: the next one is the successor's own."""

    def __init__(self, model: Model, control: Control, same_signals: bool) -> None:
        self._model, self._control, self._same_signals = model, control, same_signals
        self._inputs, self._active = model.inputs, _condition(model)
        self._memory = remember(model, control) if same_signals and model.plan else None
        self._was_idle = bool(control.activity and control.activity.is_idle)
        self._client_written = {name for name in model.inputs.datapoints if not control.sources.of(f"Inputs.{name}")}
        self._was_running = model.inputs.full and model.publisher.status.code.quality > 0 and not model.pending
        self._lost = 0 if model.policy.collect_every else control.unanswered  # a timer counts its own ticks
        self.rows_to_log = model.logger.pending

    def give(self, model: Model, control: Control, linked: set[str]) -> None:
        """Before anything is attached to the successor. `linked` has the paths that will follow a PLC."""
        now = model.clock.wall()
        for old, new in zip(_counters(self._model.publisher), _counters(model.publisher), strict=True):
            new.update(old.value, now)
        model.last_run_id = self._model.last_run_id
        for name, point in model.inputs.datapoints.items():
            by_clients = name in self._client_written and not point.plan.source and f"Inputs.{name}" not in linked
            if name in self._inputs.datapoints and (by_clients or self._same_signals):
                _copy_value(self._inputs.datapoints[name], point)
        if control.flat and self._control.flat:
            control.flat.continue_from(self._control.flat)
        self._give_memory(model, control)
        control.missed_runs = self._missed_runs(model)

    def resume_commands(self, control: Control) -> None:
        """Once the sources are attached. A request that stands is answered, as when a link comes up."""
        old = self._model.handshake
        tags = zip(COMMANDS, (old.reset_request, old.collect_request, old.request, old.trigger), strict=True)
        found = {
            name: tag.value
            for name, tag in tags
            if not control.why_not(name) and not control.sources.of(f"Commands.{name}")
        }
        control.resume_commands(found, CHANGED)

    def _missed_runs(self, model: Model) -> int | None:
        """What the change costs a model that collects after each run. None if there is no telling."""
        old, new = self._model.policy, model.policy
        if (
            not (self._same_signals and self._was_running and model.plan)
            or (old.run_every, old.collects_per_run) != (new.run_every, new.collects_per_run)
            or old.compute_delay
            or new.compute_delay
            or any(window.fill < window.size for window in model.inputs.windows)
            or not model.inputs.samples().code.quality
        ):
            return None
        if model.inputs.windows or model.saved_state():  # then the collects keep their pace
            return int(bool(new.run_every))
        return int(bool(new.run_every or new.collect_every or (new.collects_per_run or 0) > 1))

    def _give_memory(self, model: Model, control: Control) -> None:
        if not self._memory or not model.plan or (self._was_idle and self._active != _condition(model)):
            return
        points = model.inputs.datapoints.values()
        if not control.gaps and any(point.status.code is ErrorCode.NO_DATA for point in points):
            return  # nothing would count the ticks until it has a value
        # If a new `when` does not hold, that is a stop, and empties the windows.
        recall(model, control, self._memory._replace(was_active=not self._was_idle))
        if any(window.fill for window in model.inputs.windows) or model.saved_state():
            model.inputs.continue_from(self._inputs)
            control.continue_from(self._control)
            if self._lost:
                control.miss(self._lost)
            for point in points:
                point.take_change()  # or `onChange` would store its last value twice


def _condition(model: Model) -> object:
    active = model.plan and model.plan.active
    return active and (active.when.text, active.keep)


def _counters(publisher: Publisher) -> tuple[Tag, ...]:
    return (
        *(publisher.run_id, publisher.run_count, publisher.error_count),
        *(publisher.collect_count, publisher.missed_count, publisher.superseded_count),
    )


def _copy_value(old: Datapoint, new: Datapoint) -> None:
    """It grows no younger, and a bad sample stays one. The new scale and range are applied to it."""
    if old.plan.constant or new.plan.constant or old.status_code == UNCERTAIN_INITIAL_VALUE:
        return
    same_form = (old.plan.data_type, old.plan.length, old.plan.shape) == (
        new.plan.data_type,
        new.plan.length,
        new.plan.shape,
    )
    if same_form and old.status.code is not ErrorCode.NO_DATA:
        why = old.status.reason.removeprefix(f"{old.plan.name} ") if isinstance(old.status, BadSample) else ""
        new.write(old.value, old.status_code, old.source_time, old.server_time, old.arrived, why)
