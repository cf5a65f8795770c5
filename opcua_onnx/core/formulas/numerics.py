"""The functions that numpy lacks, or that must differ from its own. Each works along the last axis."""

import datetime
from typing import Any

import numpy as np

from opcua_onnx.core.formulas.terms import FormulaError
from opcua_onnx.core.tensors.operand import Array

_EPSILON = float(np.finfo(np.float64).eps)
_DAY = 86400


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def mean(x: Array) -> Any:
    return np.add.reduce(x, -1) / x.shape[-1]


def rms(x: Array) -> Any:
    return np.sqrt(mean(x * x))


def argmax(x: Array) -> Any:
    return np.where(np.isnan(np.maximum.reduce(x, -1)), np.nan, x.argmax(-1))[()]


def _any(flags: Any) -> bool:
    return bool(flags.any() if flags.ndim else flags)  # of one flag, `any` takes as long as a whole sum


def _centred(x: Array) -> tuple[Any, Array, Array, Any]:
    """The mean, the deviations from it, their squares, and the variance."""
    centre = mean(x)
    deviations = x - (centre if x.ndim == 1 else centre[..., None])
    squares = deviations * deviations
    variance = mean(squares)
    # The mean of equal numbers can be off by a rounding error. Dividing by the spread that this leaves would turn a
    # stuck sensor into plausible z-scores.
    if _any(variance < 1e-18 * centre * centre):
        variance = np.where(np.ptp(x, -1) == 0, 0.0, variance)[()]
    return centre, deviations, squares, variance


def var(x: Array, ddof: float) -> Any:
    count = x.shape[-1]
    return _centred(x)[3] * (count / (count - ddof))


def _standardised(moment: Any, centre: Any, variance: Any, power: float) -> Any:
    """NaN where the spread is lost in rounding, as in SciPy."""
    lost, result = variance <= (_EPSILON * centre) ** 2, moment / variance**power
    return np.where(lost, np.nan, result)[()] if _any(lost) else result


def skew(x: Array, bias: float) -> Any:
    n = x.shape[-1]
    centre, deviations, squares, variance = _centred(x)
    biased = _standardised(mean(squares * deviations), centre, variance, 1.5)
    return biased if bias or n < 3 else biased * np.sqrt(n * (n - 1.0)) / (n - 2)


def kurtosis(x: Array, fisher: float, bias: float) -> Any:
    n = x.shape[-1]
    centre, _, squares, variance = _centred(x)
    pearson = _standardised(mean(squares * squares), centre, variance, 2)
    if not bias and n > 3:
        pearson = ((n * n - 1) * pearson - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3)) + 3
    return pearson - 3 if fisher else pearson


def slope(x: Array) -> Any:
    n = x.shape[-1]
    steps = np.arange(n) - (n - 1) / 2
    return np.add.reduce((x - x[..., :1]) * steps, -1) / (n * (n * n - 1) / 12)


def passband(count: int, low: float, high: float, rate: float) -> Array:
    frequencies = np.fft.rfftfreq(count, 1 / rate)
    return (frequencies >= low) & (frequencies <= high)


def bandpass(x: Array, low: float, high: float, rate: float) -> Array:
    return np.fft.irfft(np.fft.rfft(x) * passband(x.shape[-1], low, high, rate), x.shape[-1])


def envelope(x: Array) -> Any:
    n = x.shape[-1]
    spectrum = np.fft.rfft(x)
    spectrum[..., 1 : (n + 1) // 2] *= 2  # all but 0 Hz and the Nyquist frequency stand in for their negatives too
    return np.abs(np.fft.ifft(spectrum, n))


def bands(x: Array, count: float) -> Any:
    size, longer = divmod(x.shape[-1], int(count))
    sizes = size + (np.arange(int(count)) < longer)
    return np.add.reduceat(x, sizes.cumsum() - sizes, -1) / sizes


def category(x: Any, choices: Array) -> Any:
    places = {choice: place for place, choice in enumerate(choices.tolist())}
    given = np.asarray(x, choices.dtype)
    try:
        return np.array([places[one] for one in given.ravel().tolist()], np.float64).reshape(given.shape)[()]
    except KeyError as error:
        raise FormulaError(f"{error.args[0]!r:.60} is not one of the categories", "Add it to the list.") from None


def local_seconds(unix_seconds: float, zone: datetime.tzinfo) -> float:
    """A time as the functions below take it: the seconds since 1970 that the zone's clocks show."""
    offset = datetime.datetime.fromtimestamp(unix_seconds, zone).utcoffset()
    assert offset is not None
    return unix_seconds + offset.total_seconds()


def _date(seconds: Any, unit: str) -> Any:
    return (seconds // _DAY).astype(np.int64).astype("datetime64[D]").astype(f"datetime64[{unit}]")


def hour(seconds: Any) -> Any:
    return seconds // 3600 % 24


def minute(seconds: Any) -> Any:
    return seconds // 60 % 60


def weekday(seconds: Any) -> Any:
    return (seconds // _DAY + 3) % 7  # 1970 began on a Thursday


def month(seconds: Any) -> Any:
    return _date(seconds, "M").astype(np.int64) % 12 + 1 + 0 * seconds  # the last term keeps a NaN


def dayofyear(seconds: Any) -> Any:
    return seconds // _DAY - _date(seconds, "Y").astype("datetime64[D]").astype(np.int64) + 1
