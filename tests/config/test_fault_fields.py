"""A fault says which model it is about and of what kind it is, and a loaded configuration is a frozen value."""

import dataclasses
import json

import pydantic
import pytest
from click.testing import CliRunner

from opcua_onnx.cli import main
from opcua_onnx.config.faults import FaultKind, Report
from opcua_onnx.config.loader import load_config
from opcua_onnx.loading.models import load_file, load_models
from tests.support import graphs

SHARED = """\
models:
  First:
    file: m.onnx
    inputs: &inputs
      - dataPoints: [{name: A, scal: 10}]
    outputs: [X]
  Second: {file: m.onnx, inputs: *inputs, outputs: [X]}
  Third: {file: m.onnx, inputs: [{dataPoints: [A]}], outputs: [X]}
"""
MERGED = """\
models:
  First: &first
    file: m.onnx
    inputs:
      - dataPoints: [{name: A, scal: 10}]
    outputs: [X]

  Second: {<<: *first}
  Third: {<<: *first, inputs: [{dataPoints: [A]}]}
"""
ONE_LINE = """\
models: {First: {file: m.onnx, inputs: &i [{dataPoints: [{name: A, scal: 10}]}], outputs: [X]}, \
Second: {file: m.onnx, inputs: *i, outputs: [X]}, Third: {file: m.onnx, inputs: [{dataPoints: [A]}], outputs: [X]}}
"""


@pytest.fixture
def load(tmp_path):
    graphs.identity(tmp_path / "m.onnx", "1")

    def load(text):
        (tmp_path / "config.yaml").write_text(text)
        return load_config(tmp_path / "config.yaml")

    return load


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("text", [SHARED, MERGED, ONE_LINE], ids=["alias", "merge", "one line"])
def test_replay_refuses_each_model_that_shares_a_misspelt_key_and_no_other(load, tmp_path, text):
    config, data, out = load(text), tmp_path / "data.csv", tmp_path / "out.csv"
    data.write_text("A\n1\n2\n")
    for name in ("First", "Second"):
        result = command("replay", data, "-c", config.path, "--model", name, "--out", out)
        assert (result.exit_code, out.exists()) == (2, False)
        assert "unknown key `scal`" in result.stderr
    result = command("replay", data, "-c", config.path, "--model", "Third", "--out", out)
    assert (result.exit_code, len(out.read_text().splitlines())) == (0, 3)


def test_a_shared_fault_is_printed_once_and_listed_for_each_model(load):
    result = command("check", "-c", load(SHARED).path, "--json")
    listed = [(fault["model"], fault["kind"], fault["line"]) for fault in json.loads(result.stdout)["faults"]]
    assert listed == [("First", "setting", 5), ("Second", "setting", 5)]
    assert result.stderr.count("unknown key") == 1


def test_each_fault_has_its_model_and_kind(load):
    config = load("""\
server: {prot: 1}
models:
  Absent: {file: absent.onnx, inputs: [{dataPoints: [A]}], outputs: [X]}
  Wide: {file: m.onnx, inputs: [{dataPoints: [A]}], outputs: [{name: X, index: 5}]}
  Orphan: {file: m.onnx, inputs: [{dataPoints: [{name: A, source: No.Outputs.X}]}], outputs: [X]}
  Provider: {file: m.onnx, providers: [CANN], inputs: [{dataPoints: [A]}], outputs: [X]}
  Bare: {file: m.onnx, inputs: [{dataPoints: [A]}], outputs: [""]}
  Empty:
  Valid: {file: m.onnx, inputs: [{dataPoints: [A]}], outputs: [X]}
plcs: {Valid: {}}
""")
    load_models(config)
    assert {(fault.line, fault.model, fault.kind) for fault in config.report.faults} == {
        (1, None, FaultKind.SETTING),
        (3, "Absent", FaultKind.MODEL_FILE),
        (4, "Wide", FaultKind.MISMATCH),
        (5, "Orphan", FaultKind.SETTING),
        (6, "Provider", FaultKind.ENVIRONMENT),
        (7, "Bare", FaultKind.SETTING),
        (8, "Empty", FaultKind.SETTING),
        (10, None, FaultKind.SETTING),
    }
    assert len(config.report.of_model("Bare").faults) == 1
    assert config.report.of_model("Valid").faults == []


def test_a_fault_in_a_stored_copy_names_the_original(load, tmp_path):
    config, report = load(SHARED), Report(tmp_path)
    (tmp_path / "copy.onnx").write_bytes(b"cut")
    load_file(tmp_path / "copy.onnx", config.models["Third"], 1000, report, original=tmp_path / "m.onnx")
    assert report.faults[0].cause.startswith(f"{tmp_path / 'm.onnx'} (3 bytes)")


def test_the_same_meaning_compares_equal_however_it_is_written(load):
    text = "models: {M: {file: m.onnx, timeout: 700ms, inputs: [{dataPoints: [A]}], outputs: [X]}}"
    other = load("""\
# the same
server: {dataDir: data}
models:
  M:
    outputs: [{name: X, scale: 1.0}]
    inputs:
      - {type: Scalar, datapoints: [{name: A}]}
    timeout: 0.7s
    providers: [CPU]
    file: ./m.onnx
""")
    assert load(text) == other
    assert load(text.replace("[A]", "[{name: A, scale: 2}]")).models["M"] != other.models["M"]


def test_a_loaded_configuration_is_frozen(load):
    config = load(SHARED)
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.server = None
    with pytest.raises(TypeError):
        config.models["Other"] = config.models["Third"]
    with pytest.raises(pydantic.ValidationError):
        config.models["Third"].timeout = 1
    with pytest.raises(TypeError):
        config.models["Third"].inputs[0].data_points[0] = None
