"""Candidate.File: a FileType (Part 20, 4.2) that one engineer at a time may write, and nobody may read."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from asyncua import ua
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.users import Role
from opcua_onnx.engine.deploying.receiving import Receiver, TooLargeError
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.files import bind_file_methods, next_handle
from opcua_onnx.ua.stack.space.handlers import Call, Caller
from opcua_onnx.ua.stack.space.instances import Builder

PIECE = 2**18  # what clients are asked to write at once. More is taken, but holds up the other clients

_WRITE, _APPEND, _MODES = 2, 8, 16


class UploadFile:
    """Every Open begins an empty file, so that no upload ends in the remains of another."""

    def __init__(self, builder: Builder, path: str, receiver: Receiver) -> None:
        self._receiver, self._clock = receiver, builder.space.clock
        self._session: Caller | None = None  # that has it open
        self._handle = self._position = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self.close = receiver.on_drop.subscribe(self._release)
        for name, value in (("Writable", True), ("UserWritable", True), ("OpenCount", 0)):
            builder.variable(f"{path}.{name}").tag.update(value, self._clock.wall())
        builder.variable(f"{path}.Size").tag = receiver.size
        self._open_count = builder.variable(f"{path}.OpenCount").tag
        piece, text = ua.Variant(PIECE, ua.VariantType.UInt32), "How many bytes to write at once."
        builder.add_property(builder.find(path), "MaxByteStringLength", text, ObjectIds.UInt32, piece)
        handlers = self._open, self._close, self._read, self._write, self._get_position, self._set_position
        bind_file_methods(builder, path, handlers, Role.ENGINEER, audited=("Open", "Close"))

    def _require_handle(self, call: Call) -> None:
        if call.session is not self._session or call.arguments[0] != self._handle:
            raise ServiceError(StatusCodes.BadInvalidArgument, "this session has not opened the file with that handle")

    def _open(self, call: Call) -> None:
        mode = call.arguments[0]
        if mode >= _MODES or not mode & _WRITE or mode & _APPEND:
            status = {1: StatusCodes.BadNotReadable}.get(mode, StatusCodes.BadInvalidArgument)
            call.refuse(status, "the file can only be written from its start: use mode 6")
            return
        if self._session:
            call.refuse(StatusCodes.BadNotWritable, f"{self._session} has the file open")
            return
        try:
            self._receiver.begin()
        except OSError as error:
            call.refuse(StatusCodes.BadResourceUnavailable, f"{error.filename}: {error.strerror}")
            return
        self._session, self._handle, self._position = call.session, next_handle(), 0
        call.session.on_close[self._abandon] = None
        self._open_count.update(1, self._clock.wall())
        call.answer(0, [self._handle])

    def _abandon(self) -> None:
        self._receiver.drop("its session has ended without a Close")

    def _release(self) -> None:
        if self._session:
            del self._session.on_close[self._abandon]
            self._session = None
            self._open_count.update(0, self._clock.wall())

    def _close(self, call: Call) -> None:
        async def answer() -> None:
            if await self._receiver.complete():
                call.answer()
            else:
                call.refuse(StatusCodes.BadInvalidState, "the upload has been deleted")

        self._require_handle(call)
        self._release()
        self._start(answer())

    def _read(self, call: Call) -> None:
        self._require_handle(call)
        call.refuse(StatusCodes.BadNotReadable, "the file can only be written")

    def _write(self, call: Call) -> None:
        async def answer(writing: Coroutine[Any, Any, None]) -> None:
            try:
                await writing
            except OSError as error:
                call.refuse(StatusCodes.BadResourceUnavailable, f"the server cannot store the upload: {error}")
            else:
                call.answer()

        self._require_handle(call)
        data = call.arguments[1] or b""
        try:
            self._start(answer(self._receiver.write(self._position, data)))
            self._position += len(data)
        except TooLargeError as error:
            self._receiver.drop(str(error))
            call.refuse(StatusCodes.BadOutOfRange, str(error))

    def _get_position(self, call: Call) -> None:
        self._require_handle(call)
        call.answer(0, [self._position])

    def _set_position(self, call: Call) -> None:
        self._require_handle(call)
        self._position = min(call.arguments[1], self._receiver.size.value)
        call.answer()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
