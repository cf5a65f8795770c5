"""One model as the page gets it: in a line, in full, and as the paths of its nodes."""

import base64
import math

from opcua_onnx.core.advice import ADVICE, STATUS_ADVICE, STATUS_WORDS, grade
from opcua_onnx.core.alarms.alarm import Alarm
from opcua_onnx.core.collect.datapoint import BadSample, Datapoint
from opcua_onnx.core.outputs import Output
from opcua_onnx.core.plan import InputKind, SignalPlan
from opcua_onnx.core.quality import BAD, ErrorCode
from opcua_onnx.core.tensors.operand import Array, DataType
from opcua_onnx.engine.runner import Runner
from opcua_onnx.web.activity import ModelActivity, code_grade
from opcua_onnx.web.groups import GROUPS, Row
from opcua_onnx.web.series import NOVELTY, limit_of, live_series
from opcua_onnx.web.values import MAX_SIGNALS, Json, cut, rounded, signal, tag_grade

_STATUS_TAGS = ("Quality", "ErrorCode", "Error", "Warning", "RunCount")


def summary(model: ModelActivity, now: float) -> Json:
    runner = model.runner
    status = runner.publisher.shown(runner.publisher.status)
    line: Json = {
        "name": runner.name,
        "grade": code_grade(status.code),
        "error": status.code.label,
        "reason": cut(status.reason),
        "warning": cut(runner.warnings.tag.value),
        "for": round(now - model.changed),
        "alarms": [_alarm(alarm) for alarm in runner.alarms if alarm.is_retained],
        "enabledAlarms": sum(alarm.is_enabled for alarm in runner.alarms),
        "disabledAlarms": [alarm.name for alarm in runner.alarms if not alarm.is_enabled],
    }
    if not status.code:
        return line
    advice, plainly = ADVICE[status.code], ""
    point = runner.model.inputs.datapoints.get(status.datapoint) if isinstance(status, BadSample) else None
    if point and point.status == status:  # and not merely an earlier sample of it
        advice = STATUS_ADVICE.get(point.status_code >> 16, advice)
        if words := STATUS_WORDS.get(point.status_code >> 16):
            plainly = cut(f"{point.plan.name} has no value: {words}")
    spell = model.spells[-1]
    return line | {
        "code": int(status.code),
        **advice._asdict(),
        "plainly": plainly,  # the reason without addresses and StatusCodes
        "lingers": _lingers(model),
        "flapping": {"for": round(now - spell.began), "times": spell.times} if spell.times > 1 else None,
    }


def _alarm(alarm: Alarm) -> Json:
    return {
        "name": alarm.name,
        "message": cut(alarm.plan.message or alarm.state.cause),
        "severity": alarm.severity,
        "active": alarm.is_active,
        "unacknowledged": alarm.is_unacknowledged,
        "time": alarm.state.active_changed_at // 10**6,
    }


def _lingers(model: ModelActivity) -> str:
    """Why the reason names an input whose present value does not show that fault."""
    runner = model.runner
    status, inputs = runner.publisher.shown(runner.publisher.status), runner.model.inputs
    if status.code not in (ErrorCode.BAD_INPUT, ErrorCode.UNCERTAIN_INPUT):
        return ""
    alike = [point.status for point in inputs.datapoints.values() if point.status.code is status.code]
    if status in alike:
        return ""
    left = max((window.collects_until_free_of(status.code) for window in inputs.windows), default=0)
    if left and not alike:
        period, kind = runner.model.policy.collect_every, "uncertain" if status.code.quality else "bad"
        seconds = math.ceil(left * period) if period else 0
        time = f", about {math.ceil(seconds / 60)} min" if seconds >= 120 else f", about {seconds} s" if seconds else ""
        collects = f"{left:,} more collect{'s' * (left > 1)}"
        return f"The inputs are valid now. The {kind} sample is still in the window, for {collects}{time}."
    return "That was an earlier sample. The model has not run on the present ones yet." if model.of_sample else ""


def card(model: ModelActivity) -> Json:
    runner = model.runner
    publisher, inputs, now = runner.publisher, runner.model.inputs, runner.clock.monotonic()
    points = sorted(inputs.datapoints.values(), key=lambda point: point.status.code.quality)
    groups = {title: rows for title, rows_of in GROUPS.items() if (rows := list(rows_of(runner)))}
    quality, *samples = model.trends()
    series = live_series(runner)
    trends = {
        path: series[path].describe(runner) | {"values": _packed(values)}
        for path, values in zip(model.trended, samples, strict=True)
        if path in series
    }
    runs, sizes = model.runs, (len(points), len(publisher.outputs), *map(len, groups.values()))
    return summary(model, now) | {
        "quality": _packed(quality),
        "outputs": [
            _output(output, runner) | {"trend": trends.get(f"Outputs.{output.plan.name}")}
            for output in publisher.outputs[:MAX_SIGNALS]
        ],
        "novelty": trends.get(NOVELTY),
        "inputs": [_input(point, runner, now) for point in points[:MAX_SIGNALS]],
        "groups": [{"title": title, "rows": list(map(_row, rows[:MAX_SIGNALS]))} for title, rows in groups.items()],
        "omitted": sum(max(0, size - MAX_SIGNALS) for size in sizes),
        "windows": [
            {"name": plan.name, "fill": fill.value, "size": plan.rows}
            for plan, fill in zip(inputs.plans, inputs.fill_tags, strict=True)
            if plan.kind is InputKind.TIME_SERIES
        ],
        "updated": max(0, (runner.clock.wall() - publisher.update_time.value) / 1e9),
        "runs": runs,
        "errors": model.errors,
        "missed": model.missed.read(),
        "runTime": [ns / 1e9 for ns in (publisher.run_duration.value, model.nanoseconds / runs, model.longest)]
        if runs
        else None,
        "file": runner.info.file.value,
        "digest": runner.info.digest.value,
        "version": runner.info.version.value,
        "provider": runner.info.provider.value,
        "loadedAt": runner.info.loaded_at.value // 10**6,
    }


def node_paths(runner: Runner) -> list[str]:
    """Below the model, of all its variables, however many a card leaves out."""
    return [
        *(f"Outputs.{output.plan.name}" for output in runner.publisher.outputs),
        *_STATUS_TAGS,
        *(f"{alarm.path}.{state}" for alarm in runner.alarms for state in ("Active", "Unacknowledged")),
        *(row.path for rows_of in GROUPS.values() for row in rows_of(runner) if row.path),
        *(f"Inputs.{name}" for name in runner.model.inputs.datapoints),
    ]


def _output(output: Output, runner: Runner) -> Json:
    plan, threshold, compared = output.plan, output.threshold, ""
    is_idle = runner.publisher.status.code is ErrorCode.INACTIVE
    if threshold and (limit := limit_of(output)) is not None:
        compared = f"true {'below' if threshold.is_below else 'above'} {limit:g}"
        if output.status_code < BAD and threshold.numbers is not None and threshold.numbers.size == 1:
            compared += f", now {rounded(threshold.numbers.item(), plan)}"
    level = "Idle" if is_idle else tag_grade(output)
    return signal(plan, output.value, level) | {"isArray": plan.is_array, "compared": compared}


def _input(point: Datapoint, runner: Runner, now: float) -> Json:
    age = None
    if point.arrived != math.inf:
        age = now - point.arrived
    elif point.plan.max_age and point.value is not None:  # it expired at its server time
        age = point.plan.max_age + max(0, (runner.clock.wall() - point.server_time) / 1e9)
    return signal(point.plan, point.value, grade(point.status.code.quality)) | {
        "age": None if age is None or point.plan.constant else round(age, 2),
        "reason": cut(point.status.reason),
    }


def _row(row: Row) -> Json:
    plan = SignalPlan(name=row.name, data_type=DataType.DOUBLE, unit=row.unit, description=row.description)
    return signal(plan, row.value, row.grade)


def _packed(samples: Array) -> str:
    """Little-endian doubles in base64: far quicker to write than their digits, and NaN stays NaN."""
    return base64.b64encode(samples.astype("<f8").tobytes()).decode()
