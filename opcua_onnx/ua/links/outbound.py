"""The variables of one model that are written to one PLC.

A Write request is unordered and can partly fail. So a result goes in steps, each only after the one before it has been
answered: whatever vouches for the old outputs is cleared, then come the outputs, the status tags, and last what tells
the PLC to look.
"""

import contextlib
from collections.abc import Callable, Generator
from typing import Any

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.config.schema import NodePart
from opcua_onnx.config.wiring import writable
from opcua_onnx.core.quality import BAD, QUALITY_BAD, ErrorCode, Status
from opcua_onnx.core.run import Run
from opcua_onnx.core.tag import Tag
from opcua_onnx.core.tensors.casts import CastError
from opcua_onnx.engine.runner import Runner
from opcua_onnx.ua.links.confirmation import Write, is_taken
from opcua_onnx.ua.links.remote_tag import RemoteTag
from opcua_onnx.ua.stack.audit import status_name

MAX_ERROR_LENGTH = 80  # the default STRING of IEC 61131-3 runtimes; a refused Error would hold back the Ack

_ANSWERS = ("Commands.Ack", "Commands.Done")
_LAST = ("RunId", "RunCount", "Commands.Heartbeat", *_ANSWERS)  # each vouches for the Quality beside it
_OVERDUE = ErrorCode.OVERDUE.status_code
_CHANGED_ON_THE_PLC = (StatusCodes.BadNodeIdUnknown, StatusCodes.BadTypeMismatch)

Writes = list[Write]
Steps = Generator[Writes, list[int], None]  # yields a step's writes, and is sent their statuses
_Status = dict[str, Any]  # values of status tags, by their path below the model


class Outbound:
    """Keeps the PLC's copy of those variables up to date. It calls `wake` when it has something to write."""

    def __init__(self, plc: str, runner: Runner, addresses: dict[str, NodePart], wake: Callable[[], None]) -> None:
        self._plc, self.runner, self._addresses = plc, runner, addresses
        self._publisher = runner.publisher
        types = writable(runner.settings)
        self._status = {
            member: RemoteTag(f"{runner.name}.{member}", address, types[member], written=True)
            for member, address in addresses.items()
            if member in types
        }
        self._ours = {member: tag for member, tag in runner.tags.items() if member in self._status}
        self._last = {member for member in self._status if member in _LAST or member.endswith(".Ack")}
        self._outputs: dict[RemoteTag, Tag] = {}
        self._in_plc: _Status = {}  # what the PLC has taken since the link last changed
        self._last_shown: tuple[Status | None, _Status] = None, {}  # what `_shown` last gave, and for which status
        self._online = False
        self._undelivered = ""  # why the PLC does not have the outputs' present values
        self._refused = ""  # why it does not have the status tags
        # These tell what has happened since the last pass began.
        self.is_due = self._published = self._retrying = self._request_ended = False
        self._undo = contextlib.ExitStack()
        self._find_outputs()
        self._watch(wake)

    def close(self) -> None:
        """A pass that is due can still be made."""
        self._undo.close()

    @property
    def tags(self) -> list[RemoteTag]:
        return [*self._outputs, *self._status.values()]

    @property
    def is_urgent(self) -> bool:
        """Whether the PLC holds a better Quality than the model has now."""
        return bool(self._publisher.quality.value < self._in_plc.get("Quality", QUALITY_BAD))

    def _watch(self, wake: Callable[[], None]) -> None:
        def changed() -> None:
            self.is_due = True
            wake()

        def published(run: Run | None) -> None:
            self._published = self._online
            if not self._online:
                self._miss_outputs()
            changed()

        def end_request(command: Tag) -> None:
            self._request_ended |= not command.value

        keep, handshake = self._undo.callback, self.runner.model.handshake
        keep(self.runner.on_load.subscribe(self._find_outputs))
        keep(self._publisher.on_publish.subscribe(published))
        for tag in self._ours.values():
            keep(tag.watch(changed))
        keep(handshake.request.watch(lambda: end_request(handshake.request)))
        keep(handshake.trigger.watch(lambda: end_request(handshake.trigger)))

    def start_over(self, online: bool) -> None:
        """The link has changed, and a pass under way is dropped. The PLC may have restarted, so nothing is known of it.

        Outputs go out only if they are published while the link is up: none comes late.
        """
        self._online, self._published = online, False
        self._in_plc.clear()
        self._miss_outputs()
        self.is_due = self._retrying = True

    def retry(self) -> None:
        """Try again the status tags that were refused."""
        if self._refused:
            self.is_due = self._retrying = True

    def steps(self) -> Steps:
        """One pass, over the values as they are at its start."""
        fresh, retrying = self._published, self._published or self._retrying
        self.is_due = self._published = self._retrying = self._request_ended = False
        status = self._publisher.status
        values = {member: tag.value for member, tag in self._ours.items() if tag.status_code < BAD}
        # Quality rises only behind the outputs, even the same ones again: the PLC may have cleared its memory.
        rises = values.get("Quality", QUALITY_BAD) > self._in_plc.get("Quality", QUALITY_BAD)
        outputs = self._usable_outputs() if fresh or rises else {}
        writes, unfit = self._convert(outputs)
        if unfit or (fresh and not outputs):
            self._set_undelivered(unfit)

        shown = self._shown(status)
        if not (yield from self._write_status(self._lowered(values | shown, bool(writes)))):
            writes, unfit = {}, unfit or f"the outputs were held back, since {self._refused}"
        refused = self._note(writes, (yield list(writes.values())))
        if outputs:
            self._set_undelivered(unfit or next(iter(refused.values()), ""))
            shown = self._shown(status)

        first: _Status = {}
        last: _Status = {}
        for member, value in (values | shown).items():
            if fresh or self._differs(member, value):
                (last if member in self._last else first)[member] = value
        if self._is_overtaken(status, shown):
            return
        if (yield from self._write_status(first)) and not self._is_overtaken(status, shown):
            if self._request_ended:  # an answer to a request that has been taken back could pass for the next one's
                last = {member: value for member, value in last.items() if not (value and member in _ANSWERS)}
            if retrying and self._refused and not any(self._status[member].fault for member in last):
                self._set_refused("")  # the next pass has a better status to put first
            elif (yield from self._write_status(last)) and retrying:
                self._set_refused("")

    def _usable_outputs(self) -> dict[RemoteTag, Any]:
        return {
            tag: ours.value
            for tag, ours in self._outputs.items()
            if ours.status_code < BAD and ours.status_code != _OVERDUE
        }

    def _lowered(self, values: _Status, before_outputs: bool) -> _Status:
        """What the PLC holds that would vouch for too much."""
        lowered: _Status = {}
        if "Quality" in values and "Quality" not in self._in_plc:
            lowered["Quality"] = QUALITY_BAD
        elif values.get("Quality", QUALITY_BAD) < self._in_plc.get("Quality", QUALITY_BAD):
            lowered["Quality"] = values["Quality"]
        for member in _ANSWERS if before_outputs else ():
            if member in values and not values[member] and self._differs(member, values[member]):
                lowered[member] = values[member]
        return lowered

    def _differs(self, member: str, value: Any) -> bool:
        return bool(self._in_plc.get(member) != value)

    def _shown(self, status: Status) -> _Status:
        """The tags that tell a status, with whatever write has failed by now."""
        code, reason = status = self._publisher.shown(status)
        if status is not self._last_shown[0]:
            error = reason.encode("ascii", "replace").decode()[:MAX_ERROR_LENGTH]
            shown = {"Quality": code.quality, "ErrorCode": int(code), "Error": error}
            self._last_shown = status, {member: value for member, value in shown.items() if member in self._status}
        return self._last_shown[1]

    def _is_overtaken(self, status: Status, shown: _Status) -> bool:
        """Whether this pass would tell something that is no longer true. The next one then follows at once."""
        overtaken = shown != self._shown(status) or self._publisher.quality.value < shown.get("Quality", QUALITY_BAD)
        self.is_due |= overtaken
        return bool(overtaken)

    def _write_status(self, values: _Status) -> Generator[Writes, list[int], bool]:
        """Whether the PLC has taken them all."""
        if not values:
            yield []  # to keep step with the other models
            return True
        writes, unfit = self._convert({self._status[member]: value for member, value in values.items()})
        refused = self._note(writes, (yield list(writes.values())))
        for member, value in values.items():
            if (tag := self._status[member]) in writes and tag not in refused:
                self._in_plc[member] = value
            else:
                self._in_plc.pop(member, None)
        if unfit or refused:
            self._set_refused(self._refused or unfit or next(iter(refused.values())))
        return not (unfit or refused)

    def _convert(self, values: dict[RemoteTag, Any]) -> tuple[dict[RemoteTag, Write], str]:
        """The writes, and the complaint about the first value that has none."""
        writes = {}
        for tag, value in values.items():
            try:
                if tag.item:
                    writes[tag] = Write(tag, tag.item, tag.items[0], tag.variant(value))
            except CastError as error:
                tag.fault = f"cannot take a value that {error}"
        if len(writes) == len(values):
            return writes, ""
        return writes, next((tag.complaint(self._plc) for tag in values if tag not in writes), "")

    def _note(self, written: dict[RemoteTag, Write], statuses: list[int]) -> dict[RemoteTag, str]:
        """The tags that refused, with the complaints."""
        refused = {}
        for at, tag in enumerate(written):
            if (status_code := statuses[at]) and not is_taken(status_code):
                verb = "refused the write with" if status_code >= BAD else "may hold another value, since it answered"
                tag.fault = tag.fault if tag.ignores_range else f"{verb} {status_name(status_code)}"
                refused[tag] = tag.complaint(self._plc)
                if status_code in _CHANGED_ON_THE_PLC:
                    tag.lose(tag.fault, status_code)
            elif tag.item:
                tag.fault = ""
        return refused

    def _miss_outputs(self) -> None:
        has_values = any(ours.status_code < BAD for ours in self._outputs.values())
        self._set_undelivered(f"the outputs have not reached {self._plc}, whose link was down" if has_values else "")

    def _set_undelivered(self, why: str) -> None:
        self._undelivered = why
        self._publisher.set_write_failure(self._plc, why or self._refused)

    def _set_refused(self, why: str) -> None:
        """Only a retry clears it, or a PLC that takes Quality 0 and refuses 192 would be written to without pause."""
        if why != self._refused:
            self._refused, self.is_due = why, True
            self._publisher.set_write_failure(self._plc, self._undelivered or why)

    def _find_outputs(self) -> None:
        """A remote model may get its outputs only after the start."""
        self._outputs = self._outputs or {
            RemoteTag(
                f"{self.runner.name}.Outputs.{plan.name}", address, plan.data_type, plan.is_array, written=True
            ): output
            for output, plan in ((output, output.plan) for output in self._publisher.outputs)
            if (address := self._addresses.get(f"Outputs.{plan.name}"))
        }
