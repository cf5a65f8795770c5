"""The methods of FileType (Part 20, 4.2), and files that clients can download."""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.users import Role
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.space.handlers import Call, Caller
from opcua_onnx.ua.stack.space.instances import Builder, path_of
from opcua_onnx.ua.stack.space.nodes import HAS_COMPONENT, Argument, Node

MAX_READ = 2**20  # a longer answer holds up the other clients

_READ_MODE = 1
_HANDLE = Argument("FileHandle", binary.UINT32, "")
_POSITION = Argument("Position", binary.UINT64, "")
_DATA = Argument("Data", binary.BYTE_STRING, "")
_METHODS = {
    "Open": ((Argument("Mode", binary.BYTE, ""),), (_HANDLE,)),
    "Close": ((_HANDLE,), ()),
    "Read": ((_HANDLE, Argument("Length", binary.INT32, "")), (_DATA,)),
    "Write": ((_HANDLE, _DATA), ()),
    "GetPosition": ((_HANDLE,), (_POSITION,)),
    "SetPosition": ((_HANDLE, _POSITION), ()),
}
_handles = itertools.count()


def next_handle() -> int:
    return next(_handles) % 0xFFFF_FFFF + 1


def bind_file_methods(
    builder: Builder, path: str, handlers: Sequence[Callable[[Call], None]], role: Role, audited: Sequence[str]
) -> None:
    """The handlers are those of Open, Close, Read, Write, GetPosition and SetPosition."""
    for (name, arguments), handler in zip(_METHODS.items(), handlers, strict=True):
        method = builder.method(f"{path}.{name}")
        method.inputs, method.outputs = arguments
        method.handler, method.role, method.audited = handler, role, name in audited


@dataclass(slots=True, eq=False)
class _OpenFile:
    """A file handle. It holds no descriptor, so clients can neither use those up nor keep a file from deletion."""

    session: Caller
    release: Callable[[], None]
    position: int = 0


class FileObject:
    """A file on disk, shown as an object whose methods let clients of a role download it."""

    def __init__(self, builder: Builder, parent: Node, file: Path, size: int, description: str, role: Role) -> None:
        self._file, self._size, self._clock = file, size, builder.space.clock
        self._open: dict[int, _OpenFile] = {}
        self._reading: set[asyncio.Task[None]] = set()
        path = f"{path_of(parent.id)}.{file.name}"
        self.node = builder.add_object(
            parent, HAS_COMPONENT, path, file.name, description, builder.space.standard(ObjectIds.FileType)
        )
        for name, value in (("Size", size), ("Writable", False), ("UserWritable", False), ("OpenCount", 0)):
            builder.variable(f"{path}.{name}").tag.update(value, self._clock.wall())
        self._size_tag = builder.variable(f"{path}.Size").tag
        self._open_count = builder.variable(f"{path}.OpenCount").tag
        handlers = self._open_file, self._close, self._read, self._write, self._get_position, self._set_position
        bind_file_methods(builder, path, handlers, role, audited=("Open",))

    def close_all(self) -> None:
        for opening in list(self._open.values()):
            opening.release()

    def _opening(self, call: Call) -> _OpenFile:
        opening = self._open.get(call.arguments[0])
        if opening is None or opening.session is not call.session:
            raise ServiceError(StatusCodes.BadInvalidArgument, "this session has not opened the file with that handle")
        return opening

    def _open_file(self, call: Call) -> None:
        session, handle = call.session, next_handle()
        if call.arguments[0] != _READ_MODE:
            status = StatusCodes.BadNotWritable if 1 < call.arguments[0] < 16 else StatusCodes.BadInvalidArgument
            raise ServiceError(status, "the file can only be read: use mode 1")
        if len(session.on_close) >= session.limits.open_files:
            raise ServiceError(
                StatusCodes.BadResourceUnavailable, f"the session has {len(session.on_close)} files open"
            )

        try:  # it may have been edited or put back since it appeared, and a download must not be cut short
            self._size = self._file.stat().st_size
        except OSError as error:
            raise ServiceError(StatusCodes.BadNotReadable, error.strerror or "") from None
        self._size_tag.update(self._size, self._clock.wall())

        def release() -> None:
            del self._open[handle], session.on_close[release]
            self._open_count.update(len(self._open), self._clock.wall())

        self._open[handle], session.on_close[release] = _OpenFile(session, release), None
        self._open_count.update(len(self._open), self._clock.wall())
        call.answer(0, [handle])

    def _close(self, call: Call) -> None:
        self._opening(call).release()
        call.answer()

    def _write(self, call: Call) -> None:
        raise ServiceError(StatusCodes.BadNotWritable, "the file can only be read")

    def _get_position(self, call: Call) -> None:
        call.answer(0, [self._opening(call).position])

    def _set_position(self, call: Call) -> None:
        self._opening(call).position = min(call.arguments[1], self._size)
        call.answer()

    def _read(self, call: Call) -> None:
        opening, wanted = self._opening(call), call.arguments[1]
        if wanted <= 0:
            raise ServiceError(StatusCodes.BadInvalidArgument, "the length must be positive")
        start, room = opening.position, max(call.room - 64, 1)
        # asyncua's client makes one Read, and takes what it gets for the whole file.
        length = min(wanted, self._size - start, room if self._size <= room else min(room, MAX_READ))
        opening.position += length

        def from_disk() -> bytes:
            with self._file.open("rb") as file:
                file.seek(start)
                return file.read(length)

        async def answer() -> None:
            try:
                call.answer(0, [await asyncio.to_thread(from_disk)])
            except (OSError, RuntimeError):  # the latter if no thread can be started
                opening.position = start
                call.answer(StatusCodes.BadNotReadable)

        self._reading.add(task := asyncio.create_task(answer()))
        task.add_done_callback(self._reading.discard)
