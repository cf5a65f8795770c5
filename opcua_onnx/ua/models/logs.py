"""A model's Logs folder, kept in step with its folder on disk."""

import contextlib
from pathlib import Path

from opcua_onnx.access.users import Role
from opcua_onnx.engine.runner import Runner
from opcua_onnx.ua.stack.files import FileObject
from opcua_onnx.ua.stack.space.instances import Builder

MAX_SHOWN = 500  # the newest; older ones stay on disk


class LogNodes:
    """The finished logs of one model, as files that a client can read."""

    def __init__(self, runner: Runner, builder: Builder) -> None:
        self._runner, self._builder = runner, builder
        self._shown: dict[str, FileObject] = {}
        self._changed: int | None = None

    def close(self) -> None:
        for file in self._shown.values():
            file.close_all()

    def update_if_changed(self) -> None:
        """For files that someone has moved away."""
        try:
            changed = self._runner.logs.path.stat().st_mtime_ns
        except OSError:
            changed = None
        if changed != self._changed:
            self._changed = changed
            self.update()

    def update(self) -> None:
        names = self._runner.logs.finished()[-MAX_SHOWN:]
        for name in self._shown.keys() - names:
            gone = self._shown.pop(name)
            gone.close_all()
            self._builder.space.remove(gone.node)
        for name in names:
            if name not in self._shown:
                with contextlib.suppress(OSError):  # it has gone meanwhile
                    self._add(self._runner.logs.path / name)

    def _add(self, file: Path) -> None:
        name, builder = self._runner.name, self._builder
        folder, description = builder.find(f"{name}.Logs"), f"A finished log of {name}, as CSV."
        self._shown[file.name] = FileObject(builder, folder, file, file.stat().st_size, description, Role.ENGINEER)
