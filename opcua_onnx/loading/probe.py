"""Tries a model file in a process of its own, so that one which crashes or hangs the loader cannot harm the server."""

import asyncio
import contextlib
import dataclasses
import faulthandler
import json
import os
import pickle
import signal
import sys
from pathlib import Path

from opcua_onnx.backends.providers import CPU, full_name
from opcua_onnx.config.faults import Fault, FaultKind, Place, Report, UnusableError
from opcua_onnx.loading.planning import COMPILING_TRIAL_SECONDS
from opcua_onnx.loading.stored import Stored

LOAD_SECONDS = 120
COMMAND = [sys.executable, "-P", "-m", __name__]  # -P: nothing is imported from the working directory

# Ctrl-C and a service manager's stop reach this process too. The last is what Windows makes of Ctrl-C.
_STOPPED = (-signal.SIGINT, -signal.SIGTERM, -getattr(signal, "SIGHUP", signal.SIGTERM), 0xC000_013A)


class HarmfulError(UnusableError):
    """Loading this file would end or hang the server."""


async def probe(stored: Stored, report: Report) -> None:
    """Returns if loading and a trial run come to an end. If the report then has a fault, do not load the file."""
    settings = stored.settings
    on_cpu = full_name(settings.providers[0].name) == CPU
    limit = LOAD_SECONDS if on_cpu else COMPILING_TRIAL_SECONDS
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    child = await asyncio.create_subprocess_exec(*COMMAND, stdin=pipe, stdout=pipe, stderr=nowhere, env=environment)
    try:
        request = pickle.dumps((stored, report.file, limit))
        answer, _ = await asyncio.wait_for(child.communicate(request), limit)
    except TimeoutError:
        raise HarmfulError(f"{settings.file} had not loaded after {limit:g} s", "Have the model checked.") from None
    finally:
        if child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()
    if child.returncode in _STOPPED:
        raise UnusableError(f"the trial of {settings.file} was stopped", "Try again.")
    if child.returncode:
        raise HarmfulError(f"{settings.file} crashed the loader (status {child.returncode})", "Have it exported again.")
    if on_cpu:  # an accelerator may have failed it only because the server holds the device
        for file, place, cause, remedy, kind in json.loads(answer or "[]"):
            report.faults.append(Fault(file, place and Place(*place), cause, remedy, FaultKind(kind)))


def _load() -> None:
    with contextlib.suppress(OSError):  # if memory runs out, Linux is to end this process and not the server
        Path("/proc/self/oom_score_adj").write_text("1000")
    stored, config_file, limit = pickle.load(sys.stdin.buffer)
    faulthandler.dump_traceback_later(limit + 1, exit=True)  # in case the server has been killed meanwhile
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # some providers print
        stored.load(report := Report(Path(config_file)))
        json.dump(list(map(dataclasses.astuple, report.faults)), answer)


if __name__ == "__main__":
    _load()
