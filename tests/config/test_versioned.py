"""Which settings make a version, and how side files travel with it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import Field

from opcua_onnx.config import schema, versioned
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.config.fields import SIDE_FILE, Section
from opcua_onnx.config.loader import load_config
from opcua_onnx.loading.versions.history import History
from opcua_onnx.loading.versions.version import Reader, Version, configured_files
from tests.support import graphs

EVERY_KEY = """{file: a.onnx, inputs: [
  {name: x, type: timeSeries, size: 3, layout: nchw, reshape: [6], dataPoints: [A, {name: B, constant: 2}]},
  {name: y, type: tensor, shape: [2],
   dataPoints: [{name: A, dataType: Int16, scale: 0.1, offset: 1e-9, overflow: clamp}]},
  {name: c, type: constant, value: [1, 2]}, {name: s, type: state, from: t}],
  outputs: [{name: X, tensor: y, transform: argmax, labels: [a, b], index: 0}, {name: Y, class: ok, above: 0}]}"""


def read(tmp_path, text):
    (path := tmp_path / "config.yaml").write_text(f"models: {{M: {text}}}")
    (config := load_config(path)).report.raise_faults()
    return config.models["M"]


def test_defaults_paths_and_other_settings_leave_the_digest_as_it_always_was(tmp_path):
    for text in (
        "{file: a.onnx, inputs: [{dataPoints: [A]}], outputs: [X]}",
        "{file: b.onnx, maxAge: 1s, inputs: [{type: scalar, dataPoints: [{name: A, scale: 1.0, unit: bar}]}],"
        " outputs: [{name: X, offset: 0, range: [0, 1]}]}",
    ):
        assert (
            Version.of(read(tmp_path, text), "0" * 64, {}).digest
            == "60e662284f85fc910e7d0580b67844177784f501d2355b6fb150d6d134fe4ff0"
        )


def test_every_key_of_a_version_comes_back_from_json(tmp_path):
    model = read(tmp_path, EVERY_KEY)
    other = read(tmp_path, "{file: b.onnx, timeout: 1s, inputs: [{dataPoints: [{name: B, unit: K}]}], outputs: [X]}")
    back = versioned.restored(other, versioned.version_settings(model), versioned.version_paths(model))
    assert (back.file, back.timeout, back.outputs, back.inputs[1:]) == (model.file, 1, model.outputs, model.inputs[1:])
    first, (a, b) = back.inputs[0], back.inputs[0].data_points
    assert first.model_copy(update={"data_points": model.inputs[0].data_points}) == model.inputs[0]
    assert (a, b.constant, b.unit) == (model.inputs[1].data_points[0], "2", "K")


class Reference(Section):
    file: Annotated[Path, SIDE_FILE]
    runs: int = 24


class WithSideFiles(schema.Model):
    tables: Annotated[Mapping[str, Path], SIDE_FILE] = Field(default_factory=dict)
    reference: Reference | None = None


def test_side_files_are_digested_stored_and_restored(tmp_path, monkeypatch):
    monkeypatch.setattr(schema, "Model", WithSideFiles)
    keys = "file: a.onnx, inputs: [{dataPoints: [A]}], outputs: [X]"
    model = read(tmp_path, f"{{{keys}, tables: {{fit: fit.json}}, reference: {{file: r.json, runs: 3}}}}")
    graphs.times(tmp_path / "a.onnx")
    history, source = History(tmp_path, "M", model), configured_files(model, tmp_path)
    (tmp_path / "r.json").write_text("{}")
    for content in ("1", "2"):
        (tmp_path / "fit.json").write_text(content)
        history.store(version := Reader().version(model, source), source, Reader())
        history.record(version)
        history.prune()
        history.shared.sweep()
    old, new = History(tmp_path, "M", model).versions
    copy = history.checked_files(old, Reader()).side["tables.fit"]
    assert (copy.read_text(), old.digest != new.digest) == ("1", True)
    back = versioned.restored(
        read(tmp_path, f"{{{keys}, reference: {{file: s.json, runs: 5}}}}"), old.settings, old.paths
    )
    assert (back.tables, back.reference.file, back.reference.runs) == ({"fit": Path("fit.json")}, Path("r.json"), 5)
    copy.write_text("3")
    with pytest.raises(UnusableError, match="missing or damaged"):
        history.checked_files(old, Reader())
