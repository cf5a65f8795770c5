"""Makes a QuickPlc keep accounts of what its clients ask and hold, and lets it refuse or be slow as PLCs are."""

import asyncio
from typing import NamedTuple

from asyncua import ua
from asyncua.ua.object_ids import ObjectIdNames

from opcua_onnx.ua.stack.encoding.binary import Reader, node_id, to_asyncua
from opcua_onnx.ua.stack.services.attributes import read_value_id
from opcua_onnx.ua.stack.services.request import Request


class Asked(NamedTuple):
    service: str
    count: int  # of operations, in a Read, Write, RegisterNodes or UnregisterNodes
    nodes: list  # the identifiers whose Value a Read asks for
    request: Request  # its reader stands at the first operation


class Accounts:
    """`rule` is given each Asked. It gives the name of a ServiceFault, True if it has answered, or None to go on."""

    def __init__(self, plc, monkeypatch):
        self.asked, self.channels, self.most_sessions = [], set(), 0
        self.rule, self.seconds_for_each = lambda asked: None, 0
        self._server, self._serve, self._free_at = plc.server, plc.server.dispatch, 0
        monkeypatch.setattr(plc.server, "dispatch", self._dispatch)

    def of(self, service):
        return [each for each in self.asked if each.service == service]

    def _dispatch(self, channel, number, body):
        request = Request(self._server, channel, number, reader := Reader(body, self._server.limits))
        request.read_header()
        service = ObjectIdNames[to_asyncua(request.service).Identifier].partition("Request")[0]
        request.response_type = node_id(getattr(ua.ObjectIds, f"{service}Response_Encoding_DefaultBinary"))
        reader.position += 12 * (service == "Read")
        count = reader.count() if service in ("Read", "Write", "RegisterNodes", "UnregisterNodes") else 0
        start, operations = reader.position, [read_value_id(reader) for _ in range(count * (service == "Read"))]
        reader.position = start
        nodes = [to_asyncua(node).Identifier for node, attribute, *_ in operations if attribute == 13]
        self.asked.append(asked := Asked(service, count, nodes, request))
        self.channels |= {channel} if service != "GetEndpoints" else set()
        if isinstance(verdict := self.rule(asked), str):
            request.fault(getattr(ua.StatusCodes, verdict))
        elif not verdict and self.seconds_for_each and nodes:
            loop = asyncio.get_running_loop()
            self._free_at = max(self._free_at, loop.time()) + self.seconds_for_each * len(nodes)
            loop.call_at(self._free_at, self._serve, channel, number, body)
        elif not verdict:
            self._serve(channel, number, body)
        self.most_sessions = max(self.most_sessions, len(self._server.sessions))
