"""One alarm: enabled or not, active or not, acknowledged or not. These are the states of Part 9, with no protocol."""

from typing import Any, NamedTuple

from opcua_onnx.core.listeners import Listeners
from opcua_onnx.core.plan import AlarmPlan
from opcua_onnx.core.quality import BAD_WAITING_FOR_INITIAL_DATA
from opcua_onnx.core.tag import Clock, Tag


class AlarmState(NamedTuple):
    """All of an alarm that outlasts a restart. Times are wall times."""

    changed_at: int
    active_changed_at: int
    acknowledged_changed_at: int
    commented_at: int
    is_present: bool = False  # whether its cause is there. That is followed while it is disabled too
    is_enabled: bool = True
    is_unacknowledged: bool = False
    cause: str = ""  # of a model's own alarm, when it was last raised
    comment: str = ""
    user: str = ""  # who last acknowledged it or commented


class Alarm:
    """An item of `runner.alarms`. Each method makes one transition, or does nothing where that does not apply."""

    def __init__(self, model: str, plan: AlarmPlan, clock: Clock) -> None:
        self._clock, now = clock, clock.wall()
        self._model, self.plan = model, plan
        self.name, self.path, self.severity = plan.output or plan.path, plan.path, plan.severity
        self.state = AlarmState(now, now, now, now)
        self.active, self.unacknowledged = Tag(False, now), Tag(False, now)
        self.quality, self.quality_changed_at = BAD_WAITING_FOR_INITIAL_DATA, now  # of what it watches: a StatusCode
        self.on_quality: Listeners[()] = Listeners()  # `quality` has changed, and `state` has not
        self.on_change: Listeners[str] = Listeners()  # of `state`, in words; none for what happens while disabled

    @property
    def is_active(self) -> bool:
        return self.state.is_enabled and self.state.is_present

    @property
    def is_unacknowledged(self) -> bool:
        return self.state.is_unacknowledged

    @property
    def is_enabled(self) -> bool:
        return self.state.is_enabled

    @property
    def is_retained(self) -> bool:
        """Whether it belongs on an operator's list."""
        return self.is_active or self.is_unacknowledged

    @property
    def changed_at(self) -> int:
        return self.state.changed_at

    @property
    def message(self) -> str:
        return self.plan.message or f"{self._model}: {self.plan.output or self.state.cause or 'no usable result'}"

    def restore(self, state: AlarmState) -> None:
        self.state, now = state, self._clock.wall()
        self.active.update(self.is_active, now)
        self.unacknowledged.update(self.is_unacknowledged, now)

    def follow(self, is_present: bool | None, quality: int, cause: str = "") -> None:
        """Take what is known of its cause. None: nothing is, and it stays as it was."""
        is_new_quality = quality != self.quality
        if is_new_quality:
            self.quality, self.quality_changed_at = quality, self._clock.wall()
        if is_present and not self.state.is_present:
            told = f"is active: {text}" if (text := self.plan.message or cause) else "is active"
            self._change(told, is_present=True, is_unacknowledged=self.is_enabled, cause=cause)
        elif is_present is False and self.state.is_present:
            self._change("has cleared", is_present=False)
        elif is_new_quality:
            self.on_quality.notify()

    def acknowledge(self, user: str, comment: str | None = None) -> None:
        if self.is_unacknowledged:
            told = f"was acknowledged by {user}" + (f": {comment}" if comment else "")
            self._change(told, is_unacknowledged=False, user=user, **self._commented(comment))

    def add_comment(self, user: str, comment: str) -> None:
        self._change(f"has a comment by {user}: {comment}", user=user, **self._commented(comment))

    def set_enabled(self, enabled: bool, user: str) -> None:
        """An alarm whose cause is there when it is enabled is raised anew."""
        if enabled != self.is_enabled:
            told = f"was {'enabled' if enabled else 'disabled'} by {user}"
            self._change(told, is_enabled=enabled, is_unacknowledged=enabled and self.state.is_present)

    def _commented(self, comment: str | None) -> dict[str, Any]:
        return {} if comment is None else {"comment": comment, "commented_at": self._clock.wall()}

    def _change(self, told: str, **changes: Any) -> None:
        old, now = self.state, self._clock.wall()
        new = old._replace(**changes)
        is_shown = old.is_enabled or new.is_enabled
        if is_shown:
            new = new._replace(changed_at=now)
        if (new.is_enabled and new.is_present) != self.is_active:
            new = new._replace(active_changed_at=now)
        if new.is_unacknowledged != old.is_unacknowledged:
            new = new._replace(acknowledged_changed_at=now)
        self.restore(new)
        self.on_change.notify(told if is_shown else "")
