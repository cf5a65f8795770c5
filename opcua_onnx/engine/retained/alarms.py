"""A served model's alarms: their timer, their lines in the journal and the log, and what is retained of them."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any

from opcua_onnx.core.alarms.alarm import Alarm, AlarmState
from opcua_onnx.core.alarms.watching import AlarmWatch
from opcua_onnx.core.model import Model
from opcua_onnx.engine.history.model_history import ModelHistory
from opcua_onnx.engine.retained.store import Retained
from opcua_onnx.storage.retained_file import kept_copy
from opcua_onnx.system.timers import Deadlines, DeadlineTimer

RETRY_SECONDS = 10  # after a save has failed

_LOST, _UNSAVED = "lost alarms", "unsaved alarms"

log = logging.getLogger(__name__)


class ServedAlarms:
    """`runner.served_alarms`. Each alarm is retained under its path, as the fields of its AlarmState."""

    def __init__(self, name: str, model: Model, history: ModelHistory) -> None:
        self._name, self._model, self._history = name, model, history
        self.watch = AlarmWatch(name, model)
        self._retained: Retained | None = None
        self._deadlines: Deadlines | None = None  # while the model runs
        self._cancel_retry: Callable[[], None] | None = None

    def restore(self, retained: Retained) -> None:
        self._retained = retained
        for alarm in self.watch.alarms:
            if state := _state(retained.entries.get(alarm.path)):
                alarm.restore(state)
                if alarm.plan.output and self._model.delays:
                    self._model.delays.resume(alarm.plan.output, state.is_present)
        if retained.damage:
            kept = kept_copy(retained.path).name
            text = f"{retained.damage}, so the alarms began enabled and inactive; the next change keeps it as {kept}"
            self._model.warnings.set(_LOST, text)

    @contextlib.contextmanager
    def running(self, deadlines: Deadlines) -> Iterator[None]:
        """A stop ends the block first, and so neither raises nor clears an alarm."""
        watch, publisher = self.watch, self._model.publisher
        timer = DeadlineTimer(lambda: watch.deadline, watch.expire, deadlines)
        self._deadlines = deadlines
        with contextlib.ExitStack() as stack:
            for undo in (
                self._stop_retrying,
                timer.cancel,
                self._model.on_deadline.subscribe(timer.arm),
                publisher.on_publish.subscribe(watch.follow_outputs),
                publisher.error_code.watch(watch.follow_status),
                *(alarm.on_change.subscribe(functools.partial(self._changed, alarm)) for alarm in watch.alarms),
            ):
                stack.callback(undo)
            # Or the state of an alarm that the configuration has dropped would come back with it.
            if self._retained and self._retained.entries.keys() - {alarm.path for alarm in watch.alarms}:
                self.save()
            watch.follow_outputs()
            watch.follow_status()
            yield

    def save(self, then: Callable[[], None] | None = None) -> None:
        """`then` is called once the states are on disk, or could not be put there."""

        def saved(failure: str) -> None:
            self._saved(failure)
            if then:
                then()

        assert self._retained
        self._retained.save({alarm.path: alarm.state._asdict() for alarm in self.watch.alarms}, saved)

    def _changed(self, alarm: Alarm, told: str) -> None:
        self.save()
        if told:
            self._history.note("alarm", f"{alarm.name} {told}")
            log.info("%s: the alarm %s %s", self._name, alarm.name, told, extra={"kind": (alarm.path, told)})
        if alarm.state.user and not alarm.is_unacknowledged:  # an operator has been here since the loss
            self._model.warnings.set(_LOST, "")

    def _saved(self, failure: str) -> None:
        self._model.warnings.set(_UNSAVED, failure and f"{failure}, so a restart would lose the alarms' states")
        if failure and self._deadlines is not None and not self._cancel_retry:
            self._cancel_retry = self._deadlines.add(self._model.clock.monotonic() + RETRY_SECONDS, self._retry)

    def _retry(self) -> None:
        self._cancel_retry = None
        self.save()

    def _stop_retrying(self) -> None:
        if self._cancel_retry:
            self._cancel_retry()
        self._deadlines = self._cancel_retry = None


def _state(entry: Any) -> AlarmState | None:
    """The file's checksum vouches for the values. A field that a later release has added is passed over."""
    return AlarmState(**{name: entry[name] for name in AlarmState._fields if name in entry}) if entry else None
