"""A link's `read` and `write` tables, joined to the models that are there now."""

import asyncio
import functools
from collections.abc import Mapping

from opcua_onnx.config.schema import NodePart
from opcua_onnx.core.listeners import Undo
from opcua_onnx.engine.runner import Runner
from opcua_onnx.ua.links.claims import Claims
from opcua_onnx.ua.links.inbound import Inbound
from opcua_onnx.ua.links.outbound import Outbound
from opcua_onnx.ua.links.remote_tag import RemoteTag

Part = Inbound | Outbound


def _of_model(table: Mapping[str, NodePart], model: str) -> dict[str, NodePart]:
    prefix = f"{model}."
    return {path.removeprefix(prefix): address for path, address in table.items() if path.startswith(prefix)}


class Tables:
    """`read` and `write` are looked at only when a model is attached. To change a model's lines, attach it anew."""

    def __init__(self, plc: str, read: Mapping[str, NodePart], write: Mapping[str, NodePart], claims: Claims) -> None:
        self._plc, self.read, self.write, self._claims = plc, read, write, claims
        self.inbound: list[Inbound] = []
        self.outbound: list[Outbound] = []
        self.joining: list[Part] = []  # until their tags have been looked for
        self.leaving: dict[str, Outbound] = {}  # by model and addresses, until its PLC has been told, however late
        self.join_wanted, self.read_wanted, self.write_wanted = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @property
    def tags(self) -> list[RemoteTag]:
        parts: list[Part] = [*self.inbound, *self.outbound]
        return [tag for part in parts for tag in part.tags]

    def attach(self, runner: Runner, online: bool, outage: str = "") -> Undo:
        """Its parts are `joining` until `admit`. Its collects wait until then, unless there is an `outage`."""
        parts: list[Part] = []
        if addresses := _of_model(self.read, runner.name):
            parts.append(inbound := Inbound(self._plc, runner, addresses, self.read_wanted.set))
            inbound.is_lost = not online
            if outage:
                inbound.lose(outage)
        if addresses := _of_model(self.write, runner.name):
            parts.append(Outbound(self._plc, runner, addresses, self.write_wanted.set))
        self.joining += parts
        return functools.partial(self._dismiss, f"{runner.name} {list(map(str, addresses.values()))}", parts)

    def admit(self, parts: list[Part], online: bool) -> None:
        for part in [part for part in parts if part in self.joining]:
            self.joining.remove(part)
            if isinstance(part, Inbound):
                self.inbound.append(part)
                if part.waiters:
                    self.read_wanted.set()
            else:
                self.outbound.append(part)
                part.start_over(online)

    def _dismiss(self, key: str, parts: list[Part]) -> None:
        for part in parts:
            part.close()
            self._claims.release(part.tags)
            if part in self.joining:
                self.joining.remove(part)
            elif isinstance(part, Inbound):
                self.inbound.remove(part)
            else:
                self.outbound.remove(part)
                self.leaving[key] = part
                self.write_wanted.set()
