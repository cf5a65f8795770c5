"""Each remedy that `check` prints is followed as it is written, and must end in the right values."""

import ast
import csv
import re

import numpy as np
import pytest
import yaml

from tests.support import exports
from tests.support.exports import check, command, model, proposed
from tests.support.graphs import identity, write_graph

SIGNALS = "ABCD"
TABLE = 100 * np.arange(1, 5) + np.arange(8)[:, None]  # A is 100, 101, ... and B is 200, 201, ...


def replayed(folder, settings, data=None):
    """The outputs of each row that has some."""
    rows = [",".join(SIGNALS), *(",".join(map(str, row)) for row in TABLE)]
    (folder / "data.csv").write_text(data or "\n".join(rows))
    assert check(folder, settings).exit_code == 0
    result = command("replay", folder / "data.csv", "-c", folder / "config.yaml", "--out", folder / "out.csv")
    assert result.exit_code == 0, result.output
    _, *results = csv.reader((folder / "out.csv").read_text().splitlines())
    return [outputs for _quality, _error, *outputs in results if outputs[0]]


def newest(folder, settings, data=None):
    return np.ravel(ast.literal_eval(replayed(folder, settings, data)[-1][0])).tolist()


def window(size, count, **keys):
    return {"type": "timeSeries", "size": size, "dataPoints": list(SIGNALS[:count]), **keys}


def followed(block, remedy):
    """What someone writes who does as the remedy says, and takes the first of any alternatives."""
    block = {key: value for key, value in block.items() if f"Remove `{key}`" not in remedy}
    if named := re.search(r"[Nn]ame (\d+) datapoints?( as scalars)?", remedy):
        block["dataPoints"] = list(SIGNALS[: int(named[1])])
        if named[2]:
            return {"dataPoints": block["dataPoints"]}
    for line in reversed(re.findall(r"`(\w+: [^`]+)`", remedy.partition("To feed a batch")[0])):
        block |= yaml.safe_load(line)
    return block


def mended(folder, file, block):
    """One remedy must be enough, and leave nothing to warn of."""
    result = check(folder, model(file, block) | {"maxAge": "1h"})
    assert result.exit_code == 2 or "warning:" in result.stdout
    (remedy,) = re.findall(r"^    ([A-Z].*)", result.output, re.MULTILINE)
    settings = model(file, followed(block, remedy)) | {"maxAge": "1h"}
    result = check(folder, settings)
    assert result.exit_code == 0 and "warning:" not in result.output, (remedy, result.output)
    return settings, remedy


BY_ROW, BY_SIGNAL = TABLE[-4:, :3], TABLE[-4:, :3].T


@pytest.mark.parametrize(
    ("declared", "block", "right"),
    [
        ("batch, 4, 3", window(4, 2), BY_ROW),
        ("batch, 4, 3", window(6, 2), BY_ROW),  # as many elements as the model takes
        ("batch, 4, 3", window(6, 2, reshape=[1, 4, 3]), BY_ROW),  # which fits, and is only warned of
        ("batch, 4, 3", window(12, 1), BY_ROW),
        ("batch, 4, 3", window(5, 3), BY_ROW),
        ("batch, 4, 3", window(4, 3, layout="channelsFirst"), BY_ROW),
        ("batch, 4, 3", window(4, 3, reshape=[5]), BY_ROW),
        ("batch, 4, 3", window(4, 3, reshape=[1, 12]), BY_ROW),
        ("?, 4, 3", window(6, 2), BY_ROW),
        ("4, 3", window(6, 2), BY_ROW),
        ("1, 1, 4, 3", window(6, 2), BY_ROW),
        ("batch, time, 3", window(4, 2), BY_ROW),
        ("batch, time, 3", window(6, 2), TABLE[-6:, :3]),
        ("batch, 4, channels", window(6, 3), BY_ROW),
        ("batch, 3, 4", window(4, 3), BY_SIGNAL),
        ("batch, 3, 4", window(4, 3, reshape=[1, 3, 4]), BY_SIGNAL),  # a reshape in place of a transposition
        ("batch, 3, 4", window(4, 2), BY_SIGNAL),
        ("batch, 3, 4", window(5, 3), BY_SIGNAL),
        ("batch, 3, 4", window(6, 2), BY_SIGNAL),
        ("batch, 3, 4", window(6, 2, layout="channelsFirst"), BY_SIGNAL),
        ("batch, 3, time", window(4, 2), BY_SIGNAL),
        ("batch, 4, 1", window(4, 2), TABLE[-4:, 0]),
        ("batch, 1, 4", window(2, 2), TABLE[-4:, 0]),
        ("1, 12", window(4, 3), BY_ROW),
        ("1, 4", window(6, 1), TABLE[-4:, 0]),
        ("batch, 4", window(6, 2), TABLE[-1]),
        ("batch, 2", window(6, 2), TABLE[-1, :2]),
        ("batch, 2, 2, 3", window(4, 3), BY_ROW),
        ("batch, 3, 2, 2", window(4, 3), BY_SIGNAL),
        ("batch, 3", {"dataPoints": ["A", "B"]}, TABLE[-1, :3]),
        ("batch, 2", {"dataPoints": list(SIGNALS)}, TABLE[-1, :2]),
        ("1, 2, 2", {"dataPoints": list(SIGNALS)}, TABLE[-1]),
    ],
)
def test_a_remedy_for_a_shape_puts_each_signal_into_its_own_channel(tmp_path, declared, block, right):
    settings, _ = mended(tmp_path, identity(tmp_path / "m.onnx", declared), block)
    assert newest(tmp_path, settings) == right.ravel().tolist()


def test_too_few_datapoints_are_told_as_channels(tmp_path):
    _, remedy = mended(tmp_path, identity(tmp_path / "m.onnx", "batch, 4, 3"), window(4, 2))
    assert remedy.startswith("The model has 3 channels, and 2 datapoints are named.")


def test_too_few_series_of_features_are_not_reshaped_either(tmp_path):
    block = window(7, 2, features={"a": "diff(A)", "b": "diff(B)"})
    said = check(tmp_path, model(identity(tmp_path / "m.onnx", "batch, 4, 3"), block)).stderr
    assert "3 channels, and 2 features" in said and "a series of 4" in said and "reshape" not in said


@pytest.mark.parametrize(
    "keys",
    [
        {"shape": [1, 2, 4, 3]},
        {"shape": [1, 4, 2, 3]},
        {"shape": [1, 5, 5, 3]},
        {"shape": [1, 5, 5, 3], "layout": "nchw"},
    ],
)
def test_a_remedy_for_an_image_keeps_its_pixels_whole(tmp_path, keys):
    block = {"type": "tensor", "dataPoints": ["P"], **keys}
    settings, _ = mended(tmp_path, identity(tmp_path / "m.onnx", "1, 3, 2, 4"), block)
    data = ",".join(f"P[{n}]" for n in range(24)) + "\n" + ",".join(map(str, range(24)))
    assert newest(tmp_path, settings, data) == np.arange(24).reshape(2, 4, 3).transpose(2, 0, 1).ravel().tolist()


@pytest.mark.parametrize(
    ("block", "output", "wrong", "right"),
    [
        ({"name": "Signals"}, {"tensor": "sum"}, "Signals", [314]),
        ({}, {"tensor": "summ"}, "summ", [314]),
        ({}, {"tensor": "sum", "bellow": 400}, "bellow", [1]),
        ({"features": {"First": "a * 2", "Second": "B"}}, {"tensor": "sum"}, "a", [421]),
        ({}, {"tensor": "sum", "formula": "sqr(value + 10)"}, "sqr", [18]),
    ],
)
def test_the_name_that_is_suggested_is_the_one_meant(tmp_path, block, output, wrong, right):
    text = (
        "g (float[2] signals) => (float[1] sum, float[1] most) { sum = ReduceSum(signals) most = ReduceMax(signals) }"
    )
    file = write_graph(tmp_path / "m.onnx", text)
    settings = model(file, {"dataPoints": ["A", "B"], **block}, [{"name": "Y", **output}])
    (meant,) = re.findall(r"Did you mean (\w+)", check(tmp_path, settings).stderr)
    assert newest(tmp_path, ast.literal_eval(re.sub(rf"(?<='){wrong}\b", meant, repr(settings)))) == right


def test_labels_name_an_integer_output_and_below_is_a_limit(tmp_path):
    data, block = "A,B\n1,5\n5,1\n9,1", {"dataPoints": ["A", "B"]}
    text = "g (float[1, 2] x) => (int64[1] y) { y = ArgMax <axis = 1, keepdims = 0> (x) }"
    labelled = model(write_graph(tmp_path / "label.onnx", text), block, [{"name": "C", "labels": ["ok", "worn"]}])
    assert replayed(tmp_path, labelled, data) == [["worn"], ["ok"], ["ok"]]
    limited = model(identity(tmp_path / "m.onnx"), block, [{"name": "Low", "index": 0, "below": 2}])
    assert replayed(tmp_path, limited, data) == [["1"], ["0"], ["0"]]

    labelled["outputs"][0]["transform"] = "argmax"
    assert "Remove `transform`" in check(tmp_path, labelled).stderr


def tree(path, operator, outputs, attributes):
    """One split of x at 0."""
    nodes = """nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [0, 0, 0],
        nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [0.0, 0.0, 0.0],
        nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0]"""
    names = ", ".join(re.findall(r"\] (\w+)", outputs))
    text = f"g (float[?, 1] x) => ({outputs}) {{ {names} = ai.onnx.ml.{operator} <{nodes}, {attributes}> (x) }}"
    return write_graph(path, text)


@pytest.mark.parametrize(
    ("point", "keys", "key"),
    [
        ({"scale": 22.360679775018234, "offset": -53399.539370721046}, {}, "offset"),
        ({}, {"scaler": {"mean": [2388.1], "std": [0.0447]}}, "scaler"),
        ({}, {"features": {"Speed": "A"}, "scaler": {"min": [2388.1], "max": [2388.2]}}, "scaler"),
    ],
)
def test_a_float_that_loses_digits_gets_a_warning_whose_remedy_gives_the_results_of_training(
    tmp_path, point, keys, key
):
    leaves = "n_targets = 1, target_treeids = [0, 0], target_nodeids = [1, 2], target_ids = [0, 0]"
    file = tree(
        tmp_path / "m.onnx", "TreeEnsembleRegressor", "float[?, 1] y", f"{leaves}, target_weights = [20.0, 30.0]"
    )
    point = {"name": "A", **point}
    settings = model(file, {"dataPoints": [point], **keys}) | {"maxAge": "1h"}
    said = check(tmp_path, settings).stdout
    assert f"`A` is a FLOAT, which loses digits under this `{key}`" in said and "`dataType: DOUBLE`" in said

    point["dataType"] = "DOUBLE"
    assert "warning:" not in check(tmp_path, settings).output
    results = replayed(tmp_path, settings, "A\n2388.06\n2388.09999\n2388.14")  # the second is 2388.1001 as a FLOAT
    assert [float(cell) for (cell,) in results] == [20, 20, 30]


@pytest.mark.parametrize(
    ("point", "warned"),
    [
        ({"scale": 10, "offset": -90000}, True),
        ({"scale": 10, "offset": -90000, "range": [9000, 9000.1]}, True),
        ({"scale": 10, "offset": -90000, "dataType": "FLOAT"}, False),
        ({"offset": 101325, "range": [0, 5e5]}, False),
        ({"offset": -273.15}, False),
    ],
)
def test_only_an_offset_that_cancels_digits_gets_the_warning(tmp_path, point, warned):
    settings = model(identity(tmp_path / "m.onnx", "1"), {"dataPoints": [{"name": "A", **point}]})
    assert ("loses digits" in check(tmp_path, settings).output) == warned
    if warned:
        settings["inputs"][0]["dataPoints"][0]["dataType"] = "DOUBLE"
        results = replayed(tmp_path, settings, "A\n9000.01\n9000.02")
        assert [float(cell) for (cell,) in results] == pytest.approx([0.1, 0.2])


def test_a_binary_forest_gives_its_labels(tmp_path):
    """As scikit-learn exports it: weights for one class only. ONNX Runtime 1.26 and 1.27 take them for margins."""
    leaves = "classlabels_int64s = [0, 1], class_treeids = [0, 0], class_nodeids = [1, 2], class_ids = [0, 0]"
    outputs = "int64[?] label, float[?, 2] scores"
    file = tree(tmp_path / "m.onnx", "TreeEnsembleClassifier", outputs, f"{leaves}, class_weights = [0.25, 0.75]")
    settings = model(file, {"dataPoints": ["A"]}, [{"name": "L", "tensor": "label"}, {"name": "P", "tensor": "scores"}])
    assert replayed(tmp_path, settings, "A\n-1\n1") == [["0", "[0.75, 0.25]"], ["1", "[0.25, 0.75]"]]


@pytest.mark.parametrize("count", [3, 5])
def test_init_finds_the_features_of_a_model_that_would_also_run_on_one_by_broadcasting(tmp_path, count):
    text = "g (float[?, ?] x) => (float[1, 1] y) { d = Sub(x, Trained) y = ReduceSumSquare(d) }"
    settings, _ = proposed(exports.with_weights(tmp_path / "m.onnx", text, Trained=(2, count)), tmp_path)
    (block,) = settings["inputs"]
    assert (block["type"], len(block["dataPoints"])) == ("scalar", count)
