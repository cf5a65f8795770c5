"""Starts the servers under test, and reads what they use from /proc, which needs Linux."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def started(command: list, folder: Path) -> Iterator[subprocess.Popen]:
    with (
        (folder / "servers.log").open("a") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def our_server(folder: Path, models: dict, **server: object) -> Iterator[tuple[int, subprocess.Popen]]:
    """The real command, and its port."""
    port = free_port()
    path = folder / f"{port}.yaml"
    path.write_text(json.dumps({"server": {"endpoint": f"opc.tcp://127.0.0.1:{port}", **server}, "models": models}))
    with started([sys.executable, "-m", "opcua_onnx", "serve", "-c", path], folder) as process:
        yield port, process


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def stolen_seconds() -> float:
    """For how long a hypervisor has kept this machine's cores from it."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def cpu_percent(pid: int, seconds: float) -> float:
    before, start = cpu_seconds(pid), time.monotonic()
    time.sleep(seconds)
    return 100 * (cpu_seconds(pid) - before) / (time.monotonic() - start)


def megabytes(pid: int) -> float:
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
