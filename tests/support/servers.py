"""Real servers on free loopback ports: in the test's own event loop, or as the real command."""

import asyncio
import contextlib
import socket
import subprocess
import sys

import yaml

from opcua_onnx.app import serving
from opcua_onnx.config.loader import load_config
from tests.support.clients import Visitor, visit
from tests.support.waiting import until

COMMAND = [sys.executable, "-m", "opcua_onnx"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def write_config(folder, models, server=None, **sections):
    """Gives the file and its endpoint."""
    server = {"endpoint": f"opc.tcp://127.0.0.1:{free_port()}", **(server or {})}
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump({"server": server, "models": models, **sections}, sort_keys=False), "utf-8")
    return path, server["endpoint"]


@contextlib.asynccontextmanager
async def serve_in_process(folder, models, server=None, plcs=None, **options):
    """A Visitor that also has `app`, `url` and `config_path`. On a secured server it has no client."""
    path, url = write_config(folder, models, server, **({"plcs": plcs} if plcs else {}))
    async with serving(load_config(path), **options) as app, contextlib.AsyncExitStack() as stack:
        served = Visitor(None) if app.config.server.security else await stack.enter_async_context(visit(url))
        served.app, served.url, served.config_path = app, url, path
        yield served


def run_command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


@contextlib.asynccontextmanager
async def running(command, log, ready, **options):
    """A process whose output goes to `log`, from when that holds the text `ready`."""
    with log.open("w") as output:
        process = await asyncio.create_subprocess_exec(*map(str, command), stdout=output, stderr=output, **options)
    try:
        await until(lambda: ready in log.read_text() or process.returncode is not None, timeout=90)
        assert process.returncode is None, log.read_text()
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def serve_as_command(path, *flags, **options):
    """Its log is server.log, beside the configuration."""
    return running([*COMMAND, "serve", "-c", path, *flags], path.with_name("server.log"), "serving", **options)
