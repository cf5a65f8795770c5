"""What is recorded of every model: its quality, scalar outputs, chosen datapoints, faults and swaps."""

import contextlib
import functools

from opcua_onnx.config.rules import datapoints
from opcua_onnx.core.listeners import Undo
from opcua_onnx.core.quality import OK, ErrorCode
from opcua_onnx.core.run import Event, ModelChanged
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.engine.history.journal import Journal
from opcua_onnx.engine.history.recorder import Recorder
from opcua_onnx.engine.runner import Runner


def attach_history(recorder: Recorder, runner: Runner) -> Undo:
    history, publisher = runner.history, runner.publisher

    def names() -> list[str]:
        return [*runner.model.inputs.datapoints, *(output.plan.name for output in publisher.outputs)]

    journal = Journal(runner.clock, functools.partial(recorder.add_entry, runner.name), names)

    def record_signals() -> None:
        for output in publisher.outputs:
            if not output.plan.is_array:
                history.record(f"Outputs.{output.plan.name}", output, output.plan.data_type.tag_type)
        chosen = {name for name, point in datapoints(runner.settings).items() if point.history}
        for name, point in runner.model.inputs.datapoints.items():
            if name in chosen:
                history.record(f"Inputs.{name}", point, point.plan.data_type.tag_type)

    def follow_status() -> None:
        status = publisher.shown(publisher.status)  # the tags change one by one, and this is whole
        journal.show(OK if status.code is ErrorCode.INACTIVE else status)

    def note_swap(event: Event) -> None:
        if isinstance(event, ModelChanged):
            journal.note("swap", f"version {event.old_version[:12]} was replaced by {event.new_version[:12]}")

    warn = functools.partial(runner.warnings.set, "history")
    undo = contextlib.ExitStack()
    undo.callback(history.connect(recorder, journal))
    undo.callback(journal.show, OK)
    undo.callback(runner.on_load.subscribe(record_signals))
    undo.callback(publisher.error_code.watch(follow_status))
    undo.callback(publisher.error.watch(follow_status))
    undo.callback(publisher.on_event.subscribe(note_swap))
    undo.callback(recorder.on_warning.subscribe(warn))
    history.record("Quality", publisher.quality, DataType.UINT16, each_change=True)
    history.record("ErrorCode", publisher.error_code, DataType.UINT16, each_change=True)
    record_signals()
    follow_status()
    warn(recorder.warning)
    return undo.close
