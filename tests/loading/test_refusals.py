"""What `check` says about a model that cannot be served, or not as configured."""

import onnx
import pytest

from tests.support import exports
from tests.support.exports import check, command, model
from tests.support.graphs import identity, write_graph

TWO = {"dataPoints": ["A", "B"]}
WINDOW = {"type": "timeSeries", "size": 5, **TWO}


def assert_refused(result, *words):
    """One fault: a cause and a remedy."""
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 2), result.output
    assert all(word in result.stderr for word in words), result.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("g (float[2] x) => (bfloat16[2] y) { y = Cast <to = 16> (x) }", ["`y`", "bfloat16"]),
        ("g (bfloat16[2] x) => (float[2] y) { y = Cast <to = 1> (x) }", ["`x`", "bfloat16"]),
        ("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }", ["`y`", "seq(tensor(float))"]),
    ],
)
def test_a_type_with_no_opc_ua_form(tmp_path, text, words):
    file = write_graph(tmp_path / "m.onnx", text)
    assert_refused(check(tmp_path, model(file, TWO)), "m.onnx", "no OPC UA form", *words)
    assert_refused(command("init", file, "-c", tmp_path / "new.yaml"), "m.onnx", "no OPC UA form", *words)
    assert not (tmp_path / "new.yaml").exists()
    assert "no OPC UA form" in command("inspect", file).stdout


def _too_new(path):
    write_graph(path, "g (float[2] x) => (float[2] y) { y = Identity(x) }", opset=99)


def _too_new_format(path):
    graph = onnx.load(path)
    graph.ir_version = 99
    path.write_bytes(graph.SerializeToString())


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (_too_new, ["opset 99", "runs up to"]),
        (_too_new_format, ["IR version 99", "reads up to"]),
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), ["truncated"]),
        (lambda path: path.write_bytes(b""), ["0 bytes"]),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), ["git lfs pull"]),
        (lambda path: path.unlink(), ["cannot read"]),
        (lambda path: path.with_name("weights.data").unlink(), ["`W`", "weights.data", "missing"]),
        (lambda path: path.with_name("weights.data").write_bytes(b"1234"), ["`W`", "weights.data", "truncated"]),
        (lambda path: write_graph(path, "g (float[2] x) => (float[2] y) { y = Mystery(x) }"), ["Mystery"]),
    ],
)
def test_a_file_that_cannot_be_loaded(tmp_path, damage, words):
    path = tmp_path / "m.onnx"
    exports.with_weights(path, "g (float[2] x) => (float[2] y) { y = Add(x, W) }", external=True, W=(2,))
    damage(path)
    for result in (
        check(tmp_path, model(str(path), TWO)),
        command("inspect", path),
        command("init", path, "-c", tmp_path / "new.yaml"),
    ):
        assert_refused(result, "m.onnx", *words)


@pytest.mark.parametrize(
    ("declared", "block", "words", "mended"),
    [
        ("1, 2, 5", WINDOW, ["[5, 2]", "[1, 2, 5]", "`layout: channelsFirst`"], {"layout": "channelsFirst"}),
        ("1, 5, 2", WINDOW | {"layout": "nchw"}, ["`layout: channelsLast`"], {"layout": "channelsLast"}),
        ("1, 10", WINDOW, ["[5, 2]", "[1, 10]", "`reshape: [1, 10]`"], {"reshape": [1, 10]}),
        ("1, 8, 2", WINDOW, ["`size: 8`"], {"size": 8}),
        ("batch, 2", WINDOW, ["`reshape: [5, 2]`"], {"reshape": [5, 2]}),
        ("N", TWO, ["`reshape: [2]`"], {"reshape": [2]}),
        ("1, 3", TWO, ["Name 3 datapoints"], {"dataPoints": ["A", "B", "C"]}),
        ("10", WINDOW | {"reshape": [11]}, ["10 elements", "`reshape: [10]`"], {"reshape": [10]}),
        ("2", TWO | {"dataType": "DOUBLE"}, ["Write FLOAT"], {"dataType": "float32"}),
    ],
)
def test_a_misfit_names_the_line_that_mends_it(tmp_path, declared, block, words, mended):
    file = identity(tmp_path / "m.onnx", declared)
    assert_refused(check(tmp_path, model(file, block)), *words)
    assert check(tmp_path, model(file, block | mended)).exit_code == 0


@pytest.mark.parametrize(
    ("block", "output", "words"),
    [
        ({"type": "tensor", "shape": [2**31] * 2, "dataPoints": ["T"]}, "Y", ["maxTensorBytes"]),
        ({"type": "constant", "shape": [2**31] * 2, "value": 0}, "Y", ["maxTensorBytes"]),
        ({"type": "tensor", "shape": [0, 2], "dataPoints": ["T"]}, "Y", ["`shape`", "greater than 0"]),
        ({"type": "constant", "value": 300}, "Y", ["300", "INT8"]),
        ({"dataPoints": [{"name": "A", "dataType": "INT16", "constant": 300}]}, "Y", ["`constant`", "300", "INT8"]),
        ({"dataPoints": [{"name": "A", "dataType": "STRING"}]}, "Y", ["text and numbers"]),
        (TWO, {"name": "Y", "index": 2}, ["`index` 2", "0 to 1"]),
        (TWO, {"name": "Y", "transform": "argmax", "labels": ["a", "b", "c"]}, ["2 classes", "3 labels"]),
        (TWO, {"name": "Y", "tensor": "z"}, ["no output `z`"]),
    ],
)
def test_settings_that_the_model_rules_out(tmp_path, block, output, words):
    assert_refused(check(tmp_path, model(identity(tmp_path / "m.onnx", "?, ?", "int8"), block, [output])), *words)


def test_a_state_must_come_back_in_its_own_shape(tmp_path):
    text = "g (float[2] x, float[2, 3] h) => (float[2] y, float[3, 2] t) { y = Identity(x) t = Transpose(h) }"
    inputs = [{"name": "x", **TWO}, {"name": "h", "type": "state", "from": "t"}]
    assert_refused(check(tmp_path, model(write_graph(tmp_path / "m.onnx", text), inputs)), "[2, 3]", "[3, 2]")


@pytest.mark.parametrize(
    ("declared", "size", "word", "layout"), [("1, 2, 2", 2, "square", "nhwc"), ("?, 2, ?", 5, "batch", "nchw")]
)
def test_a_window_that_may_be_the_wrong_way_round_gets_a_warning(tmp_path, declared, size, word, layout):
    file, block = identity(tmp_path / "m.onnx", declared), WINDOW | {"size": size}
    result = check(tmp_path, model(file, block))
    assert result.exit_code == 0 and "warning" in result.output and word in result.output.partition("warning")[2]
    assert "warning:" not in check(tmp_path, model(file, block | {"layout": layout}) | {"maxAge": "1s"}).output


def test_the_trial_run_finds_a_dynamic_batch_that_works_only_at_one(tmp_path):
    text = "g (float[batch, 2] x) => (float[1, 2] y) <int64[2] to = {1, 2}> { y = Reshape(x, to) }"
    file = write_graph(tmp_path / "m.onnx", text)
    onnx.checker.check_model(file)
    assert check(tmp_path, model(file, TWO)).exit_code == 0
    assert_refused(check(tmp_path, model(file, WINDOW | {"reshape": [5, 2]})), "m.onnx", "trial run on x [5, 2]")


def test_the_trial_run_tries_zeros_then_ones_then_initial_values(tmp_path):
    def dividing(divisor):
        text = f"g (int32[1] x) => (int32[1] y) {{ less = Mul(x, x) d = Sub(less, x) y = Div(x, {divisor}) }}"
        return write_graph(tmp_path / "m.onnx", text)

    assert check(tmp_path, model(dividing("x"), {"dataPoints": ["A"]})).exit_code == 0
    assert_refused(check(tmp_path, model(dividing("d"), {"dataPoints": ["A"]})), "trial run", "`initial`")
    assert check(tmp_path, model(dividing("d"), {"dataPoints": [{"name": "A", "initial": 2}]})).exit_code == 0


def test_dynamic_axes_in_any_spelling_and_weights_listed_as_inputs(tmp_path):
    text = "g (float[a, b, c] x, float[2] W) => (float[?, ?, ?] y) { y = Add(x, W) }"
    graph = onnx.load(file := exports.with_weights(tmp_path / "m.onnx", text, W=(2,)))
    axes = graph.graph.input[0].type.tensor_type.shape.dim
    axes[0].dim_param, axes[1].dim_value = "", -1
    onnx.save(graph, file)
    result = check(tmp_path, model(file, WINDOW))
    assert result.exit_code == 0 and "timeSeries [5, 2], fed as [1, 5, 2]" in result.output
