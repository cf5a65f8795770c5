"""Every function against numpy, SciPy or pandas."""

import re
import warnings
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import signal, special, stats

from opcua_onnx.core.formulas.functions import FUNCTIONS, GROUPS
from opcua_onnx.core.formulas.numerics import local_seconds
from opcua_onnx.core.formulas.scope import LOCAL_TIME, FormulaError, Scope
from opcua_onnx.core.tensors.casts import CastError
from tests.support.formulas import evaluate


def band(x, low, high, rate):
    spectrum, f = np.fft.rfft(x), np.fft.rfftfreq(len(x), 1 / rate)
    spectrum[(f < low) | (f > high)] = 0
    return np.fft.irfft(spectrum, len(x)) if ((f >= low) & (f <= high)).any() else np.nan


def moving(x, n):
    return pd.Series(x).rolling(n)


def windows(x, n):
    return np.array([x[start : start + n] for start in range(len(x) - n + 1)])


def spread(x):
    """x, unless it is constant: there SciPy's moments are NaN or, by the luck of rounding, arbitrary."""
    return x if np.ptp(x) else x * np.nan


# n is a whole number from 1 to len(x), which the formula gets both as a constant and as a datapoint.
REFERENCES = {
    **{
        f"{name}(x)": lambda x, n, name=name: getattr(np, name)(x)
        for name in "abs sqrt exp log log10 log1p sin cos tanh round sum mean median min max ptp argmax".split()  # noqa: SIM905
    },
    "sigmoid(x)": lambda x, n: special.expit(x),
    "round(x, n % 4 - 1)": lambda x, n: np.round(x, n % 4 - 1),
    "clip(x, -n, 2)": lambda x, n: np.clip(x, -n, 2),
    "clip(x, None, n)": lambda x, n: np.clip(x, None, n),
    "clip(x, a_min=n, a_max=None)": lambda x, n: np.clip(x, n, None),
    "minimum(x, n)": np.minimum,
    "maximum(x, x[::-1])": lambda x, n: np.maximum(x, x[::-1]),
    "where(x > 0, log(x), n)": lambda x, n: np.where(x > 0, np.log(x), n),
    "sum(x > n)": lambda x, n: np.sum(x > n),
    "rms(x)": lambda x, n: np.linalg.norm(x) / len(x) ** 0.5,
    "len(x) + len(x[x > 0])": lambda x, n: len(x) + len(x[x > 0]),
    "percentile(x, 100 * n / len(x))": lambda x, n: np.percentile(x, 100 * n / len(x)),
    "percentile(x, [0, 25, 99.5])": lambda x, n: np.percentile(x, [0, 25, 99.5]),
    "percentile(rolling(x, n), [10, 50])": lambda x, n: np.percentile(windows(x, n), [10, 50], axis=-1),
    "slope(x)": lambda x, n: np.polyfit(range(len(x)), x, 1)[0] if len(x) > 1 else np.nan,
    "std(x)": lambda x, n: np.std(x),
    "std(x, ddof=1)": lambda x, n: pd.Series(x).std(),
    "var(x)": lambda x, n: np.var(x),
    "var(x, ddof=n)": lambda x, n: np.var(x, ddof=n),
    "skew(x)": lambda x, n: stats.skew(spread(x)),
    "skew(x, bias=False)": lambda x, n: stats.skew(spread(x), bias=False),
    "kurtosis(x)": lambda x, n: stats.kurtosis(spread(x)),
    "kurtosis(x, fisher=False)": lambda x, n: stats.kurtosis(spread(x), fisher=False),
    "kurtosis(x, bias=False)": lambda x, n: stats.kurtosis(spread(x), bias=False),
    "kurtosis(x, fisher=False, bias=False)": lambda x, n: stats.kurtosis(spread(x), fisher=False, bias=False),
    "concat(diff(x), 0)": lambda x, n: np.append(np.diff(x), 0) if len(x) > 1 else np.nan,
    "diff(concat([x, x]), n=n % 3)": lambda x, n: np.diff(np.tile(x, 2), n % 3),
    "cumsum(x)": lambda x, n: np.cumsum(x),
    "concat(n, x, x[x > 0])": lambda x, n: np.concatenate([[n], x, x[x > 0]]),
    "mean(rolling(x, n))": lambda x, n: moving(x, n).mean()[n - 1 :],
    "max(rolling(x, n))": lambda x, n: moving(x, n).max()[n - 1 :],
    "median(rolling(x, n))": lambda x, n: moving(x, n).median()[n - 1 :],
    "std(rolling(x, n), ddof=1)": lambda x, n: windows(x, n).std(-1, ddof=1),
    "argmax(rolling(x, n))": lambda x, n: windows(x, n).argmax(-1),
    "rolling(x, n) - mean(rolling(x, n))[:, None]": lambda x, n: signal.detrend(windows(x, n), type="constant"),
    "abs(rfft(x) + 1)": lambda x, n: abs(np.fft.rfft(x) + 1),
    "abs(rfft(x, n))": lambda x, n: abs(np.fft.rfft(x, n)),
    "abs(rfft(rolling(x, n), n=2 * n))": lambda x, n: abs(np.fft.rfft(windows(x, n), 2 * n)),
    "rfftfreq(n)": lambda x, n: np.fft.rfftfreq(n),
    "rfftfreq(len(x), d=1 / n)": lambda x, n: np.fft.rfftfreq(len(x), 1 / n),
    "hanning(n)": lambda x, n: signal.windows.hann(n),
    "bandpass(x, n, 25, 100)": lambda x, n: band(x, n, 25, 100),
    "envelope(x)": lambda x, n: abs(signal.hilbert(x)),
    "envelope(rolling(x, n))": lambda x, n: abs(signal.hilbert(windows(x, n))),
    "bands(x, n)": lambda x, n: [part.mean() for part in np.array_split(x, n)],
    "category(n % 3, [2, 0, 1])": lambda x, n: pd.Index([2, 0, 1]).get_loc(n % 3),
    "-x ** 2 + x % n - x // n * 2 / +n": lambda x, n: -(x**2) + x % n - x // n * 2 / n,
    "abs(x) ** (x / 50)": lambda x, n: abs(x) ** (x / 50),
    "(x > 0) & ~(x >= n) | (x == 0)": lambda x, n: (x > 0) & ~(x >= n) | (x == 0),
    "-n <= x < n and x != 1 or not x": lambda x, n: (-n <= x) & (x < n) & (x != 1) | (x == 0),
    "[x[n - 1], x[-n], sum(x[:n]), sum(x[-n::2])]": lambda x, n: [x[n - 1], x[-n], x[:n].sum(), x[-n::2].sum()],
    "x[[0, -1]] + x[[n - 1, 0]]": lambda x, n: x[[0, -1]] + x[[n - 1, 0]],
}
SERIES = st.lists(st.integers(-5000, 5000).map(lambda whole: whole / 100), min_size=1, max_size=40)


@settings(max_examples=20)
@given(SERIES, st.integers(0, 39))
@example([3.5], 0)
@example([1.0, 2.5], 1)
@example([0.1] * 7, 2)
@example([0.0] * 4, 3)
@example([1.0, 7.0, 2.0], 1)
@example([4.0, 1.5, 9.0, 2.5, 0.5, 6.0, 6.0, 3.0, 8.0], 3)
def test_each_function_gives_the_reference_result_or_none_where_that_is_not_finite(series, position):
    x, n = np.array(series), position % len(series) + 1
    for text, reference in REFERENCES.items():
        with warnings.catch_warnings(action="ignore"):
            expected = np.asarray(reference(x, n), float)
        for variant in {text, re.sub(r"\bn\b(?!=)", str(n), text)}:
            if not np.isfinite(expected).all():
                with pytest.raises((CastError, FormulaError)):
                    evaluate(variant, x=x, n=n)
            elif expected.size:
                result = np.asarray(evaluate(variant, x=x, n=n), float)
                np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-9, err_msg=variant, strict=True)


@settings(max_examples=30)
@given(st.integers(0, 4_000_000_000), st.sampled_from(["UTC", "Europe/Berlin", "America/St_Johns", "Asia/Kathmandu"]))
@example(1_711_846_800 - 2 * 1801, "Europe/Berlin")  # the clocks go forward
@example(1_735_686_000 - 1801, "Europe/Berlin")  # a leap year ends
def test_the_time_functions_equal_those_of_pandas(start, zone):
    seconds = [start + 1801 * step for step in range(5)]
    times = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone)
    local = [local_seconds(second, ZoneInfo(zone)) for second in seconds]
    for shape, given_time, part in (((5,), local, slice(None)), ((), local[0], 0)):
        scope = Scope()
        scope.add_time(shape)
        for function in GROUPS["Time"]:
            result = scope.compile(function.signature).evaluate({LOCAL_TIME: given_time})
            name = {"weekday": "day_of_week", "dayofyear": "day_of_year"}.get(function.name, function.name)
            assert np.array_equal(result, getattr(times, name)[part])


def test_no_function_lacks_a_reference():
    called = set(re.findall(r"(\w+)\(", " ".join(REFERENCES))) | {function.name for function in GROUPS["Time"]}
    assert called == set(FUNCTIONS)


def test_the_manual_has_the_table_of_functions():
    rows = [
        f"| {group * (function is functions[0])} | `{function.signature}` | {function.meaning} |".replace("|  |", "| |")
        for group, functions in GROUPS.items()
        for function in functions
    ]
    manual = (Path(__file__).parents[3] / "docs/formulas.md").read_text(encoding="utf-8")
    assert "|---|---|---|\n" + "\n".join(rows) + "\n\n" in manual
