"""Tries a model file in a process of its own, so that one which crashes or hangs the loader cannot harm the server."""

import signal
from pathlib import Path

from opcua_onnx.backends.providers import CPU, full_name
from opcua_onnx.config.faults import Fault, Report, UnusableError
from opcua_onnx.loading.planning import COMPILING_TRIAL_SECONDS
from opcua_onnx.loading.stored import Stored
from opcua_onnx.loading.versions.version import Reader
from opcua_onnx.system.child import COMMAND, Child, EndedError
from opcua_onnx.system.off_loop import off_loop

LOAD_SECONDS = 120

# A service manager's stop may reach this process too. The last is what Windows makes of Ctrl-C.
_STOPPED = (-signal.SIGINT, -signal.SIGTERM, -getattr(signal, "SIGHUP", signal.SIGTERM), 0xC000_013A)


class HarmfulError(UnusableError):
    """Loading this file would end or hang the server."""


async def probe(stored: Stored, report: Report) -> None:
    """Returns if loading and a trial run come to an end. If the report then has a fault, do not load the file."""
    settings = stored.settings
    if settings.isolate:
        return  # the server will not load it
    on_cpu = full_name(settings.providers[0].name) == CPU
    limit = LOAD_SECONDS if on_cpu else COMPILING_TRIAL_SECONDS
    child, faults = Child(command=COMMAND), []

    def ask() -> list[Fault]:
        try:
            with child.within(limit):
                return child.call(_load, stored, report.file)
        finally:
            child.close()

    try:
        faults = await off_loop(ask)
    except EndedError as end:
        if child.is_late:
            cause = f"{settings.file} had not loaded after {limit:g} s"
            raise HarmfulError(cause, "Have the model checked.") from None
        if end.status in _STOPPED:
            raise UnusableError(f"the trial of {settings.file} was stopped", "Try again.") from None
        if end.status:
            raise HarmfulError(f"{settings.file} crashed the loader ({end})", "Have it exported again.") from None
    finally:
        child.kill()
    if on_cpu:  # an accelerator may have failed it only because the server holds the device
        report.faults += faults


def _load(stored: Stored, config_file: str) -> list[Fault]:
    stored.load(report := Report(Path(config_file)), Reader(may_hold_up=True))
    return report.faults
