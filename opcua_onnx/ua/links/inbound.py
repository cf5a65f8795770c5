"""The variables of one model that follow one PLC."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opcua_onnx.config.schema import NodePart
from opcua_onnx.config.wiring import readable
from opcua_onnx.core.collect.sources import Source
from opcua_onnx.core.quality import BAD_NO_COMMUNICATION, OK, UNCERTAIN, ErrorCode, Status
from opcua_onnx.core.tensors.casts import CastError, cast
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.engine.chain import take_value
from opcua_onnx.engine.runner import Runner
from opcua_onnx.system.grouping import outside_group
from opcua_onnx.ua.client.operations import Readings
from opcua_onnx.ua.links.remote_tag import RemoteTag
from opcua_onnx.ua.type_model import DATA_TYPES

MAX_WAITING_COLLECTS = 1000


class Inbound:
    """The source of those variables, until it is closed."""

    def __init__(self, plc: str, runner: Runner, addresses: dict[str, NodePart], want_read: Callable[[], None]) -> None:
        """`addresses` has the PLC's node for each path below the model."""
        self._plc, self.runner, self._addresses = plc, runner, addresses
        self.commands = [
            RemoteTag(f"{runner.name}.{member}", addresses[member], kind)
            for member, kind in readable(runner.settings).items()
            if member in addresses
        ]
        self.has_inputs = len(addresses) > len(self.commands)
        self.inputs: list[RemoteTag] = []
        self.waiters: list[Callable[[Status], None]] = []  # collects that wait for the next Read
        self.read_at = -math.inf
        self._followed: set[RemoteTag] = set()  # the commands whose value has been known without a break
        self._asked = self._changed = False  # whether the next Read is for a Request, or for an `onChange`
        self._on_change = runner.model.policy.on_change
        self.is_lost, self._want_read = True, want_read  # lost: its values are not the PLC's present ones
        self._undo = contextlib.ExitStack()
        source = Source(plc, self._fetch if self.has_inputs else None)
        self._undo.callback(runner.control.sources.attach(source, addresses))
        self._undo.callback(runner.on_load.subscribe(self._find_inputs))
        self._find_inputs()

    def close(self) -> None:
        self._undo.close()
        self.release(len(self.waiters))

    @property
    def tags(self) -> list[RemoteTag]:
        return self.inputs + self.commands

    def take_data(self, asked: list[RemoteTag], readings: Readings) -> None:
        clock, points = self.runner.clock, self.runner.model.inputs.datapoints
        now, arrived = clock.wall(), clock.monotonic()
        for tag in asked:
            if (target := self._targets.get(tag)) is None:
                continue  # a command
            name, exact = target
            (variant, status_code, stamp) = tag.reading(readings) or (None, 0, None)
            if variant and variant[2] is None and (convert := exact.get(variant[0])):
                points[name].write(convert(variant[1]), status_code, stamp or now, now, arrived)
            elif variant and (values := tag.values(variant)) is not None:
                take_value(points[name], values, status_code, stamp or now, clock, self._plc)
            else:
                why = f"is linked to {tag.address} on {self._plc}, which {tag.fault}"
                points[name].write(None, tag.fault_status, stamp or now, now, arrived, why)

    def take_commands(self, readings: Readings, served: int) -> None:
        """Call this once all the data is in place. The Read began after the first `served` collects were asked for."""
        if not self.watched and served <= 1:
            self.release(served)
            return
        with outside_group():  # each run must have ended before the model's next collect or command
            self._take_in_turn(readings, served)

    def _take_in_turn(self, readings: Readings, served: int) -> None:
        runner = self.runner
        if not self.watched:
            self.release(served)
            return
        values = {tag: _command_value(tag, readings) for tag in self.commands}
        for tag, value in values.items():
            if self._asked and tag.member == "Commands.Request" and value != runner.model.handshake.request.value:
                # These inputs are a later request's, so the earlier one gets no Ack.
                runner.control.command("Request", 0)
        if self._changed:
            self._take_change()  # the collect that was asked for has the newest value, and so no second one is due
        self.release(served)
        waiting = len(self.waiters)
        runner.control.collect_if_changed()
        self._changed, self._asked = len(self.waiters) > waiting, False
        found: dict[str, Any] = {}
        for tag, value in values.items():
            name, waiting = tag.member.removeprefix("Commands."), len(self.waiters)
            if value is None:
                self._unfollow(tag)
            elif command := runner.control.sources.commands.get(tag.member):
                (command.write if tag in self._followed else command.find)(value)
                self._followed.add(tag)
            elif tag in self._followed:
                runner.control.command(name, value)
                self._asked |= name == "Request" and len(self.waiters) > waiting
            else:
                self._followed.add(tag)
                found[name] = value
        if found:
            runner.control.resume_commands(
                found, Status(ErrorCode.INTERRUPTED, f"the request was pending when {self._plc} connected")
            )

    def release(self, count: int) -> None:
        """Let the oldest collects go ahead."""
        waiters, self.waiters = self.waiters[:count], self.waiters[count:]
        for then in waiters:
            then(OK)

    def regain(self) -> None:
        """The first Read since `lose` has brought every input."""
        self.is_lost = False
        self.runner.model.set_outage(self._plc, "")

    def lose(self, reason: str, since: float = math.inf) -> None:
        """The link is down: nothing that came over it may be used, or acknowledged. The PLC may have stood `since`."""
        runner, now = self.runner, self.runner.clock.wall()
        self.is_lost = True
        for tag in self.commands:
            self._unfollow(tag)
        self._asked = self._changed = False
        self.read_at = -math.inf
        for tag in self.inputs:
            point = runner.model.inputs.datapoints[tag.member.removeprefix("Inputs.")]
            if point.status_code != BAD_NO_COMMUNICATION:
                point.write(None, BAD_NO_COMMUNICATION, now, now, math.inf, f"was cut off from {self._plc}")
        self._take_change()  # so that the value's return is a change
        if self.has_inputs:
            runner.model.set_outage(self._plc, reason, since=since)

    def _fetch(self, then: Callable[[Status], None]) -> None:
        """Call back after a Read that begins later than now."""
        if self.is_lost:
            then(OK)  # the inputs are bad, and say why
        elif len(self.waiters) >= MAX_WAITING_COLLECTS:
            then(Status(ErrorCode.BAD_INPUT, f"collects come faster than {self._plc} answers"))
        else:
            self.waiters.append(then)
            self._want_read()

    def _unfollow(self, tag: RemoteTag) -> None:
        """A command that cannot be seen counts as idle, since the PLC may have taken its request back."""
        if tag not in self._followed:
            return
        self._followed.remove(tag)
        control = self.runner.control
        if command := control.sources.commands.get(tag.member):
            command.lose()
        else:
            control.command(tag.member.removeprefix("Commands."), False if tag.data_type is DataType.BOOL else 0)

    def _take_change(self) -> None:
        if self._on_change and self._watched_inputs:
            self.runner.model.inputs.datapoints[self._on_change].take_change()

    def _find_inputs(self) -> None:
        """A remote model may get its datapoints only after the start."""
        self.inputs = self.inputs or [
            RemoteTag(f"{self.runner.name}.Inputs.{name}", address, point.plan.data_type, point.plan.length is not None)
            for name, point in self.runner.model.inputs.datapoints.items()
            if (address := self._addresses.get(f"Inputs.{name}"))
        ]
        points = self.runner.model.inputs.datapoints
        ages = (points[tag.member.removeprefix("Inputs.")].plan.max_age for tag in self.inputs)
        self.longest_gap = min(filter(None, ages), default=math.inf) / 2  # between two Reads of the inputs
        self._targets = {  # each input's datapoint, and the casts to it that need no numpy
            tag: (tag.member.removeprefix("Inputs."), {} if tag.is_array else _exact_casts(tag.data_type))
            for tag in self.inputs
        }
        self._watched_inputs = [tag for tag in self.inputs if self._on_change == tag.member.removeprefix("Inputs.")]
        self.watched = self._watched_inputs + self.commands  # their change starts something, so every poll reads them


@functools.cache
def _exact_casts(data_type: DataType) -> dict[int, Callable[[Any], Any]]:
    """The PLC's types of which this one holds every value. They are the usual case, and need no numpy."""
    held = data_type.tag_type
    if held is DataType.STRING:
        return {}
    return {
        kind: float if held.is_float else int if held.is_integer else bool
        for kind, theirs in DATA_TYPES.items()
        if theirs is held
        or (not theirs.is_float and theirs.dtype.itemsize < 8 and np.can_cast(theirs.dtype, held.dtype))
    }


def _command_value(tag: RemoteTag, readings: Readings) -> Any:
    """None, with the tag's fault set, if there is nothing usable."""
    assert tag.data_type
    if (reading := tag.reading(readings)) is None:
        return None
    if tag.data_type.is_float and reading[1] >= UNCERTAIN:  # a lab sample would pass its doubt on to Good results
        tag.fault = "is Uncertain"
        return None
    kind, value, dimensions = reading[0]
    if dimensions is None and (convert := _exact_casts(tag.data_type).get(kind)):
        return convert(value)
    try:
        values = tag.values(reading[0])
        return None if values is None else cast(values, tag.data_type).item()
    except CastError as error:
        tag.fault = str(error)
        return None
