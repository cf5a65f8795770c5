"""What the page shows, as JSON. Values go as text, since JSON has no NaN and a browser no 64-bit integer."""

import asyncio
import base64
import json
import math
import socket
from collections.abc import Iterable
from typing import Any

import numpy as np

from opcua_onnx import __version__
from opcua_onnx.core.advice import ADVICE, STATUS_WORDS, grade
from opcua_onnx.core.collect.datapoint import BadSample, Datapoint
from opcua_onnx.core.formulas.scope import Formula
from opcua_onnx.core.outputs import Output
from opcua_onnx.core.plan import InputKind, SignalPlan
from opcua_onnx.core.quality import BAD, OK, UNCERTAIN, ErrorCode
from opcua_onnx.core.tensors.operand import Array, DataType
from opcua_onnx.engine.runner import Runner
from opcua_onnx.web.activity import ModelActivity, RecentActivity
from opcua_onnx.web.views import ServerView

MAX_CARDS = 12  # models in full, in one answer
MAX_SIGNALS = 100  # inputs, and outputs, of one model
MAX_EVENTS = 40
MAX_TEXT = 500
PREVIEW = 4  # elements of an array

Json = dict[str, Any]

_ADVICE = {code.label: {"code": int(code), **advice._asdict()} for code, advice in ADVICE.items()}


async def report(history: RecentActivity, server: ServerView, wanted: Iterable[str], with_users: bool) -> str:
    """A line on every model, and the `wanted` ones in full."""
    cards = []
    for name in [name for name in dict.fromkeys(wanted) if name in history.models][:MAX_CARDS]:
        if model := history.models.get(name):  # it may have been removed meanwhile
            cards.append(_dump(_card(model)))
        await asyncio.sleep(0)  # the models' timers come first
    now = history.clock.monotonic()
    overview = {
        "host": socket.gethostname(),
        "endpoint": server.endpoint,
        "version": __version__,
        "uptime": round(now - history.started),
        "advice": _ADVICE,
        "models": [_summary(model, now) for model in history.models.values()],
        "links": [
            {
                "name": each.link.name,
                "endpoint": each.link.endpoint,
                "grade": each.state[0],
                "state": each.state[1],
                "error": _cut(each.link.error.value),
                "for": round(now - each.changed),
                "reconnects": each.reconnects.read(),
            }
            for each in history.links
        ],
        "clients": [
            client._asdict() | {"since": client.since // 10**6, "user": client.user if with_users else ""}
            for client in server.clients()
        ],
        "certificates": [
            {"cause": cause, "remedy": remedy} for _, cause, remedy in (server.trust.expiries() if server.trust else ())
        ],
        "events": [
            {
                "time": entry.time // 10**6,
                "subject": entry.subject,
                "grade": entry.grade,
                "title": entry.title,
                "detail": _cut(entry.detail),
                "count": entry.count,
            }
            for entry in history.events(MAX_EVENTS)
        ],
    }
    return f'{_dump(overview)[:-1]},"cards":[{",".join(cards)}]}}'


def _dump(value: Json) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def _summary(model: ModelActivity, now: float) -> Json:
    publisher = model.runner.publisher
    return {
        "name": model.runner.name,
        "grade": grade(publisher.quality.value),
        "error": ErrorCode(publisher.error_code.value).label,
        "reason": _cut(publisher.error.value),
        "warning": _cut(model.runner.warnings.tag.value),
        "plainly": _plainly(model.runner),
        "for": round(now - model.changed),
    }


def _plainly(runner: Runner) -> str:
    """The reason without addresses and StatusCodes, where it is an input's usual Bad status."""
    status = runner.publisher.shown(runner.publisher.status)
    if isinstance(status, BadSample):
        point = runner.model.inputs.datapoints.get(status.datapoint)
        if point and (words := STATUS_WORDS.get(point.status_code >> 16)):
            return _cut(f"{point.plan.name} has no value: {words}")
    return ""


def _card(model: ModelActivity) -> Json:
    runner = model.runner
    publisher, inputs, now = runner.publisher, runner.model.inputs, runner.clock.monotonic()
    summary = _summary(model, now)
    points = list(inputs.datapoints.values())
    if len(points) > MAX_SIGNALS:  # the one that matters must not be among those left out
        points.sort(key=lambda point: point.status is OK)
    features = [(plan.name, *each) for plan in inputs.plans if plan.features for each in plan.features.features]
    quality, *rows = model.trends()
    trends = dict(zip(model.trended, rows, strict=True))
    runs = model.runs
    return summary | {
        "quality": _packed(quality),
        "outputs": [_output(output, trends.get(output)) for output in publisher.outputs[:MAX_SIGNALS]],
        "inputs": [_input(point, runner, now) for point in points[:MAX_SIGNALS]],
        "features": [_feature(runner, *each) for each in features[:MAX_SIGNALS]],
        "omitted": sum(max(0, len(signals) - MAX_SIGNALS) for signals in (points, features, publisher.outputs)),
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


def _signal(plan: SignalPlan, value: Any, level: str) -> Json:
    return {
        "name": plan.name,
        "grade": level,
        "value": None if value is None else _shown(value, plan),
        "exact": None if value is None else _exact(value),
        "unit": plan.unit or "",
        "description": _cut(plan.description or ""),
    }


def _output(output: Output, trend: Array | None) -> Json:
    plan, status_code = output.plan, output.status_code
    level = "Bad" if status_code >= BAD else "Uncertain" if status_code >= UNCERTAIN else "Good"
    steps = ("false", "true") if plan.data_type is DataType.BOOL else plan.labels
    return _signal(plan, output.value, "Stale" if status_code == ErrorCode.OVERDUE.status_code else level) | {
        "isArray": plan.is_array,
        "trend": None if trend is None else _packed(trend),
        "range": plan.range if plan.range and all(map(math.isfinite, plan.range)) else None,
        "steps": steps and {"count": len(steps), "first": _cut(steps[0]), "last": _cut(steps[-1])},
    }


def _feature(runner: Runner, block: str, name: str, formula: Formula) -> Json:
    """Before the scaler, and only while the result that it led to can be used."""
    quality = runner.publisher.status.code.quality
    value = runner.model.inputs.features.get(block, {}).get(name) if quality else None
    plan = SignalPlan(name=name, data_type=DataType.DOUBLE, description=formula.text)
    return _signal(plan, value, grade(quality))


def _input(point: Datapoint, runner: Runner, now: float) -> Json:
    age = None
    if point.arrived != math.inf:
        age = now - point.arrived
    elif point.plan.max_age and point.value is not None:  # it expired at its server time
        age = point.plan.max_age + max(0, (runner.clock.wall() - point.server_time) / 1e9)
    return _signal(point.plan, point.value, grade(point.status.code.quality)) | {
        "age": None if age is None or point.plan.constant else round(age, 2),
        "reason": _cut(point.status.reason),
    }


def _shown(value: Any, plan: SignalPlan) -> str:
    """Rounded as a panel would: to a thousandth of the range or finer, or else to four digits."""
    if isinstance(value, np.ndarray):
        return f"{value.size} values"
    if not isinstance(value, float) or not math.isfinite(value):
        return _exact(value)
    span = plan.range[1] - plan.range[0] if plan.range else 0
    if 1e-3 < span < 1e9 and abs(value) < 1e12:
        return f"{value:z.{max(0, 3 - math.floor(math.log10(span)))}f}"
    return f"{value:.0f}" if 999.9 < abs(value) < 1e12 else f"{value:z#.4g}"


def _exact(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return _cut(", ".join(map(_exact, value.flat[:PREVIEW])) + ", …" * (value.size > PREVIEW))
    return str(value).lower() if isinstance(value, bool | np.bool_) else _cut(str(value))


def _cut(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}…"


def _packed(samples: Array) -> str:
    """Little-endian doubles in base64: far quicker to write than their digits, and NaN stays NaN."""
    return base64.b64encode(samples.astype("<f8").tobytes()).decode()
