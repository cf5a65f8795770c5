"""The Request/Ack and Trigger/Done handshakes: which writes ask for a run, and which outcomes are acknowledged."""

from opcua_onnx.core.run import Request
from opcua_onnx.core.tag import Clock, Tag


class Handshake:
    """A model's command tags. Nothing else writes Ack or Done."""

    def __init__(self, clock: Clock) -> None:
        self._clock, now = clock, clock.wall()
        self.request, self.collect_request, self.reset_request, self.ack = (Tag(0, now) for _ in range(4))
        self.trigger, self.done = Tag(False, now), Tag(False, now)
        self._open: list[Request] = []
        self._has_answered = False  # until then Ack and Done are clear, and a model on a timer never looks at them

    def command(self, tag: Tag, value: int) -> bool:
        """Take a write, and say whether it is a change to something other than zero."""
        acts = bool(value) and value != tag.value
        tag.update(value, self._clock.wall())
        return acts

    def write_request(self, number: int) -> Request | None:
        """The run to make, if this write asks for one."""
        asks = self.command(self.request, number)
        if asks or not number:
            # A PLC that restarts may use a number again. It must not be given the outcome of the earlier use.
            for request in self._open:
                if not number or request.ack == number:
                    request.ack = 0
            if not number or self.ack.value == number:
                self.ack.update(0, self._clock.wall())
        return self._track(Request(ack=number)) if asks else None

    def write_trigger(self, level: bool) -> Request | None:
        rises = self.command(self.trigger, level)
        if not level:
            for request in self._open:
                request.done = False
            self.done.update(False, self._clock.wall())
        return self._track(Request(done=True)) if rises else None

    def acknowledge(self, request: Request | None, now: int) -> None:
        """The outputs now hold the outcome of this request, or of none."""
        ack, done = (request.ack, request.done) if request else (0, False)
        if ack or done or self._has_answered:
            self._has_answered = True
            self.ack.update(ack, now)
            self.done.update(done, now)

    def _track(self, request: Request) -> Request:
        self._open.append(request)
        request.answer = lambda run_id, status: self._open.remove(request)
        return request
