import re
import socket

import pytest

from opcua_onnx.config.faults import FaultError
from opcua_onnx.config.loader import load_config
from opcua_onnx.loading.models import load_models
from tests.support import graphs
from tests.support.servers import run_command

VALID = """\
server:
  endpoint: opc.tcp://127.0.0.1:4840
models:
  M:
    file: m.onnx
    timeout: 1s
    inputs:
      - type: scalar
        dataPoints:
          - A
          - B
    outputs:
      - name: X
        index: 1
"""


@pytest.fixture
def faults(tmp_path):
    def faults(content):
        graphs.times(tmp_path / "m.onnx")
        path = tmp_path / "config.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        try:
            config = load_config(path)
            load_models(config)
            config.report.raise_faults()
        except FaultError as error:
            return error.faults
        return ()

    return faults


def test_the_sample_is_valid(faults):
    assert faults(VALID) == ()


@pytest.mark.parametrize(
    ("old", "new", "line", "cause", "remedy"),
    [
        ("timeout", "timout", 6, "unknown key `timout`", "Did you mean timeout?"),
        ("timeout: 1s", "file: m.onnx", 6, "`file` is given twice", "line 5"),
        ("timeout: 1s", "timeout: 1000", 6, "not a duration", "100ms"),
        ("timeout: 1s", "timeout: 0s", 6, "`0s`", "above zero"),
        ("timeout: 1s", "timeout:", 6, "has no value", "remove it"),
        ("timeout: 1s", "timeout: [1s]", 6, "single value", "Remove the list"),
        ("timeout: 1s", "threads: 1,5", 6, "`1,5`", "whole number"),
        ("timeout: 1s", "threads: 1e-1", 6, "`1e-1`", "whole number"),
        ("timeout: 1s", "collect: {every: 10us}", 6, "faster than a timer", "1ms"),
        ("timeout: 1s", "collect: {onChange: a}", 6, "no datapoint `a`", "Did you mean A?"),
        ("timeout: 1s", "run: {every: 1s, everyCollects: 2}", 6, "exclude each other", "Keep one"),
        ("timeout: 1s", "run: 1s", 6, "`run` cannot be `1s`", "{key: value}"),
        ("timeout: 1s", "remote: {url: 'http://127.0.0.1:1', model: m}", 6, "exclude each other", "Keep one"),
        ("    timeout", "\ttimeout", 6, "not valid YAML", "tab"),
        ("timeout: 1s", "timeout:\xa01s", 7, "not valid YAML", "Line 6 has a no-break space"),
        ("server:", "```yaml\nserver:", 1, "not valid YAML", "Markdown"),
        ("m.onnx", '"C:\\models\\m.onnx"', 5, "not valid YAML", "single quotes"),
        ("m.onnx", '"models\\01.onnx"', 5, "gives a NUL", "single quotes"),
        ("m.onnx", "absent.onnx", 5, "absent.onnx", ""),
        ("m.onnx", "config.yaml", 5, "config.yaml", ""),
        ("  M:", "  Models:", 4, "name of a folder", "another name"),
        ("  M:", "  M.1:", 4, "cannot be a name", "letters"),
        ("127.0.0.1", "0.0.0.0", 2, "not a loopback address", "modes: [SignAndEncrypt]"),
        ("opc.tcp", "http", 2, "not an address", "opc.tcp://"),
        ("4840", "70000", 2, "not an address", "opc.tcp://"),
        ("scalar", "series", 8, "`series`", "timeSeries"),
        ("scalar", "array", 8, "needs `size`", "Add `size:`"),
        ("type: scalar", "size: 5", 8, "means nothing to a scalar", "type: array"),
        ("type: scalar", "computeDelay: -1", 8, "`-1`", "greater than or equal to 0"),
        ("type: scalar", "dataType: REAL", 8, "not a data type", "FLOAT"),
        ("type: scalar", "dataType: DOUBLE", 8, "is FLOAT [2]", "Write FLOAT"),
        ("type: scalar", "type: array\n        size: 3", 9, "[3, 2]", "size"),
        ("type: scalar", "type: timeSeries\n        size: 3", 9, "[3, 2]", "size"),
        ("- B", "- B\n          - C", 9, "this forms [3]", "Name 2 datapoints"),
        ("- B", "- {name: B, range: [5, 1]}", 11, "range of `B` is empty", "low end first"),
        ("- B", "- {name: B, range: [5]}", 11, "low and a high", "[0, 120]"),
        ("- B", "- {name: B, scale: nan}", 11, "`nan`", "finite"),
        ("- B", '- {name: B, description: "\\ud800"}', 11, "half a character", "Type the character"),
        ("- B", "- {unit: bar}", 11, "`name` is missing", "Add `name:`"),
        ("- B", "-", 11, "`name` is ''", "not empty"),
        ("index: 1", "index: 2", 14, "past the end", "0 to 1"),
        ("index: 1", "unit: %", 14, "not valid YAML", "Quote"),
        ("index: 1", "labels: [a, b]", 14, "argmax", "transform: argmax"),
        ("index: 1", "index: 1\n      - X.ChangeTime", 15, "NodeId of two nodes", "Rename"),
        ("index: 1", "index: 1\n      - X", 15, "NodeId of two nodes", "Rename"),
    ],
)
def test_a_fault_has_its_line_cause_and_remedy(faults, old, new, line, cause, remedy):
    assert old in VALID
    found = faults(VALID.replace(old, new))
    assert {fault.line for fault in found} == {line}, found
    assert any(cause in fault.cause and fault.remedy and remedy in fault.remedy for fault in found), found


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no `key: value` lines"),
        (b"- a\n- b\n", "no `key: value` lines"),
        (b"server:\n", "no `models`"),
        (b"models: [M]\n", "must map names"),
        (b"models: {M: }\n", "`M` cannot be empty"),
        (b"models: &a [*a]\n", "nested too deeply"),
        (b"models: {}\n---\nmodels: {}\n", "another document"),
        (b"\x81\x8d\xff", "not text in"),
        (b"models: \x07\n", "U+0007"),
    ],
)
def test_a_file_that_is_no_configuration(faults, content, cause):
    (fault,) = faults(content)
    assert cause in fault.cause


def test_a_file_of_mixed_encodings_is_refused_with_the_advice_to_save_it_again(tmp_path):
    (tmp_path / "config.yaml").write_bytes(b"\xef\xbb\xbf" + VALID.encode() + b"        unit: \xb0C\n")
    report = load_config(tmp_path / "config.yaml").report
    assert [fault.line for fault in report.faults] == [1]
    assert [warning.remedy for warning in report.warnings] == ["Save it as UTF-8."]


def test_inputs_must_agree_on_the_compute_delay(faults):
    text = VALID.replace("- type: scalar", "- {dataPoints: [A], computeDelay: 1}\n      - computeDelay: 2")
    assert any(fault.line == 9 and "same delay" in fault.remedy for fault in faults(text))


def test_a_misspelt_server_key_keeps_commands_from_using_the_default_folder(tmp_path):
    (tmp_path / "config.yaml").write_text(VALID.replace("endpoint: opc.tcp://127.0.0.1:4840", "datadir: elsewhere"))
    assert not load_config(tmp_path / "config.yaml").server_is_valid


def test_serve_reports_all_faults_at_once_and_exits_with_2(tmp_path):
    graphs.times(tmp_path / "m.onnx")
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "m.onnx").read_bytes()[:40])
    others = """\
  Absent: {file: absent.onnx, inputs: [{type: sclar}], outputs: [X]}
  Corrupt: {file: cut.onnx, inputs: [{dataPoints: [A]}], outputs: [X]}
  Misfit: {file: m.onnx, inputs: [{dataPoints: [A]}], outputs: [X]}
  Misfit: {}
plc: {}
"""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        text = VALID.replace("4840", str(taken.getsockname()[1])).replace("1s", "1").replace("index: 1", "index: 2")
        (tmp_path / "config.yaml").write_text(text + others)
        result = run_command("serve", cwd=tmp_path, timeout=120)

    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(r"(config\.yaml:\d+: .+\n    \S.+\n)+", result.stderr), result.stderr
    assert re.findall(r"^config\.yaml:(\d+)", result.stderr, re.MULTILINE) == "2 6 14 15 15 16 17 18 19".split()  # noqa: SIM905
    assert "is in use" in result.stderr
    assert not (tmp_path / "data").exists()


def test_a_missing_configuration_is_named(tmp_path):
    result = run_command("serve", cwd=tmp_path, timeout=120)
    assert (result.returncode, result.stderr.partition(":")[0]) == (2, "config.yaml")
    assert "-c" in result.stderr
