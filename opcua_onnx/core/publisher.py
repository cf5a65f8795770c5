"""What clients see of a model, and the order in which it changes: outputs, status tags, counters, Ack, the event."""

import contextlib
from collections.abc import Callable

from opcua_onnx.core.listeners import Listeners
from opcua_onnx.core.outputs import Output
from opcua_onnx.core.quality import BAD, GOOD, OK, QUALITY_BAD, ErrorCode, Status, worse
from opcua_onnx.core.run import Event, Failure, Run
from opcua_onnx.core.tag import Clock, Tag


class Publisher:
    """A model's outputs and status tags."""

    def __init__(self, clock: Clock, on_defect: Callable[[Exception], Status]) -> None:
        """`on_defect` is given what a listener or a step of a run has raised, and says how that run is to fail."""
        now = clock.wall()
        self._clock = clock
        self.outputs: list[Output] = []
        self.quality = Tag(QUALITY_BAD, now)
        self.error_code = Tag(int(ErrorCode.NO_DATA), now)
        self.error = Tag("no run yet", now)
        self.update_time, self.change_time = Tag(now, now), Tag(now, now)
        self.run_duration, self.run_id, self.run_count, self.error_count = (Tag(0, now) for _ in range(4))
        self.ready, self.busy = Tag(False, now), Tag(False, now)
        self.collect_count, self.missed_count, self.superseded_count = (Tag(0, now) for _ in range(3))
        self.on_defect = on_defect
        self.on_event: Listeners[Event] = Listeners(on_defect)
        self.on_publish: Listeners[Run | None] = Listeners(on_defect)  # None: the outputs have changed without a run
        self.status = Status(ErrorCode.NO_DATA, "no run yet")  # of the outputs; WriteFailed is laid over it
        self._write_failures: dict[str, Status] = {}

    def show_result(self, run: Run) -> None:
        changed, now, values, collected_at = False, run.ended_at, run.values, run.collected_at
        status_code = run.value_status.code.status_code
        for at, output in enumerate(self.outputs):  # a strict zip takes twice as long
            if (value := values[at]) is None:
                changed |= output.publish(None, ErrorCode.OUTPUT_RANGE.status_code, now, now)
            else:
                changed |= output.publish(value, status_code, collected_at, now)
        self._show_status(run.status, changed, now)
        self.run_duration.update(run.duration, now)

    def show_failure(self, status: Status, now: int) -> None:
        changed = False
        for output in self.outputs:
            changed |= output.publish(None, status.code.status_code, now, now)
        self._show_status(status, changed, now)

    def withdraw(self, status: Status, now: int) -> None:
        """Clean up after publishing has failed partway. Nothing stays Good, whichever watcher raises again."""
        self.status = status
        for output in self.outputs:
            with contextlib.suppress(Exception):
                output.set(None, status.code.status_code, now, now)
        for tag, value in (
            (self.quality, QUALITY_BAD),
            (self.error_code, int(status.code)),
            (self.error, status.reason),
        ):
            with contextlib.suppress(Exception):
                tag.set(value, GOOD, now, now)

    def degrade(self, status: Status) -> None:
        """Turn the outputs Overdue or Uncertain. They still hold the same run, so RunId and Ack stay."""
        now = self._clock.wall()
        try:
            for output in self.outputs:
                if output.status_code < BAD:
                    output.publish(output.value, status.code.status_code, now, now)
            self._show_status(worse(self.status, status), True, now)
        except Exception as error:
            self.withdraw(self.on_defect(error), now)
        self.on_publish.notify(None)

    def explain(self, status: Status) -> None:
        """Reword the cause, without touching the outputs."""
        self.status = status
        self._show_cause(self._clock.wall())

    def set_write_failure(self, plc: str, reason: str) -> None:
        """A PLC has refused an output or, with no reason, has taken them all again."""
        failing = plc in self._write_failures
        if not (reason or failing):
            return
        if reason:
            self._write_failures[plc] = Status(ErrorCode.WRITE_FAILED, reason)
        elif failing:
            del self._write_failures[plc]
        self._show_cause(self._clock.wall())
        if reason and not failing:
            self.report(self._write_failures[plc])

    def shown(self, status: Status) -> Status:
        """What the status tags say while the outputs have this status."""
        for failure in self._write_failures.values():
            status = worse(status, failure)
        return status

    def report(self, status: Status) -> None:
        """Raise an Error event that ends no run."""
        self.error_count.increment(self._clock.wall())
        self.on_event.notify(Failure(self.run_id.value, status))

    def _show_status(self, status: Status, changed: bool, now: int) -> None:
        if status is not OK or self.status is not OK:
            self.status = status
            self._show_cause(now)
        self.update_time.update(now, now)
        if changed:
            self.change_time.update(now, now)

    def _show_cause(self, now: int) -> None:
        code, reason = self.shown(self.status)
        self.quality.update(code.quality, now)
        self.error_code.update(int(code), now)
        self.error.update(reason, now)
