"""The command line, a file to each command."""

import contextlib
import errno
import importlib.util
import io
import sys
from collections.abc import Iterator
from typing import Any

import click

from opcua_onnx import __version__
from opcua_onnx.config.faults import FaultError

_COMMANDS = (
    "serve",
    "demo",
    "check",
    "inspect",
    "init",
    "status",
    "reload",
    "export-nodeset",
    "replay",
    "learn",
    "history",
    "deploy",
    "user",
    "cert",
    "browse",
)

_ROOM = "Make room on that disk, and run the command again."
_REMEDIES = {errno.ENOSPC: _ROOM, errno.EDQUOT: _ROOM, errno.EFBIG: _ROOM, errno.EBUSY: "Try again once it has ended."}


@contextlib.contextmanager
def _reporting_faults(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except FaultError as error:
        click.echo(str(error), err=True)
        ctx.exit(2)
    except OSError as error:
        if error.filename is None and error.errno not in _REMEDIES:
            raise
        remedy = _REMEDIES.get(error.errno or 0, "Check the path, and this user's rights to it.")
        click.echo(f"{error.filename or 'cannot write the output'}: {error.strerror}\n    {remedy}", err=True)
        ctx.exit(2)


class _Commands(click.Group):
    """Imports a command only when it is asked for: `user list` need not wait for ONNX Runtime."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in _COMMANDS if importlib.util.find_spec(f"{__name__}.{name.replace('-', '_')}")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _reporting_faults(ctx):  # --help imports every command, and so meets a broken install
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _reporting_faults(ctx):
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="opcua-onnx")
def main() -> None:
    """Serve ONNX models as OPC UA objects.

    Try `demo` first. For a model of your own, run `init`, `check` and `serve`.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a Windows pipe has no place for every tag name
