"""Tries a model file in a process of its own, so that one which crashes or hangs the loader cannot harm the server."""

import asyncio
import contextlib
import os
import pickle
import sys
from pathlib import Path

from opcua_onnx.config import schema
from opcua_onnx.config.faults import Report, UnusableError
from opcua_onnx.engine.loading import load_file
from opcua_onnx.engine.planning import COMPILING_TRIAL_SECONDS
from opcua_onnx.engine.providers import CPU, full_name

LOAD_SECONDS = 120
COMMAND = [sys.executable, "-P", "-m", __name__]  # -P: nothing is imported from the working directory


async def probe(path: Path, settings: schema.Model, max_bytes: int) -> None:
    """Returns if loading and a trial run come to an end, well or not. The real load then says what is wrong."""
    limit = LOAD_SECONDS if full_name(settings.providers[0].name) == CPU else COMPILING_TRIAL_SECONDS
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    child = await asyncio.create_subprocess_exec(*COMMAND, stdin=pipe, stdout=nowhere, stderr=nowhere, env=environment)
    try:
        await asyncio.wait_for(child.communicate(pickle.dumps((path, settings, max_bytes))), limit)
    except TimeoutError:
        raise UnusableError(f"{settings.file} had not loaded after {limit:g} s", "Have the model checked.") from None
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if child.returncode:
        raise UnusableError(
            f"{settings.file} crashed the loader (status {child.returncode})", "Have it exported again."
        )


def _load() -> None:
    with contextlib.suppress(OSError):  # if memory runs out, Linux is to end this process and not the server
        Path("/proc/self/oom_score_adj").write_text("1000")
    path, settings, max_bytes = pickle.load(sys.stdin.buffer)
    load_file(path, settings, max_bytes, Report(path))


if __name__ == "__main__":
    _load()
