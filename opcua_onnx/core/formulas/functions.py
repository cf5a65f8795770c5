"""The table of functions: each one's signature, meaning, calculation and rule. docs/formulas.md repeats it."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opcua_onnx.core.formulas import numerics
from opcua_onnx.core.formulas.operators import WHERE, each
from opcua_onnx.core.formulas.terms import (
    MAX_ELEMENTS,
    AtMost,
    Form,
    FormulaError,
    Kind,
    Operation,
    Term,
    length,
    number,
    require_numbers,
    whole,
)

MAX_DIFFERENCES = 10  # each is a pass over the series


class Function(NamedTuple):
    """One row of the table."""

    signature: str  # as Python would declare it. Calls are bound by this very text
    meaning: str
    operation: Operation

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]

    @property
    def parameters(self) -> ast.arguments:
        declared = ast.parse(f"lambda {self.signature.partition('(')[2][:-1]}: 0", mode="eval").body
        assert isinstance(declared, ast.Lambda)
        return declared.args


def _abs(x: Term) -> Form:
    require_numbers(x, complex_too=True)
    return Form(Kind.NUMBER, x.form.shape)


def _round(x: Term, decimals: Term) -> Form:
    whole(decimals, "`decimals`", -15, 15)
    return each(x)


def _clip(x: Term, *ends: Term) -> Form:
    return each(x, *(end for end in ends if end.form.kind is not Kind.NONE))


def _statistic(x: Term, *switches: Term, least: int = 1, complex_too: bool = False) -> Form:
    kind = require_numbers(x, complex_too=complex_too)
    length(x, least)
    for switch in switches:
        whole(switch, "an option", 0, 1)
    return Form(kind, x.form.shape[:-1])


def _len(x: Term) -> Form:
    length(x, 0)
    return Form()


def _spread(x: Term, ddof: Term) -> Form:
    return _statistic(x, least=1 + (whole(ddof, "`ddof`", 0, MAX_ELEMENTS) or 0))


def _percentile(x: Term, q: Term) -> Form:
    if len(q.form.shape) != 1:
        number(q, "`q`", 0, 100)
    elif require_numbers(q) and length(q) > 101:
        raise FormulaError(f"`q` is {q.form}", "Give 101 at most.")
    elif q.constant:
        for one in q.fold():
            number(Term.of(Kind.NUMBER, one), "`q`", 0, 100)
    return Form(Kind.NUMBER, q.form.shape + _statistic(x).shape)


def _series(x: Term, least: int = 1) -> Form:
    length(x, least)
    return each(x)


def _resized(x: Term, *axes: int, known: bool, kind: Kind = Kind.NUMBER) -> Form:
    """These axes in place of the last one. Unless they are `known`, they are upper bounds."""
    require_numbers(x)
    return Form(kind, (*x.form.shape[:-1], *(axes if known else map(AtMost, axes))))


def _diff(x: Term, n: Term) -> Form:
    order = whole(n, "`n`", 0, MAX_DIFFERENCES)
    count = length(x, order or 0)
    return _resized(x, count - (order or 0), known=order is not None and not isinstance(count, AtMost))


def _concat(*parts: Term) -> Form:
    require_numbers(*parts)
    if not parts or any(len(part.form.shape) > 1 for part in parts):
        raise FormulaError("`concat` joins numbers and series", "Give at least one, and no matrix.")
    count = sum(part.form.size for part in parts)
    return Form(Kind.NUMBER, (AtMost(count) if any(part.form.varies for part in parts) else count,))


def _rolling(x: Term, n: Term) -> Form:
    count = length(x)
    if (width := whole(n, "`n`", 1, count)) is None:
        return _resized(x, count, count, known=False)
    rows = count - width + 1
    return _resized(x, AtMost(rows) if isinstance(count, AtMost) else rows, width, known=True)


def _rfft(x: Term, n: Term) -> Form:
    count: int | None = length(x)
    if n.form.kind is not Kind.NONE:
        count = whole(n, "`n`", 1, MAX_ELEMENTS)
    known = count is not None and not isinstance(count, AtMost)
    return _resized(x, (count or MAX_ELEMENTS) // 2 + 1, known=known, kind=Kind.COMPLEX)


def _rfftfreq(n: Term, d: Term) -> Form:
    count = whole(n, "`n`", 1, MAX_ELEMENTS)
    _positive(d, "`d`")
    return _resized(n, (count or MAX_ELEMENTS) // 2 + 1, known=count is not None)


def _hanning(n: Term) -> Form:
    count = whole(n, "`n`", 1, MAX_ELEMENTS)
    return _resized(n, count or MAX_ELEMENTS, known=count is not None)


def _positive(term: Term, name: str) -> float | None:
    if (value := number(term, name)) is not None and value <= 0:
        raise FormulaError(f"{name} is {value:g}, and must be above 0", "`rate` is in Hz, and `d` is 1 / rate.")
    return value


def _bandpass(x: Term, low: Term, high: Term, rate: Term) -> Form:
    form, count = _series(x), length(x)
    first, last, hertz = number(low, "`low`"), number(high, "`high`"), _positive(rate, "`rate`")
    if first is None or last is None or hertz is None or isinstance(count, AtMost) or count > MAX_ELEMENTS:
        return form
    if not numerics.passband(count, first, last, hertz).any():
        remedy = f"The bins are {hertz / count:g} Hz apart, up to {hertz / 2:g} Hz. Give the low end first."
        raise FormulaError(f"no FFT bin lies from {first:g} to {last:g} Hz", remedy)
    return form


def _bands(x: Term, n: Term) -> Form:
    count = whole(n, "`n`", 1, length(x))
    return _resized(x, count or length(x), known=count is not None)


def _category(x: Term, choices: Term) -> Form:
    if not choices.constant or len(choices.form.shape) != 1:
        raise FormulaError("the categories must be a fixed list", 'Write category(Type, ["H", "L", "M"]).')
    if {x.form.kind, choices.form.kind} not in ({Kind.TEXT}, {Kind.NUMBER}):
        remedy = "Put text in quotes, and numbers without. A datapoint holds text with `dataType: STRING`."
        raise FormulaError(f"this looks for {x.form.kind.value} in {choices.form}", remedy)
    if len(set(choices.fold().tolist())) != length(choices):
        raise FormulaError("a category is listed twice", "List each once, in the order of training.")
    return Form(Kind.NUMBER, x.form.shape)


def _row(
    signature: str,
    meaning: str,
    compute: Callable[..., Any],
    rule: Callable[..., Form] = each,
    cost: float = 1,
    checked_from: int | None = None,
) -> Function:
    return Function(signature, meaning, Operation(compute, rule, cost, checked_from))


# fmt: off
GROUPS = {
    "Each element": (
        _row("abs(x)", "The absolute value, or the magnitude of a complex number.", np.abs, _abs, 4),
        _row("sqrt(x)", "The square root.", np.sqrt, cost=3),
        _row("exp(x)", "e to the power of x.", np.exp, cost=8),
        _row("log(x)", "The natural logarithm.", np.log, cost=8),
        _row("log10(x)", "The logarithm to base 10.", np.log10, cost=8),
        _row("log1p(x)", "log(1 + x).", np.log1p, cost=12),
        _row("sin(x)", "The sine of x radians.", np.sin, cost=20),
        _row("cos(x)", "The cosine of x radians.", np.cos, cost=20),
        _row("tanh(x)", "The hyperbolic tangent.", np.tanh, cost=15),
        _row("sigmoid(x)", "1 / (1 + exp(-x)).", numerics.sigmoid, cost=12),
        _row("round(x, decimals=0)", "The nearest number with so many decimals. A half goes to the even one.",
             lambda x, decimals: np.round(x, int(decimals)), _round, 4, 1),
        _row("clip(x, a_min, a_max)", "x, held within two ends. Either may be `None`.", np.clip, _clip, 2),
        _row("minimum(a, b)", "The smaller of the two.", np.minimum),
        _row("maximum(a, b)", "The larger of the two.", np.maximum),
        Function("where(condition, a, b)", "a where the condition holds, and b elsewhere.", WHERE),
    ),
    "Statistics": (
        _row("sum(x)", "The sum; 0 of no elements. Of comparisons, how many hold.",
             partial(np.add.reduce, axis=-1), partial(_statistic, least=0, complex_too=True)),
        _row("mean(x)", "The arithmetic mean.", numerics.mean, partial(_statistic, complex_too=True)),
        _row("median(x)", "The median.", partial(np.median, axis=-1), _statistic, 30),
        _row("min(x)", "The smallest element.", partial(np.minimum.reduce, axis=-1), _statistic),
        _row("max(x)", "The largest element.", partial(np.maximum.reduce, axis=-1), _statistic),
        _row("ptp(x)", "Peak to peak: max(x) - min(x).", partial(np.ptp, axis=-1), _statistic, 2),
        _row("rms(x)", "The root mean square.", numerics.rms, _statistic, 3),
        _row("argmax(x)", "The index of the first largest element, from 0.", numerics.argmax, _statistic, 2),
        _row("len(x)", "The number of elements.", lambda x: np.float64(x.shape[-1]), _len, 0),
        _row("percentile(x, q)", "The percentile for q from 0 to 100, interpolated linearly. q may be a list.",
             partial(np.percentile, axis=-1), _percentile, 60, 1),
        _row("slope(x)", "The least-squares line's rise for each sample: `numpy.polyfit(range(len(x)), x, 1)[0]`.",
             numerics.slope, partial(_statistic, least=2), 6),
        _row("std(x, ddof=0)", "The standard deviation. That of pandas is `ddof=1`.",
             lambda x, ddof: np.sqrt(numerics.var(x, ddof)), _spread, 8, 1),
        _row("var(x, ddof=0)", "The variance. That of pandas is `ddof=1`.", numerics.var, _spread, 8, 1),
        _row("skew(x, *, bias=True)", "The skewness, as in SciPy. That of pandas is `bias=False`.",
             numerics.skew, _statistic, 12, 1),
        _row("kurtosis(x, *, fisher=True, bias=True)",
             "The kurtosis, as in SciPy: 0 for normal noise, or 3 with `fisher=False`. That of pandas is `bias=False`.",
             numerics.kurtosis, _statistic, 12, 1),
    ),
    "Series": (
        _row("diff(x, n=1)", "Each element minus the one before it, n times over. It is n shorter.",
             lambda x, n: np.diff(x, int(n)), _diff, MAX_DIFFERENCES, 1),
        _row("cumsum(x)", "The running sum.", partial(np.cumsum, axis=-1), partial(_series, least=0), 4),
        _row("concat(*parts)", "Numbers and series, joined into one series.", lambda *x: np.hstack(x), _concat, 2),
        _row("rolling(x, n)", "A row for each full window of n, so `mean(rolling(x, 5))` is a moving average.",
             lambda x, n: sliding_window_view(x, int(n), -1), _rolling, 1, 1),
    ),
    "Spectra": (
        _row("rfft(x, n=None)", "The complex spectrum, not normalised, of x cut or padded with zeros to n.",
             lambda x, n: np.fft.rfft(x, None if n is None else int(n)), _rfft, 40, 1),
        _row("rfftfreq(n, d=1)", "The frequency of each bin, for n samples that are d seconds apart.",
             lambda n, d: np.fft.rfftfreq(int(n), d), _rfftfreq, 3, 0),
        _row("hanning(n)", "numpy's symmetric Hann window of n elements.",
             lambda n: np.hanning(int(n)), _hanning, 20, 0),
        _row("bandpass(x, low, high, rate)", "x with the FFT bins below low and above high set to 0. All are in Hz.",
             numerics.bandpass, _bandpass, 80, 1),
        _row("envelope(x)", "The analytic signal's magnitude: `abs(scipy.signal.hilbert(x))`.",
             numerics.envelope, _series, 100),
        _row("bands(x, n)", "The mean of each of n parts, cut as by `numpy.array_split`.",
             numerics.bands, _bands, 4, 1),
    ),
    "Text": (
        _row("category(x, choices)", "The position of x in a list, from 0. Any other text or number is a BadInput.",
             numerics.category, _category, 200),
    ),
    "Time": (
        _row("hour()", "0 to 23.", numerics.hour, cost=60),
        _row("minute()", "0 to 59.", numerics.minute, cost=60),
        _row("weekday()", "0 for Monday to 6 for Sunday.", numerics.weekday, cost=60),
        _row("month()", "1 to 12.", numerics.month, cost=80),
        _row("dayofyear()", "1 to 366.", numerics.dayofyear, cost=100),
    ),
}
# fmt: on
FUNCTIONS = {function.name: function for group in GROUPS.values() for function in group}
