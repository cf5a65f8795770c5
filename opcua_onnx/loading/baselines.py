"""The baseline file that `learn` writes, and whether one was made for a model's inputs."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from opcua_onnx.config import schema
from opcua_onnx.config.faults import FaultKind, Report, UnusableError
from opcua_onnx.config.versioned import version_settings
from opcua_onnx.core.plan import BaselinePlan, InputPlan
from opcua_onnx.core.tensors.baseline import MAX_INPUTS, Baseline
from opcua_onnx.core.trust.columns import Columns

FORMAT = 1
MAX_BYTES = 8_000_000  # more than MAX_INPUTS take

_LEARN = "Make one with `opcua-onnx learn`."
_SHAPING = ("type", "size", "dataPoints", "let", "features", "scaler")  # what decides the numbers in a column


def meaning_of_inputs(settings: schema.Model, side: Mapping[str, Path]) -> str:
    """A digest of the settings and the `files` that turn samples into the columns fed. The network is not in it."""
    version = version_settings(settings)
    blocks = [{key: block.get(key) for key in _SHAPING} for block in version["inputs"] if "dataPoints" in block]
    text = json.dumps([blocks, version.get("timeZone")])
    digest = hashlib.sha256(text.encode())
    for name in sorted(settings.files):
        if re.search(rf"\b{re.escape(name)}\b", text):
            with side[f"files.{name}"].open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def as_json(baseline: Baseline, meaning: str, rows: int) -> str:
    content = {"format": FORMAT, "inputs": baseline.names, "madeFor": meaning, "rows": rows, "limit": baseline.limit}
    return json.dumps(content | {"mean": baseline.mean.tolist(), "covariance": baseline.covariance.tolist()}) + "\n"


def plan_baseline(
    settings: schema.Model, inputs: tuple[InputPlan, ...], side: Mapping[str, Path], report: Report
) -> BaselinePlan | None:
    """None if the model has none, or a fault was reported."""
    if not (section := settings.baseline):
        return None
    place, names = section.place("file"), Columns(inputs).names
    try:
        baseline, meaning = _read(side["baseline.file"], section.file)
    except UnusableError as error:
        report.fault(place, error.cause, error.remedy, FaultKind.MODEL_FILE)
        return None
    if baseline.names != names:
        cause = f"{section.file} was made for the inputs {_listed(baseline.names)}, and the model has {_listed(names)}"
    elif meaning != meaning_of_inputs(settings, side):
        cause = f"{section.file} was made with other types, scales, features, scaler or `files` than the model has"
    else:
        return BaselinePlan(baseline, section.runs, section.uncertain)
    report.fault(place, cause, "Run `opcua-onnx learn` again, with this configuration.", FaultKind.MISMATCH)
    return None


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(names[:20]) + ", ..." * (len(names) > 20)


def _read(path: Path, shown: Path) -> tuple[Baseline, str]:
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise UnusableError(f"{shown} is missing, or is no file of at most {MAX_BYTES:,} bytes", _LEARN)
        content = json.loads(path.read_bytes())
        if content["format"] != FORMAT:
            raise UnusableError(f"{shown} is in format {content['format']}, which this release does not know", _LEARN)
        names, limit = [str(name) for name in content["inputs"]], float(content["limit"])
        mean = np.array(content["mean"], np.float64).reshape(len(names))
        covariance = np.array(content["covariance"], np.float64).reshape(len(names), len(names))
        if not (
            0 < len(names) <= MAX_INPUTS and limit > 0 and np.isfinite([limit, mean.sum(), covariance.sum()]).all()
        ):
            raise ValueError("its numbers are out of range")
        return Baseline(names, mean, covariance, limit), str(content["madeFor"])
    except OSError as error:
        raise UnusableError(f"cannot read {shown}: {error.strerror}", "Check its rights.") from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):  # LinAlgError is a ValueError
        raise UnusableError(f"{shown} is damaged, or is not a baseline", _LEARN) from None
