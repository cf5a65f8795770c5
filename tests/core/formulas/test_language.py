"""What formulas mean, what they refuse at load, and what gives no result in a run."""

import tracemalloc

import numpy as np
import pytest

from opcua_onnx.core.formulas.scope import Form, FormulaError, Kind, Scope
from opcua_onnx.core.tensors.casts import CastError
from tests.support.formulas import evaluate, scope_of

FIT = {
    "scaler": {"mean_": [1, 2.5]},
    "a b": [[1, 2], [3, 4]],
    "layers": [{"w": 7}],
    "kinds": ["H", "L"],
    "holes": [1, None],
    "ragged": [[1], [2, 3]],
    "npz": np.array([[5, 6]], np.int16),
    "on": True,
}
VALUES = {
    "x": [3.0, 0.0, 4.0, 1.0],
    "Speed": 1500,
    "Zero": 0,
    "Huge": 1e12,
    "Running": True,
    "Recipe": "L",
    "Recipes": ["L", "H"],
    "Oil Temp": 80,
    "\u00b5": 2,
    "fit": FIT,
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('tag("Oil Temp") + \u00b5 * pi', 80 + 2 * np.pi),
        ("  Speed   # in 1/min\r\n  - 500\n", 1000),
        ('fit.scaler.mean_ * fit["a b"][1][0] + fit.layers[0].w', [10, 14.5]),
        ('fit["a b"][:, 1] + fit.npz[0, 1]', [8, 10]),
        ('fit["a b"][fit["a b"] > 1]', [2, 3, 4]),
        ('Recipe == "L" and Running and fit.on', True),
        ('Recipe == "#"', False),
        ("Recipe == fit.kinds", [False, True]),
        ("category(Recipes, fit.kinds)", [1, 0]),
        ("fit.scaler.mean_[category(Recipe, fit.kinds)]", 2.5),
        ('"fast" if Speed > 1000 else "slow"', "fast"),
        ("(Speed > 0) + (Speed > 1) + Running", 3),
        ("Zero or 7", 7),
        ("x or 7", [3, 7, 4, 1]),
        ("x if Zero else 2", [2, 2, 2, 2]),
        ("sum(x[x > 9])", 0),
        ("x[-1] + x[:99][-2]", 5),
        ("x[:len(x) // 2]", [3, 0]),
        # A condition leaves out what has no value.
        ("Speed / Zero if Zero != 0 else 0", 0),
        ("Zero != 0 and Speed / Zero > 1", False),
        ("(x != 0) & (1 / x > 0.3)", [True, False, False, True]),
        ("where(x > 0, where(log(x) > 1, 2, 1), 0)", [2, 0, 2, 1]),
        ("mean(x[x > 9]) if max(x) > 9 else -1", -1),
        ("maximum(log(x), -1)[1]", -1),
    ],
)
def test_meaning(text, expected):
    assert np.asarray(evaluate(text, **VALUES)).tolist() == expected


@pytest.mark.parametrize(
    ("text", "column", "cause", "remedy"),
    [
        ("1 + Sped", 5, "no name `Sped`", "Did you mean Speed?"),
        ("\u00b5 + meen(x)", 5, "no function `meen`", "Did you mean mean?"),
        ("Oil + 1", 1, "no name `Oil`", 'tag("Oil Temp")'),
        ("Oil Temp", 5, "cannot be read", 'tag("Oil Temp")'),
        ('tag("oil temp")', 1, "no datapoint", "Did you mean Oil Temp?"),
        ('tag("fit")', 1, "no datapoint", ""),
        ("fit.scaler.mean", 1, "`fit.scaler` has no `mean`", "Did you mean mean_?"),
        ("fit.scaler", 1, "is a mapping", "mean_"),
        ("fit.holes", 1, "not a number", "null"),
        ("fit.ragged", 1, "even table", "different lengths"),
        ("2 * (x - diff(x))", 6, "the lengths 4 and 3 differ", "x[1:]"),
        ("x[diff(x) > 0]", 1, "length is 3, and that of the series 4", ""),
        ("mean(Speed)", 1, "takes a series, not a number", "timeSeries"),
        ("x[4]", 1, "the index is 4", "-4 to 3"),
        ("x[1.5]", 1, "not a whole number", "round"),
        ("x[9:]", 1, "never has any elements", ""),
        ("sum(x[rfftfreq(6) > 1])", 5, "never has any elements", ""),
        ("bandpass(x, 30, 40, 100)", 1, "no FFT bin", "25 Hz apart"),
        ("rfft(x)", 1, "complex", "abs("),
        ("max(rfft(x))", 1, "complex", "abs("),
        ("rfft(x) > 1", 1, "complex", "abs("),
        ("Speed ^ 2", 1, "`^`", "**"),
        ("Speed \u2212 2", 7, "cannot be read", "Write - in place"),
        ("Speed = 2", 7, "cannot be read", "=="),
        ("Speed * 1,5", 1, "comma", "1.5"),
        ("Speed > 1 & Zero < 2", 9, "take true or false", "parentheses"),
        ("np.mean(x)", 1, "no methods or modules", "Write mean(x)."),
        ("x.std()", 1, "no methods or modules", "std(x, ddof=0)"),
        ("x.__class__", 1, "name of a file", ""),
        ("__import__('os')", 1, "no function", ""),
        ("[a for a in x]", 1, "a loop", ""),
        ("(lambda: 1)()", 2, "cannot have", ""),
        ("max(Speed, 0)", 1, "too many arguments", "maximum"),
        ("std(x, 1, 2)", 1, "too many arguments", "std(x, ddof=0)"),
        ("mean(x, axis=0)", 1, "no `axis`", "last axis"),
        ("rolling(x)", 1, "lacks its argument `n`", ""),
        ("rolling(x, 5)", 1, "`n` is 5", "1 to 4"),
        ("Recipe == 2", 1, "text with a number", "STRING"),
        ("Recipe * 2", 1, "not text", "category"),
        ('category(Recipe, ["A", "A"])', 1, "twice", ""),
        ("hour()", 1, "time zone", "timeZone"),
        ("1 / 0", 1, "infinite in every run", ""),
        ("1e999", 1, "not a finite number", ""),
        ("2j", 1, "not a finite number", ""),
        ("", 1, "empty", ""),
        ("mean(x", 5, "never closed", ""),
    ],
)
def test_a_wrong_formula_gets_its_column_cause_and_remedy(text, column, cause, remedy):
    with pytest.raises(FormulaError) as caught:
        scope_of(**VALUES).compile(text)
    assert cause in caught.value.cause
    assert remedy in caught.value.remedy
    assert caught.value.column == column


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Zero / Zero > 1", "is NaN"),
        ("Speed / Zero > 1", "is NaN"),
        ("not Zero / Zero > 1", "is NaN"),
        ("1 if Zero / Zero > 1 else 0", "is NaN"),
        ('"a" if Zero / Zero else "b"', "condition is NaN"),
        ("where(sqrt(x - 1) > 1, 1, 0)", "is NaN"),
        ("sum(sqrt(x - 1) != 1)", "is NaN"),
        ("(sqrt(x - 1) > 1) | Running", "is NaN"),
        ("sum(x[sqrt(x - 1) > 1])", "mask compares NaN"),
        ("argmax(sqrt(x - 1))", "is NaN"),
        ("max(sqrt(x - 1)) ** 0", "is NaN"),
        ("1 ** median(sqrt(x - 1))", "is NaN"),
        ("clip(minimum(Zero / Zero, 1), 0, 1)", "is NaN"),
        ("(-Speed) ** 0.5", "is NaN"),
        ("mean(x[x > 9])", "at least 1 element, and gets 0"),
        ("max(x[x > 9])", "at least 1 element, and gets 0"),
        ("x[x > 9][0]", "no element"),
        ("x[x > 3] - x[x > 0]", "the lengths 1 and 3 differ"),
        ("x[argmax(x) - 3]", "the index is -1, and must be 0 to 3"),
        ("x[-Zero]", "must be -4 to -1"),
        ("x[[Zero - 1, 0]]", "an index is -1"),
        ("x[Zero / Zero]", "the index is nan"),
        ("sum(x[Zero - 1:])", "start is -1"),
        ("mean(x[-Speed:])", "start is -1500"),
        ("mean(x[-Zero:])", "must be -4 to -1"),
        ("sum(hanning(Huge))", "must be 1 to 4000000"),
        ("sum(abs(rfft(x, Huge)))", "must be 1 to 4000000"),
        ("mean(mean(rolling(x, Speed)))", "`n` is 1500"),
        ("sum(sum(rolling(hanning(9 * Speed), Speed)))", "an array can have 4,000,000"),
        ("sum(sum(hanning(2 * Speed)[:, None] * hanning(Speed)))", "an array can have 4,000,000"),
        ("percentile(x, Speed)", "`q` is 1500"),
        ("bandpass(x, Speed, 2 * Speed, 100)", "no FFT bin"),
        ('category(Recipe, ["H", "M"])', "'L' is not one of the categories"),
    ],
)
def test_what_numpy_would_hide_gives_no_result(text, cause):
    formula = scope_of(**VALUES).compile(text)
    with pytest.raises(CastError, match=cause):
        formula.evaluate(VALUES)


@pytest.mark.parametrize("level", [0.1, 0.7, 1234.567])
@pytest.mark.parametrize("count", [3, 7, 2047])
def test_a_stuck_sensor_has_no_z_scores_whatever_the_rounding(level, count):
    for text in ("(x - mean(x)) / std(x)", "kurtosis(x)", "skew(x)"):
        with pytest.raises(CastError):
            evaluate(text, x=np.full(count, level))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 + " * 1000 + "1", "4,001 characters"),
        ("1+" * 200 + "1", "more than 100 deep"),
        ("-" * 3999 + "1", "more than 100 deep"),
        ("(" * 1000 + "1" + ")" * 1000, "too many nested"),
        ("hanning(10 ** 10)", "must be 1 to 4000000"),
        ("hanning(9 ** 9 ** 9)", "is inf"),
        ("hanning(3e6)[:, None] * hanning(3e6)", "an array can have"),
        ("rolling(long, 50000)", "an array can have"),
        ("[" * 9 + "1" + "]" * 9, "9 axes"),
        ("+".join(["hanning(4e6)"] * 30), "would build over"),
        ("[" + "median(long), " * 250 + "]" + "+ 1", "could take over"),
    ],
    ids=lambda text: text[:20],
)
def test_too_much_is_refused_before_it_is_built(text, cause):
    scope = Scope()
    scope.add_datapoint("long", Form(Kind.NUMBER, (1_000_000,)))
    tracemalloc.start()
    try:
        with pytest.raises(FormulaError, match=cause):
            scope.compile(text)
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_the_limit_on_work_holds_for_a_scope_as_a_whole():
    scope = Scope()
    scope.add_datapoint("long", Form(Kind.NUMBER, (4_000_000,)))
    for _ in range(16):
        scope.compile("long + 1")
    with pytest.raises(FormulaError, match="would build over"):
        scope.compile("long + 1")


def test_constants_are_folded_also_through_steps_and_files():
    scope = scope_of(x=np.zeros(4096), fit={"rate": 1000})
    scope.add_step("w", scope.compile("hanning(len(x)) * fit.rate", step=True))
    assert scope.compile("sum(w)").reads == set()
    assert scope.compile("x * sqrt(w / sum(w))").cost == scope.compile("x * 2").cost
    assert scope.compile("x * sqrt(w)").reads == {"x"}


@pytest.mark.parametrize(("name", "other"), [("x", "a datapoint"), ("fit", "a file"), ("pi", "a number")])
def test_a_name_is_given_once(name, other):
    with pytest.raises(FormulaError, match=f"already the name of {other}"):
        scope_of(**VALUES).add_variable(name, Form())
