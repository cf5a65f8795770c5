"""The Request/Ack and Trigger/Done handshakes: which writes ask for a run, and which outcomes are acknowledged."""

from opcua_onnx.core.model import Request
from opcua_onnx.core.publisher import Publisher
from opcua_onnx.core.tag import Clock, Tag


class Handshake:
    def __init__(self, publisher: Publisher, clock: Clock) -> None:
        self._publisher, self._clock = publisher, clock
        self.request, self.collect_request, self.reset_request = (Tag(0, clock.wall()) for _ in range(3))
        self.trigger = Tag(False, clock.wall())
        self._open: list[Request] = []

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
            if not number or self._publisher.ack.value == number:
                self._publisher.ack.update(0, self._clock.wall())
        return self._track(Request(ack=number)) if asks else None

    def write_trigger(self, level: bool) -> Request | None:
        rises = self.command(self.trigger, level)
        if not level:
            for request in self._open:
                request.done = False
            self._publisher.done.update(False, self._clock.wall())
        return self._track(Request(done=True)) if rises else None

    def _track(self, request: Request) -> Request:
        self._open.append(request)
        request.answer = lambda run_id, status: self._open.remove(request)
        return request
