"""Uploads a model to a running opcua-onnx server and stages it, with the services that any client has."""

import asyncio
from collections.abc import Callable
from typing import Any, BinaryIO

from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.config.wiring import NodeAddress
from opcua_onnx.ua.client.connection import Connection
from opcua_onnx.ua.client.peer import PeerError
from opcua_onnx.ua.stack.audit import status_name
from opcua_onnx.ua.type_model import MODELS_URI

CALL_SECONDS = 3 * 3600  # a provider may compile for half an hour, in each of several trials
KEEP_ALIVE_SECONDS = 5

_WRITE_AND_ERASE = 6


class RefusalError(Exception):
    """The server will not do it, and this is why."""


class RemoteCandidate:
    """The Candidate object of one model on another server. Its methods raise RefusalError or PeerError."""

    def __init__(self, connection: Connection, model: str) -> None:
        if MODELS_URI not in connection.namespaces:
            raise PeerError("is not an opcua-onnx server")
        self._connection, self._model = connection, model

    async def versions(self) -> tuple[str, str]:
        """The live version, and the candidate's if one is staged."""
        live, staged = await self._connection.read([self._node("Info.Version"), self._node("Candidate.Version")])
        if not live.StatusCode.is_good():
            models = await self._connection.children(self._node(None), ua.ObjectIds.Organizes)
            names = ", ".join(each.BrowseName.Name for each in models[:20])
            raise RefusalError(f"the server has no model {self._model}. It has {names}.")
        if not staged.StatusCode.is_good():
            raise RefusalError(f"{self._model} takes no uploads. Give it `deploy: true` in the server's configuration.")
        return live.Value.Value, staged.Value.Value

    async def upload(self, file: BinaryIO, advance: Callable[[int], None]) -> None:
        """If this is cut short, the server deletes what it has got when the session ends."""
        (piece,) = await self._connection.read([self._node("Candidate.File.MaxByteStringLength")])
        (handle,) = await self.call("File.Open", ua.Variant(_WRITE_AND_ERASE, ua.VariantType.Byte))
        while data := file.read(piece.Value.Value):
            await self.call("File.Write", handle, ua.Variant(data, ua.VariantType.ByteString))
            await self._connection.keep_channel()
            advance(len(data))
        await self.call("File.Close", handle)

    async def call(self, method: str, *arguments: Any) -> list[Any]:
        """Gives the output Variants. Reads keep the session alive meanwhile, and notice a server that is gone."""
        owner, node = self._node(f"Candidate.{method}".rpartition(".")[0]), self._node(f"Candidate.{method}")
        calling = asyncio.create_task(self._connection.call(owner, node, CALL_SECONDS, *arguments))
        try:
            while not (await asyncio.wait([calling], timeout=KEEP_ALIVE_SECONDS))[0]:
                await asyncio.wait_for(self._connection.check_namespaces(), 60)
                await self._connection.keep_channel()
        except TimeoutError:
            raise PeerError("has stopped answering") from None
        finally:
            calling.cancel()
        result, reason = calling.result()
        if (status := result.StatusCode.value) == StatusCodes.BadUserAccessDenied:
            raise RefusalError("deploying takes an engineer. Log in as one with --user.")
        if status:
            raise RefusalError(f"{method} has answered {status_name(status)}" + (f": {reason}" if reason else "."))
        return list(result.OutputArguments or [])

    def _node(self, path: str | None) -> Any:
        return self._connection.node_id(NodeAddress(MODELS_URI, f"{self._model}.{path}" if path else "Models"))
