"""What the steps in time between rows mean to a model with a window or a state."""

from collections.abc import Sequence

from opcua_onnx.config import schema
from opcua_onnx.core.plan import InputKind, Plan
from opcua_onnx.replay.csv.reading import Notes, Sample
from opcua_onnx.replay.csv.recording import Recording
from opcua_onnx.replay.csv.zones import SECOND
from opcua_onnx.replay.player import Player

_SAME_RATE = 0.2  # how far the data's usual step may be from `collect.every`
_STEPS_IN_A_GAP = 5


class Gaps:
    """Finds the gaps in the rows' times, and applies each to the models: as missed collects, or as a reset."""

    def __init__(
        self, recording: Recording, settings: schema.Model, plan: Plan, max_gap: float | None, notes: Notes
    ) -> None:
        table = recording.main
        self._max_gap, self._notes = max_gap, notes
        self._last: int | None = None
        self._timed = table.times is not None and table.clock.in_seconds
        if max_gap and not self._timed:
            raise table.file.fault(None, "--max-gap needs the time of each row", "Give --time, or --time-unit.")
        windowed = not recording.snapshots and any(block.kind is InputKind.TIME_SERIES for block in plan.inputs)
        self._remembers = windowed or (bool(plan.states) and not table.is_log)
        self._usual = table.usual_step / SECOND
        self._period = settings.collect.every if settings.collect and self._remembers and self._timed else None
        self._untimed_step = (settings.collect and settings.collect.every) or 0
        self._configured_gap = settings.max_gap if self._remembers else None
        needs_time = {"active.after": settings.active and settings.active.after}
        needs_time["onDelay"] = any(output.on_delay for output in settings.outputs)
        needs_time["offDelay"] = any(output.off_delay for output in settings.outputs)
        needs_time["maxFlat"] = any(point.max_flat for point in plan.datapoints.values())
        for key in (key for key, needed in needs_time.items() if needed and not (self._timed or self._untimed_step)):
            remedy = "Give --time or --time-unit, or give the model `collect.every`."
            raise table.file.fault(None, f"`{key}` needs the time of each row", remedy)
        if self._period and self._usual and abs(self._usual / self._period - 1) > _SAME_RATE:
            told = f"the rows are {self._usual:g} s apart, but the server collects every {self._period:g} s"
            notes.add(f"{told}: a window here covers another length of time than it does there")
            self._period = None

    def cross(self, sample: Sample, players: Sequence[Player]) -> None:
        """Bring the models from the row before to this one."""
        if sample.resets:
            self._notes.add(f"line {sample.line}: the model is reset, since another series begins", "series")
            self._last = None
            for player in players:
                player.reset()
        if sample.moment is None or not self._timed:
            self._last = None
            for player in players:
                player.advance(self._untimed_step)
            return
        last, self._last = self._last, sample.moment.nanoseconds
        if last is None:
            return
        step = (self._last - last) / SECOND
        for player in players:
            player.advance(max(step, 0))
        too_long = self._configured_gap and step - (self._period or 0) > self._configured_gap
        if too_long or (self._max_gap and abs(step) > self._max_gap):
            self._notes.add(f"line {sample.line}: the model is reset after a step of {step:g} s", "reset")
            for player in players:
                player.reset()
        elif step < 0:
            self._notes.add(f"line {sample.line}: time goes back by {-step:g} s; --sort puts the rows in order", "back")
        elif self._period and self._usual and (missed := round(step / self._period) - 1) > 0:
            self._notes.add(f"line {sample.line}: a gap of {step:g} s counts as missed collects", "missed")
            for player in players:
                player.control.miss(missed)
        elif self._remembers and self._usual and step > _STEPS_IN_A_GAP * self._usual:
            told = f"line {sample.line}: windows and state carry on over a gap of {step:g} s"
            self._notes.add(f"{told}; --max-gap resets them", "gap")
