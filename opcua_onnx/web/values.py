"""Values as the page gets them: as text, since JSON has no NaN and a browser no 64-bit integer."""

import math
import re
from typing import Any

import numpy as np

from opcua_onnx.core.plan import SignalPlan
from opcua_onnx.core.quality import BAD, UNCERTAIN, ErrorCode
from opcua_onnx.core.tag import Tag

MAX_SIGNALS = 100  # of one model's inputs, of its outputs, and of each further group
MAX_TEXT = 500
PREVIEW = 4  # elements of an array

Json = dict[str, Any]

_BY_USER = re.compile(r"(was acknowledged|has a comment|was enabled|was disabled) by .*", re.DOTALL)


def signal(plan: SignalPlan, value: Any, level: str) -> Json:
    return {
        "name": plan.name,
        "grade": level,
        "value": None if value is None else rounded(value, plan),
        "exact": None if value is None else _exact(value),
        "unit": plan.unit or "",
        "description": cut(plan.description or ""),
    }


def tag_grade(tag: Tag) -> str:
    if tag.status_code == ErrorCode.OVERDUE.status_code:
        return "Stale"
    return "Bad" if tag.status_code >= BAD else "Uncertain" if tag.status_code >= UNCERTAIN else "Good"


def rounded(value: Any, plan: SignalPlan) -> str:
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
        return cut(", ".join(map(_exact, value.flat[:PREVIEW])) + ", …" * (value.size > PREVIEW))
    return str(value).lower() if isinstance(value, bool | np.bool_) else cut(str(value))


def without_user(text: str) -> str:
    """An alarm's line of the journal, for a visitor who is not to learn user names."""
    return _BY_USER.sub(r"\1", text)


def cut(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}…"
