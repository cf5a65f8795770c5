import hashlib
import json
from pathlib import Path

import pytest

from tests.support import exports
from tests.support.exports import command, proposed
from tests.support.graphs import identity, write_graph
from tests.support.servers import run_command


def test_init_writes_a_relative_path_and_never_overwrites(tmp_path):
    identity(tmp_path / "my models" / "Pump v2.onnx")
    result = run_command("init", "my models/Pump v2.onnx", "-c", "plant/config.yaml", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    path = tmp_path / "plant" / "config.yaml"
    text = path.read_text()
    assert '  Pump_v2:\n    file: "../my models/Pump v2.onnx"\n' in text
    assert command("check", "-c", path).exit_code == 0

    again = command("init", identity(tmp_path / "other.onnx"), "-c", path)
    assert again.exit_code == 2 and "never overwrites" in again.stderr
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("declared", "wanted"),
    [
        ("?, 3", {"type": "scalar", "dataPoints": ["x_0", "x_1", "x_2"]}),
        ("?", {"type": "scalar", "dataPoints": ["x"]}),
        ("batch, 60, 2", {"type": "timeSeries", "size": 60, "layout": "channelsLast"}),
        ("1, 4, 4", {"type": "timeSeries", "size": 4, "layout": "channelsLast"}),
        ("?, 2, ?", {"type": "timeSeries", "size": 32, "layout": "channelsFirst"}),
        ("time, batch, 2", {"type": "timeSeries", "size": 32, "layout": "channelsLast"}),
        ("?, ?, 1", {"type": "timeSeries", "size": 32, "dataPoints": ["x"]}),
        ("1, 2, 4096", {"type": "array", "size": 4096, "layout": "channelsFirst"}),
        ("1, 300", {"type": "tensor", "shape": [1, 300]}),
        ("batch, num_channels, height, width", {"type": "tensor", "shape": [1, 3, 224, 224]}),
    ],
)
def test_the_type_of_input_follows_from_the_shape(tmp_path, declared, wanted):
    settings, text = proposed(identity(tmp_path / "m.onnx", declared), tmp_path)
    assert wanted.items() <= settings["inputs"][0].items()
    guessed = ("type:", "layout:", "size: 32", "shape: [1, 3, 224")
    assert all("# GUESS" in line for line in text.splitlines() if line.strip().startswith(guessed))


def test_a_convolution_shows_the_layout_and_trials_find_the_one_length_that_works(tmp_path):
    text = "g (float[?, 6, ?] x) => (float[?, 2] y) { c = Conv(x, K) f = Flatten(c) y = MatMul(f, W) }"
    settings, _ = proposed(exports.with_weights(tmp_path / "m.onnx", text, K=(4, 6, 3), W=(4 * 3, 2)), tmp_path)
    assert {"size": 5, "layout": "channelsFirst"}.items() <= settings["inputs"][0].items()


def states(settings):
    return {block["name"]: block["from"] for block in settings["inputs"] if block["type"] == "state"}


def test_state_with_unrelated_names_is_paired_by_the_graph(tmp_path):
    settings, _ = proposed(exports.lstm(tmp_path / "m.onnx"), tmp_path)
    assert states(settings) == {"a": "q", "b": "p"}
    assert (settings["inputs"][0]["type"], [output["tensor"] for output in settings["outputs"]]) == ("scalar", ["y"])


@pytest.mark.parametrize(
    ("inputs", "outputs", "body", "wanted"),
    [
        ("x c_in h_in", "y h_out c_out", "y = Neg(x) h_out = Add(x, h_in) c_out = Add(h_out, c_in)", "c_in h_in"),
        ("state x", "next_state y", "next_state = Add(x, state) y = Neg(next_state)", "state"),
        ("x hidden", "hidden_next", "hidden_next = Add(x, hidden)", "hidden"),
        ("input_1 input_2", "first stack", "stack = Add(input_1, input_2) first = Neg(stack)", "input_2"),
        ("left right", "sum", "sum = Add(left, right)", ""),
        ("left right", "left_out right_out", "left_out = Neg(left) right_out = Neg(right)", ""),
    ],
)
def test_state_is_paired_by_name_or_position_and_nothing_else_is(tmp_path, inputs, outputs, body, wanted):
    inputs, outputs = (", ".join(f"float[1, 4] {name}" for name in names.split()) for names in (inputs, outputs))
    settings, _ = proposed(write_graph(tmp_path / "m.onnx", f"g ({inputs}) => ({outputs}) {{ {body} }}"), tmp_path)
    pairs = {"c_in": "c_out", "h_in": "h_out", "state": "next_state", "hidden": "hidden_next", "input_2": "stack"}
    assert states(settings) == {name: pairs[name] for name in wanted.split()}


def test_a_graph_with_unsorted_nodes_keeps_its_inputs(tmp_path):
    text = "g (float[1] a, float[1] b) => (float[1] y) { y = Add(a, n) n = Neg(b) }"
    settings, _ = proposed(write_graph(tmp_path / "m.onnx", text), tmp_path)
    assert [block["type"] for block in settings["inputs"]] == ["scalar", "scalar"]


def test_a_setting_becomes_a_constant_to_fill_in_and_a_column_does_not(tmp_path):
    text = "g (float[1, 4] x, int64 k) => (float[1, 4] y) { f = Cast <to = 1> (k) y = Mul(x, f) }"
    settings, text = proposed(write_graph(tmp_path / "m.onnx", text), tmp_path)
    assert settings["inputs"][1]["type"] == "constant" and "value: 1  # FILL IN" in text

    settings, text = proposed(exports.one_hot(tmp_path / "columns.onnx"), tmp_path)
    assert [block["dataPoints"] for block in settings["inputs"]] == [["Pressure"], ["Recipe"], ["Shift"]]
    assert "FILL IN" not in text


def test_where_no_trial_gets_through_the_file_says_what_to_fill_in(tmp_path):
    text = """g (float[1, 4] x, int64 k) => (float[1] y) <int64 by = {100}> {
        at = Sub(k, by) y = Gather <axis = 1> (x, at)
    }"""
    path = tmp_path / "config.yaml"
    result = command("init", write_graph(tmp_path / "m.onnx", text), "-c", path)
    assert result.exit_code == 2 and "fill in" in result.stdout and "trial run" in result.stderr
    path.write_text(path.read_text().replace("value: 1  # FILL IN", "value: 102  #"))
    assert command("check", "-c", path).exit_code == 0


@pytest.mark.parametrize(
    "labels", ['["no", "bearing: outer", "010"]', "{1: 'bearing: outer', 0: 'no', 2: '010'}", "no, bearing: outer, 010"]
)
def test_names_come_from_the_metadata(tmp_path, labels):
    text = "g (float[1, 2] x) => (float[1, 3] logits) { logits = MatMul(x, W) }"
    metadata = {"labels": labels, "feature_names": '["3rd Floor.Pressure", "ON"]'}
    settings, _ = proposed(exports.with_weights(tmp_path / "m.onnx", text, metadata, W=(2, 3)), tmp_path)
    assert settings["inputs"][0]["dataPoints"] == ["3rd Floor.Pressure", "ON"]
    by_transform = {output.get("transform"): output for output in settings["outputs"]}
    assert by_transform.keys() == {None, "argmax", "softmax"}
    assert by_transform["argmax"]["labels"] == ["no", "bearing: outer", "010"]


def test_a_zipmap_gets_an_output_for_each_class(tmp_path):
    settings, _ = proposed(exports.zipmap(tmp_path / "m.onnx", ["seal", "none"]), tmp_path)
    classes = {output["name"]: output.get("class") for output in settings["outputs"]}
    assert classes.items() >= {"y_seal": "seal", "y_none": "none"}.items()


def test_an_output_with_no_form_is_left_out_where_there_is_another(tmp_path):
    text = "g (float[2] x) => (bfloat16[2] b, float[2] y) { b = Cast <to = 16> (x) y = Neg(x) }"
    settings, text = proposed(write_graph(tmp_path / "m.onnx", text), tmp_path)
    assert {output["tensor"] for output in settings["outputs"]} == {"y"} and "# b is a tensor(bfloat16)" in text


def test_inspect_reports_the_file_and_times_a_run(tmp_path):
    text = "g (float[batch, 2] x) => (float[batch, 3] y) { y = MatMul(x, W) }"
    file = exports.with_weights(tmp_path / "m.onnx", text, {"trained": "[2024]"}, external=True, W=(2, 3))
    digest = hashlib.sha256(Path(file).read_bytes()).hexdigest()

    report = json.loads(command("inspect", file, "--json").stdout)
    assert (report["digest"], report["opsets"]["ai.onnx"], report["metadata"]) == (digest, 17, {"trained": "[2024]"})
    assert report["externalData"] == ["weights.data"] and report["secondsPerRun"] > 0
    tensors = [(t["name"], t["dataType"], t["shape"], t["trialShape"]) for t in report["inputs"] + report["outputs"]]
    assert tensors == [("x", "FLOAT", ["batch", 2], [1, 2]), ("y", "FLOAT", ["batch", 3], [1, 3])]
    shown = command("inspect", file).stdout
    assert all(words in shown for words in (digest, "ai.onnx 17", "trained: [2024]", "[batch, 3]", "ms on one CPU"))
