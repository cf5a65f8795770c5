"""Fuzzes the parser and the evaluator of formulas. Needs `pip install atheris`.

    python -m benchmarks.fuzz_formulas -max_total_time=60

Arguments go to libFuzzer. An input is taken as raw text, or as choices in the grammar. A finding is any exception but
the two that the interface names, a warning from numpy, or a result that is not finite or not of the declared form.
"""

import sys
import warnings

import atheris
import numpy as np

with atheris.instrument_imports(include=["opcua_onnx"]):
    from opcua_onnx.core.formulas.functions import FUNCTIONS
    from opcua_onnx.core.formulas.scope import LOCAL_TIME, FormulaError, Kind
    from opcua_onnx.core.tensors.casts import CastError
    from tests.support.formulas import scope_of

VALUES = {
    "x": np.array([3.0, 0, -4, 1, 2.5]),
    "y": np.zeros(5),
    "one": np.array([2.0]),
    "m": np.arange(10.0).reshape(2, 5),
    "n": 2.0,
    "z": 0.0,
    "big": 1e300,
    "on": True,
    "t": "A",
    "ts": ["A", "B"],
    "fit": {"a": [1, 2], "b c": [[1, 2], [3, 4]], "d": [{"e": None}, "A"], "k": ["A", "B"], "nan": float("nan")},
}
LEAVES = [
    *VALUES,
    *[
        "0",
        "1",
        "2",
        "-1",
        "5",
        "0.5",
        "1e3",
        "1e12",
        "True",
        "None",
        "pi",
        "'A'",
        "fit.a",
        "fit.d",
        "fit.k",
        "fit.nan",
        "fit['b\\x20c']",
        "tag('x')",
    ],
]
FORMS = [
    *(f"(@ {symbol} @)" for symbol in "+ - * / // % ** & | and or < <= == != >".split()),  # noqa: SIM905
    *("-@", "~@", "(not @)", "(@ < @ < @)", "(@ if @ else @)", "[@]", "[@, @]", "@[@]", "@[@:@]", "@[@::@]", "@[-@:]"),
    *("@[@, @]", "@[:, @]", "@[@ > @]", "x[x > @]", "concat(@, @)", "skew(@, bias=@)", "kurtosis(@, fisher=@)"),
    *(
        f"{name}({', '.join('@' * count)})"
        for name, function in FUNCTIONS.items()
        for most in [len(function.parameters.args)]
        for count in range(most - len(function.parameters.defaults), most + 1)
    ),
]
SCOPE = scope_of(**VALUES)
SCOPE.add_time((5,))
VALUES[LOCAL_TIME] = 1.7e9 + np.arange(5)
DTYPES = {Kind.NUMBER: np.float64, Kind.BOOLEAN: bool}


def grow(choices, depth=0):
    choice = next(choices, 0)
    if choice < 100 or depth > 6:
        return LEAVES[choice % len(LEAVES)]
    first, *rest = FORMS[choice % len(FORMS)].split("@")
    return first + "".join(grow(choices, depth + 1) + piece for piece in rest)


def check(data):
    text = data[1:].decode(errors="surrogateescape") if data[:1] < b"\x20" else grow(iter(data[1:]))
    try:
        try:
            formula = SCOPE.copy().compile(text)
        except FormulaError as error:
            assert error.cause and error.remedy and 1 <= error.column <= len(text) + 1
            return
        try:
            result = formula.evaluate(VALUES)
        except CastError:
            return
        assert np.ndim(result) == len(formula.form.shape)
        for found, declared in zip(np.shape(result), formula.form.shape, strict=True):
            assert found == declared if type(declared) is int else found <= declared
        if formula.form.kind is Kind.TEXT:
            assert all(isinstance(one, str) for one in np.asarray(result, object).ravel())
        else:
            assert result.dtype == DTYPES[formula.form.kind] and np.isfinite(result).all()
    except Exception:
        print(f"The formula was {text!r}")
        raise


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
