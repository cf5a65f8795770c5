"""What raises and clears a model's alarms. Only a usable result or Inactive clears one; missing data never does."""

import math

from opcua_onnx.core.alarms.alarm import Alarm
from opcua_onnx.core.collect.sources import Command
from opcua_onnx.core.model import Model
from opcua_onnx.core.outputs.delays import USABLE
from opcua_onnx.core.quality import GOOD, ErrorCode, is_standstill
from opcua_onnx.core.run import Run
from opcua_onnx.core.tag import Tag

ACKNOWLEDGE = "Commands.Acknowledge"


class AlarmWatch:
    """A model's alarms. Call `follow_outputs` after each publish, and `follow_status` when ErrorCode changes."""

    def __init__(self, name: str, model: Model) -> None:
        self._model, self._clock = model, model.clock
        self.alarms = [Alarm(name, plan, model.clock) for plan in model.policy.alarms]
        self._own = next((alarm for alarm in self.alarms if not alarm.plan.output), None)
        self._of_outputs = {alarm.plan.output: alarm for alarm in self.alarms if alarm.plan.output}
        self._request = Tag(0, model.clock.wall())
        self._bad_for = 0.0  # since the last usable result, up to the last change of ErrorCode
        self._bad_since = math.inf  # from that change on

    @property
    def tags(self) -> dict[str, Tag]:
        tags = {ACKNOWLEDGE: self._request}
        for alarm in self.alarms:
            tags |= {f"{alarm.path}.Active": alarm.active, f"{alarm.path}.Unacknowledged": alarm.unacknowledged}
        return tags

    @property
    def command(self) -> Command:
        """`Commands.Acknowledge`, for a link."""
        return Command(self.acknowledge, self._show_request, lambda: self._show_request(0))

    def acknowledge(self, number: int) -> None:
        """Take a value of `Commands.Acknowledge`."""
        if self._model.handshake.command(self._request, number):
            for alarm in self.alarms:
                alarm.acknowledge(ACKNOWLEDGE)

    def follow_outputs(self, _: Run | None = None) -> None:
        publisher = self._model.publisher
        outputs = {output.plan.name: output for output in publisher.outputs}  # a remote model may have none yet
        for name, alarm in self._of_outputs.items():
            output = outputs.get(name)
            status_code = output.status_code if output else publisher.status.code.status_code
            if output and status_code in USABLE:
                alarm.follow(bool(output.value), status_code)
            else:
                alarm.follow(False if is_standstill(publisher.status) else None, status_code)

    def follow_status(self) -> None:
        """Time under NoData does not count towards `after`, nor does it start the count again."""
        if not (alarm := self._own):
            return
        code, now = ErrorCode(self._model.publisher.error_code.value), self._clock.monotonic()
        self._bad_for += max(now - self._bad_since, 0)
        self._bad_since = math.inf
        if code is ErrorCode.NO_DATA:
            alarm.follow(None, code.status_code)
        elif code.quality or code is ErrorCode.INACTIVE:
            self._bad_for = 0
            alarm.follow(False, GOOD)
        else:
            self._bad_since = now
            alarm.follow(None, GOOD)  # that the model is bad is known for sure
            self._model.on_deadline.notify()

    @property
    def deadline(self) -> float:
        """When the model will have been bad for `after`."""
        if not self._own or self._own.state.is_present or self._model.is_shut_down:
            return math.inf
        return self._bad_since + self._own.plan.after - self._bad_for

    def expire(self) -> None:
        if self._own and self.deadline <= self._clock.monotonic():
            publisher = self._model.publisher
            code, reason = publisher.shown(publisher.status)
            self._own.follow(True, GOOD, f"{code.label}: {reason}")

    def _show_request(self, number: int) -> None:
        self._request.update(number, self._clock.wall())
