"""`opcua-onnx inspect`: shows what a model file takes and gives."""

import contextlib
import statistics
import time
from pathlib import Path
from typing import Any

import click

from opcua_onnx.backends.backend import TensorInfo
from opcua_onnx.cli.options import console, json_option, print_json, table
from opcua_onnx.core.quality import RefusedError
from opcua_onnx.core.tensors.operand import Operand, show_shape
from opcua_onnx.loading.planning import try_out
from opcua_onnx.scaffold.survey import Survey, survey_model

_TIMED_RUNS, _TIMING_SECONDS = 50, 1


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@json_option
def inspect(model: Path, as_json: bool) -> None:
    """Show a model's tensors and metadata, and time a run."""
    survey = survey_model(model)
    file, info = survey.file, survey.backend.info
    fed = {} if survey.failure else {plan.name: plan.fed for plan in survey.plans}
    report = {
        "file": str(model),
        "digest": file.digest,
        "producer": file.producer,
        "irVersion": file.ir_version,
        "opsets": file.opsets,
        "externalData": list(file.external),
        "metadata": info.metadata,
        "inputs": [_describe(tensor, fed.get(name)) for name, tensor in info.inputs.items()],
        "outputs": [_describe(tensor, survey.results.get(name)) for name, tensor in info.outputs.items()],
        "secondsPerRun": _time(survey),
        "trialFailure": survey.failure or None,
    }
    if as_json:
        print_json(report)
    else:
        _print(report)


def _describe(tensor: TensorInfo, tried: Operand | None) -> dict[str, Any]:
    return {
        "name": tensor.name,
        "dataType": tensor.data_type.name if tensor.data_type else None,
        "onnxType": tensor.onnx_type,
        "shape": tensor.shape,
        "trialShape": tried.shape if tried else None,
        "classes": tensor.classes,
    }


def _time(survey: Survey) -> float | None:
    """The median of warm runs, on one CPU thread."""
    seconds: list[float] = []
    deadline = time.monotonic() + _TIMING_SECONDS
    with contextlib.suppress(RefusedError):
        while not survey.failure and len(seconds) < _TIMED_RUNS and (not seconds or time.monotonic() < deadline):
            seconds.append(try_out(survey.backend, survey.plans, list(survey.results), 0)[1])
    return statistics.median(seconds) if seconds else None


def _print(report: dict[str, Any]) -> None:
    seconds = report["secondsPerRun"]
    facts = [
        ("Digest", report["digest"]),
        ("Producer", report["producer"] or "not stated"),
        ("Opsets", ", ".join(f"{domain} {version}" for domain, version in report["opsets"].items())),
        ("IR version", report["irVersion"]),
        *(("External data", name) for name in report["externalData"]),
        *(("Metadata", f"{key}: {text[:200]}{'...' * (len(text) > 200)}") for key, text in report["metadata"].items()),
        ("Run", f"{seconds * 1000:.3f} ms on one CPU thread" if seconds else f"not timed: {report['trialFailure']}"),
    ]
    rows = [
        (
            direction,
            tensor["name"],
            tensor["dataType"] or f"{tensor['onnxType']}, which has no OPC UA form",
            "any" if tensor["shape"] is None else show_shape(tensor["shape"]),
            "" if tensor["trialShape"] is None else show_shape(tensor["trialShape"]),
            f"ZipMap of {', '.join(map(str, tensor['classes']))}" if tensor["classes"] else "",
        )
        for direction in ("input", "output")
        for tensor in report[f"{direction}s"]
    ]
    console().print(table(["File", report["file"]], facts), "", table(["", "Name", "Type", "Shape", "Tried", ""], rows))
