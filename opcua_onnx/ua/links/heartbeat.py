"""Whether a PLC's program runs, judged by a tag that it keeps changing."""

import math
from collections.abc import Callable

import numpy as np

from opcua_onnx.config import schema
from opcua_onnx.system.timers import Deadlines, DeadlineTimer
from opcua_onnx.ua.client.operations import Readings
from opcua_onnx.ua.links.remote_tag import RemoteTag

CHANGES_TO_LIVE = 2  # one is no proof: a download resets the tag of a PLC that stays stopped
READS_IN_MAX_AGE = 16  # are enough for a tag that keeps changing


class Heartbeat:
    """Watches the heartbeat tag of one PLC."""

    def __init__(
        self, settings: schema.Heartbeat, poll: float, deadlines: Deadlines, stopped: Callable[[str], None]
    ) -> None:
        self.tag = RemoteTag("the heartbeat", settings.node, None)
        self._max_age, self._clock, self._stopped = settings.max_age, deadlines.clock, stopped
        self._timer = DeadlineTimer(lambda: self._deadline, self._check, deadlines)
        self._poll, self._read_at = poll, -math.inf
        self.interval = poll  # until it must be read again
        self._value: str | None = None
        self._changes = 0
        self._deadline = math.inf
        self.still_since = math.inf  # once it has stopped: when it last changed

    @property
    def is_alive(self) -> bool:
        return self._changes >= CHANGES_TO_LIVE

    def forget(self) -> None:
        self._value, self._changes, self._deadline, self.interval = None, 0, math.inf, self._poll
        self._timer.cancel()

    def take(self, readings: Readings) -> None:
        tag, now = self.tag, self._clock.monotonic()
        if (reading := tag.reading(readings)) is None:
            self.forget()
            self._stopped(f"has a heartbeat at {tag.address} that {tag.fault}")
        elif (value := _as_text(reading[0][1])) != self._value:
            self._changes += self._value is not None
            self.still_since = math.inf
            # A stop is found no later for having read less often.
            seen_late = max(0, min(now - self._read_at, self.interval) - self._poll)
            self._value, self._deadline = value, now - seen_late + self._max_age
            self._timer.arm()
        # One that seems to stand still is read at each poll: slower Reads can be in step with a bit that toggles.
        is_lively = self.is_alive and self._deadline - now > self._max_age / 2
        self._read_at, self.interval = now, max(self._poll, is_lively * self._max_age / READS_IN_MAX_AGE)

    def _check(self) -> None:
        if self._clock.monotonic() >= self._deadline:
            self.still_since = self._deadline - self._max_age
            self._changes, self._deadline = 0, math.inf
            self._stopped("has a heartbeat that stands still: is it stopped?")


def _as_text(value: object) -> str:
    """So that NaN equals NaN."""
    return repr(value if isinstance(value, int | float) else np.asarray(value, object).tolist())
