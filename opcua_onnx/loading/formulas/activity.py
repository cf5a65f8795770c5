"""Compiles a model's `active`."""

from opcua_onnx.config.faults import Report
from opcua_onnx.config.schema.timing import Active
from opcua_onnx.core.collect.feeding import SLOW_NANOSECONDS
from opcua_onnx.core.formulas.scope import Kind
from opcua_onnx.core.plan import ActivePlan
from opcua_onnx.loading.formulas.names import ModelNames, compile_setting


def plan_active(active: Active, names: ModelNames, report: Report) -> ActivePlan | None:
    """None if a fault was reported."""
    place = active.place("when")
    if (when := compile_setting(names.for_outputs(), active.when, place, "`when`", report)) is None:
        return None
    if when.form.shape or when.form.kind is Kind.TEXT:
        report.fault(place, f"`when` gives {when.form}, not true or false", 'Write a condition, such as Recipe == "A".')
    elif when.cost > SLOW_NANOSECONDS:
        report.fault(place, "`when` takes too long to be computed at each collect", "Make it simpler.")
    else:
        return ActivePlan(when, active.after, active.keep)
    return None
