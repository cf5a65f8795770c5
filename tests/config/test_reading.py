"""Configurations as editors save them and people type them."""

import codecs
import re

import pytest

from opcua_onnx.config import schema
from opcua_onnx.config.fields import Section
from opcua_onnx.config.loader import load_config
from opcua_onnx.core.plan import InputKind
from opcua_onnx.core.tensors.operand import DataType
from tests.support.needs import ROOT

SAMPLE = """\
models:
  Pump:
    file: pump.onnx
    inputs:
      - dataPoints: [{name: Öltemperatur, unit: °C}]
    outputs: [Wear]
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "config.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        config = load_config(path)
        config.report.raise_faults()
        return config

    return read


@pytest.fixture
def model(read):
    def model(settings="", inputs="dataPoints: [A]"):
        return read(f"models:\n  M: {{file: m.onnx, inputs: [{{{inputs}}}], outputs: [X], {settings}}}").models["M"]

    return model


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (b"", "cp1252"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_every_common_encoding_and_line_end_gives_the_same(read, mark, encoding, newline):
    (point,) = read(mark + SAMPLE.replace("\n", newline).encode(encoding)).models["Pump"].inputs[0].data_points
    assert (point.name, point.unit, point.line()) == ("Öltemperatur", "°C", 5)


@pytest.mark.parametrize(("encoding", "warned"), [("gbk", True), ("utf-8", False), ("utf-16", False)])
def test_a_file_that_is_not_unicode_gets_a_warning(read, encoding, warned):
    warnings = read(SAMPLE.replace("Öltemperatur", "温度").encode(encoding)).report.warnings
    assert any("Windows-1252" in each.cause and "UTF-8" in each.remedy for each in warnings) == warned


def test_names_that_yaml_would_take_for_other_things_stay_text(model):
    names = ["NO", "on", "010", "1e3", "null", "1.10", "2024-01-02", "12:30", "3rd Floor.Room 301.Pressure"]
    points = model(inputs=f"dataPoints: [{', '.join(names)}]").inputs[0].data_points
    assert [point.name for point in points] == names


def test_numbers_are_read_as_people_mean_them(model):
    point = "{name: A, scale: 1e-3, offset: -.5, range: [+1, 1E3]}"
    read = model("logger: {maxBytes: 1.5e9, keepRunning: yes}", f"type: array, size: 010, dataPoints: [{point}]")
    (point,) = read.inputs[0].data_points
    assert (point.scale, point.offset, point.range, read.inputs[0].size) == (0.001, -0.5, (1, 1000), 10)
    assert (read.logger.max_bytes, read.logger.keep_running) == (1_500_000_000, True)


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("5ns", 5e-9), ("5us", 5e-6), ("5\u00b5s", 5e-6), ("5\u03bcs", 5e-6), ("100 ms", 0.1), (".5s", 0.5), ("2m", 120)],
)
def test_durations(model, typed, seconds):
    assert model(f"timeout: {typed}").timeout == pytest.approx(seconds)


def test_other_spellings_are_accepted(model):
    typed = "type: timesSeries, size: 2, layout: NCHW, dataType: float32, datapoints: [{name: A, dataType: Int16}]"
    (block,) = model(inputs=typed).inputs
    assert (block.type, block.layout, block.data_type) == (InputKind.TIME_SERIES, "channelsFirst", DataType.FLOAT)
    assert block.data_points[0].data_type is DataType.INT16


def test_anchors_and_merges_share_settings(read):
    text = SAMPLE.replace("Pump:", "Pump: &pump") + "  Spare:\n    <<: *pump\n    file: spare.onnx\n"
    spare = read(text).models["Spare"]
    assert (spare.file.name, spare.outputs[0].name) == ("spare.onnx", "Wear")


def test_the_defaults_and_paths_relative_to_the_file(read, tmp_path):
    config = read(SAMPLE)
    pump = config.models["Pump"]
    assert (config.server.endpoint.url, config.data_dir) == ("opc.tcp://127.0.0.1:4840", tmp_path / "data")
    assert (config.resolve(pump.file), pump.timeout, pump.threads) == (tmp_path / "pump.onnx", 10, 1)
    assert [provider.name for provider in pump.providers] == ["CPU"]


def test_a_datapoint_that_is_named_twice_in_one_input_gets_a_warning(read):
    (warning,) = read(SAMPLE.replace("[{name", "[P, P, {name")).report.warnings
    assert (warning.line, warning.cause) == (5, "`P` feeds 2 places of one input")


def test_a_name_with_a_separate_accent_gets_a_warning(read):
    (warning,) = read(SAMPLE.replace("Ö", "O\u0308")).report.warnings
    assert (warning.line, "O\\u0308ltemperatur" in warning.cause) == (5, True)


def test_the_manual_names_every_key():
    named = set(re.findall(r"\w+", " ".join(re.findall("`.+?`", (ROOT / "docs/configuration.md").read_text("utf-8")))))
    sections = [kind for kind in vars(schema).values() if isinstance(kind, type) and issubclass(kind, Section)]
    keys = {field.alias for section in sections for field in section.model_fields.values()}
    assert "computeDelay" in keys
    assert keys - named == set()
