"""Formulas evaluated on plain Python values."""

import numpy as np

from opcua_onnx.core.formulas.scope import Form, Kind, Scope


def scope_of(**values):
    """Each mapping is a file, and each other value a datapoint."""
    scope = Scope()
    for name, value in values.items():
        if isinstance(value, dict):
            scope.add_file(name, value)
        else:
            kind = {"b": Kind.BOOLEAN, "U": Kind.TEXT}.get(np.asarray(value).dtype.kind, Kind.NUMBER)
            scope.add_datapoint(name, Form(kind, np.shape(value)))
    return scope


def evaluate(text, **values):
    formula = scope_of(**values).compile(text)
    result = formula.evaluate(values)
    if not formula.form.varies:
        assert np.shape(result) == formula.form.shape
    return result
