"""A model's delays and alarms, as its settings have them. None depends on the model file."""

from opcua_onnx.config import schema
from opcua_onnx.config.faults import Report
from opcua_onnx.core.plan import AlarmPlan, DelayPlan
from opcua_onnx.core.text import printable


def alarms_of(model: schema.Model) -> tuple[AlarmPlan, ...]:
    plans = [
        AlarmPlan(output.name, output.alarm.severity, _message(output.alarm))
        for output in model.outputs
        if output.alarm
    ]
    own = [AlarmPlan("", model.alarm.severity, _message(model.alarm), model.alarm.after)] if model.alarm else []
    return (*own, *plans)


def delays_of(model: schema.Model) -> dict[str, DelayPlan]:
    return {
        output.name: DelayPlan(output.on_delay, output.off_delay, output.alarm is not None)
        for output in model.outputs
        if output.on_delay or output.off_delay or output.alarm
    }


def check_alarm_names(model: schema.Model, report: Report) -> None:
    """An alarm has dozens of members, whose NodeIds are its own and a dot."""
    names = {output.name for output in model.outputs if output.alarm}
    for output in (output for output in model.outputs if output.alarm):
        if (other := next((name for name in names if output.name.startswith(f"{name}.")), None)) is not None:
            cause = f"the alarm of `{output.name}` would lie among the members of the alarm of `{other}`"
            report.fault(output.place("alarm"), cause, "Rename one of the two outputs.")


def _message(alarm: schema.Alarm) -> str:
    return printable(alarm.message or "").strip()
