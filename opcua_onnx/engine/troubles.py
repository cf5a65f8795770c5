"""Shows on a model's tags what a start has found wrong with its files, and that a swap has put it right."""

from opcua_onnx.core.quality import OK, ErrorCode, Status
from opcua_onnx.core.text import printable
from opcua_onnx.engine.runner import Runner
from opcua_onnx.loading.startup import Trouble

_KEY = "its files"  # no PLC can have this name


def show_trouble(runner: Runner, trouble: Trouble) -> None:
    """In place of any earlier one."""
    runner.warnings.set(_KEY, trouble.warning, trouble.uncertain)
    if trouble.not_loaded:
        runner.info.version.update("", runner.clock.wall())  # a stand-in has given it nodes, and is no version
        runner.model.hold(_KEY, Status(ErrorCode.NOT_LOADED, printable(trouble.not_loaded, 1000)))
    else:
        runner.model.hold(_KEY, OK)
