"""Runs the operator cases of the onnx package through the server and a real client.

    python -m benchmarks.operator_cases [--sample N] [--seed S] [--verbose]

It exits 1 if a case that ONNX Runtime passes alone gives anything else here, for a reason that is not listed below.
"""

import argparse
import asyncio
import logging
import random
import sys
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from opcua_onnx.backends.session import ort  # with its telemetry off
from opcua_onnx.config.loader import load_config
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.loading.models import load_models
from tests.support.servers import serve_in_process, write_config

PASSED = "passed"
PASSED_WITH_INITIAL = "passed, with an `initial` to get through the trial run"
FAILED = "FAILED"
RUNTIME_FAILS = "ONNX Runtime alone does not load it, or gives another answer"
NO_FORM = "a tensor has no OPC UA form"
NOT_FINITE = "an input or output holds NaN or infinity"
EMPTY = "an input is empty or absent"
MODELS_PER_SERVER = 100

_DTYPES = {kind.dtype for kind in DataType}


def load_cases(sample=None, seed=0):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the cases overflow on purpose
        cases = sorted(load_model_tests(kind="node"), key=lambda case: case.name)
    return random.Random(seed).sample(cases, sample) if sample else cases


def _array(value):
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    if value is None or isinstance(value, list):
        return value
    value = np.asarray(value)
    return value.astype(object) if value.dtype.kind == "U" else value


def _tensors(case):
    """The inputs and the expected outputs, by name."""
    graph = case.model.graph
    return [
        {declared.name: _array(value) for declared, value in zip(side, values, strict=True)}
        for side, values in zip((graph.input, graph.output), case.data_sets[0], strict=True)
    ]


def _agrees(got, expected, case):
    if got is None or np.size(got) != expected.size:
        return False
    got = np.array(got, expected.dtype).ravel()
    if expected.dtype.kind != "f":
        return got.tolist() == expected.ravel().tolist()
    return np.allclose(got, expected.ravel(), case.rtol, case.atol, equal_nan=True)


def _exclusion(case, file):
    """Why the server cannot be held to this case, if it cannot."""
    inputs, expected = _tensors(case)
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        session = ort.InferenceSession(file, options, ["CPUExecutionProvider"])
    except Exception:
        return RUNTIME_FAILS
    values = [*inputs.values(), *expected.values()]
    if any(isinstance(v, list) or (v is not None and v.dtype not in _DTYPES) for v in values):
        return NO_FORM
    if any(value is None or not value.size for value in inputs.values()):
        return EMPTY
    try:
        results = session.run(list(expected), inputs)
    except Exception:
        return RUNTIME_FAILS
    if not all(_agrees(got, value, case) for got, value in zip(results, expected.values(), strict=True)):
        return RUNTIME_FAILS
    if any(value.dtype.kind == "f" and not np.isfinite(value).all() for value in values):
        return NOT_FINITE
    return None


def _plain(array):
    return array.ravel().tolist() if array.ndim else array.item()


def _settings(case, file, initial):
    inputs, expected = _tensors(case)
    blocks = [
        {
            "name": name,
            "type": "tensor",
            "shape": list(value.shape),
            "dataPoints": [{"name": name} | ({"initial": _plain(value)} if initial else {})],
        }
        for name, value in inputs.items()
    ]
    return {"file": str(file), "inputs": blocks, "outputs": [{"name": name, "tensor": name} for name in expected]}


def _faults(folder, settings):
    """What `check` would say."""
    config = load_config(write_config(folder, {"M": settings})[0])
    load_models(config)
    return "; ".join(fault.cause for fault in config.report.faults)


async def _mismatch(served, model, case):
    inputs, expected = _tensors(case)
    statuses = await served.write({f"{model}.Inputs.{n}": _plain(v) for n, v in inputs.items()}) if inputs else []
    await served.call(f"{model}.Collect")
    status, answer = await served.call(f"{model}.Run")
    if set(statuses) - {"Good"} or status != "Good" or answer[1] != 192:
        return f"{statuses} {status} {await served.value(f'{model}.Error')}"
    values = await served.values(*(f"{model}.Outputs.{name}" for name in expected))
    wrong = [name for name, got in zip(expected, values, strict=True) if not _agrees(got, expected[name], case)]
    return f"wrong values in {', '.join(wrong)}" if wrong else ""


async def run_cases(cases, folder):
    """The names of the cases, by outcome."""
    outcomes, servable = defaultdict(list), []
    for number, case in enumerate(cases):
        file = folder / f"{number}.onnx"
        onnx.save(case.model, file)
        if reason := _exclusion(case, file):
            outcomes[reason].append(case.name)
        elif not _faults(folder, settings := _settings(case, file, initial=False)):
            servable.append((f"M{number}", case, settings, PASSED))
        elif fault := _faults(folder, settings := _settings(case, file, initial=True)):
            outcomes[FAILED].append(f"{case.name}: {fault}")
        else:
            servable.append((f"M{number}", case, settings, PASSED_WITH_INITIAL))
    for start in range(0, len(servable), MODELS_PER_SERVER):
        batch = servable[start : start + MODELS_PER_SERVER]
        async with serve_in_process(folder, {model: settings for model, _, settings, _ in batch}) as served:
            for model, case, _, outcome in batch:
                mismatch = await _mismatch(served, model, case)
                outcomes[FAILED if mismatch else outcome].append(f"{case.name}: {mismatch}" if mismatch else case.name)
    return dict(outcomes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sample", type=int, help="run only this many cases, drawn at random")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="name every case that did not pass")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    cases = load_cases(arguments.sample, arguments.seed)
    with tempfile.TemporaryDirectory() as folder:
        outcomes = asyncio.run(run_cases(cases, Path(folder)))
    print(f"{len(cases)} cases of onnx {onnx.__version__}, on ONNX Runtime {ort.__version__}")
    for outcome, names in sorted(outcomes.items(), key=lambda entry: -len(entry[1])):
        print(f"{len(names):5}  {outcome}")
        if outcome == FAILED or (arguments.verbose and outcome != PASSED):
            print(*(f"         {name}" for name in names), sep="\n")
    sys.exit(FAILED in outcomes)


if __name__ == "__main__":
    main()
