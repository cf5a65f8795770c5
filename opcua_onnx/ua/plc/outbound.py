"""The variables of one model that are written to one PLC.

A Write request is unordered and can partly fail. So a publication goes in steps, each only after the one before it
has been answered: a Quality that falls, the outputs, the status tags, and last what tells the PLC to look.
"""

from collections.abc import Callable, Generator
from typing import Any

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.config.wiring import WRITABLE
from opcua_onnx.core.casts import CastError
from opcua_onnx.core.quality import BAD, ErrorCode, Verdict
from opcua_onnx.core.tag import Tag
from opcua_onnx.engine.runner import Runner
from opcua_onnx.ua.plc.remote_tag import RemoteTag
from opcua_onnx.ua.stack.audit import status_name

MAX_ERROR_LENGTH = 80  # the default STRING of IEC 61131-3 runtimes; a refused Error would hold back the Ack

_LAST = ("RunId", "RunCount", "Commands.Ack", "Commands.Done")
_CHANGED_ON_THE_PLC = (StatusCodes.BadNodeIdUnknown, StatusCodes.BadTypeMismatch)

Writes = list[tuple[RemoteTag, Any]]  # each with a variant
Steps = Generator[Writes, list[int], None]  # yields a step's writes, and is sent their statuses


class Outbound:
    def __init__(self, plc: str, runner: Runner, addresses: dict[str, str], heartbeat: Tag) -> None:
        self._plc, self._runner, self._addresses = plc, runner, addresses
        self._publisher = runner.publisher
        ours = runner.status_tags(heartbeat)
        self._status = {
            RemoteTag(f"{runner.name}.{member}", address, WRITABLE[member], written=True): ours[member]
            for member, address in addresses.items()
            if member in WRITABLE
        }
        self._outputs: dict[RemoteTag, Tag] = {}
        self._in_plc: dict[RemoteTag, Any] = {}  # what this session has written of the status tags
        self._online = False
        self._era = 0  # counts the link's changes, one of which may fall within a pass
        self._published = False  # since the last pass
        self._undelivered = ""  # why the PLC does not have the outputs' present values
        self.is_due = False
        runner.load_listeners.append(self._find_outputs)
        self._find_outputs()

    @property
    def tags(self) -> list[RemoteTag]:
        return [*self._outputs, *self._status]

    def watch(self, wake: Callable[[], None]) -> None:
        def changed() -> None:
            self.is_due = True
            wake()

        def published(ended_run: bool) -> None:
            self._published = self._online
            if not self._online:
                self._miss_outputs()
            changed()

        self._publisher.listeners.append(published)
        for tag in self._status.values():
            tag.watchers[changed] = None

    def set_online(self, online: bool) -> None:
        """Outputs go out only when published while the link is up: the PLC may have restarted, and none comes late."""
        if online != self._online:
            self._online, self._published = online, False
            self._era += 1
            self.forget_plc()
            self._miss_outputs()

    def forget_plc(self) -> None:
        """A new session writes every status tag again."""
        self._in_plc.clear()
        self.is_due = True

    def steps(self) -> Steps:
        """One pass, over the values as they are at its start."""
        publisher, fresh, era = self._publisher, self._published, self._era
        self.is_due = self._published = False
        verdict, values = publisher.verdict, {tag: ours.value for tag, ours in self._status.items()}
        outputs: Writes = []
        if fresh:
            usable = {tag: ours.value for tag, ours in self._outputs.items() if ours.status < BAD}
            outputs = self._convert({} if verdict.code is ErrorCode.OVERDUE else usable)
            failed = next((tag for tag in usable if tag.node is None or (tag.fault and tag not in dict(outputs))), None)
            if failed or not usable:
                self._show_failure(failed.complaint(self._plc) if failed else "")

        quality = {tag: value for tag, value in self._shown(values, verdict).items() if tag.member == "Quality"}
        falling = {
            tag: value for tag, value in quality.items() if value < self._in_plc.get(tag, ErrorCode.NONE.quality)
        }
        warned = yield from self._write_status(falling)

        statuses = yield outputs if warned else []
        self._note(outputs if warned else [], statuses)
        if outputs and era == self._era:
            complaint = next((tag.complaint(self._plc) for tag in usable if tag.fault), "")
            self._show_failure(
                complaint if warned else "the outputs were held back, since Quality could not be written"
            )

        shown = self._shown(values, verdict)
        due = {tag: value for tag, value in shown.items() if fresh or self._in_plc.get(tag) != value}
        told = yield from self._write_status({tag: value for tag, value in due.items() if tag.member not in _LAST})
        # Otherwise the next pass has a newer status to put first.
        if told and era == self._era and shown == self._shown(values, verdict):
            yield from self._write_status({tag: value for tag, value in due.items() if tag.member in _LAST})

    def _shown(self, values: dict[RemoteTag, Any], verdict: Verdict) -> dict[RemoteTag, Any]:
        """The status tags of this pass, with whatever write has failed since it began."""
        code, reason = self._publisher.shown(verdict)
        error = reason.encode("ascii", "replace").decode()[:MAX_ERROR_LENGTH]
        own = {"Quality": code.quality, "ErrorCode": int(code), "Error": error}
        return {tag: own.get(tag.member, value) for tag, value in values.items()}

    def _write_status(self, values: dict[RemoteTag, Any]) -> Generator[Writes, list[int], bool]:
        writes = self._convert(values)
        self._note(writes, (yield writes))
        for tag, value in values.items():
            if tag.fault or tag.node is None:
                self._in_plc.pop(tag, None)
            else:
                self._in_plc[tag] = value
        if values:
            self._show_failure(self._undelivered)
        return all(tag in self._in_plc for tag in values)

    def _convert(self, values: dict[RemoteTag, Any]) -> Writes:
        writes = []
        for tag, value in values.items():
            try:
                if tag.node is not None:
                    writes.append((tag, tag.variant(value)))
            except CastError as error:
                tag.fault = f"cannot take a value that {error}"
        return writes

    def _note(self, writes: Writes, statuses: list[int]) -> None:
        for (tag, _), status in zip(writes, statuses, strict=True):
            tag.fault = f"refused the write with {status_name(status)}" if status >= BAD else ""
            if status in _CHANGED_ON_THE_PLC:
                tag.lose(tag.fault, status)

    def _miss_outputs(self) -> None:
        has_values = any(ours.status < BAD for ours in self._outputs.values())
        self._show_failure(f"the outputs have not reached {self._plc}, whose link was down" if has_values else "")

    def _show_failure(self, undelivered: str) -> None:
        self._undelivered = undelivered
        complaint = next((tag.complaint(self._plc) for tag in self._status if tag.fault), "")
        self._publisher.set_write_failure(self._plc, undelivered or complaint)

    def _find_outputs(self) -> None:
        """A remote model may get its outputs only after the start."""
        self._outputs = self._outputs or {
            RemoteTag(
                f"{self._runner.name}.Outputs.{plan.name}", address, plan.data_type, plan.is_array, written=True
            ): output
            for output, plan in ((output, output.plan) for output in self._publisher.outputs)
            if (address := self._addresses.get(f"Outputs.{plan.name}"))
        }
