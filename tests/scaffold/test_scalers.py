"""What `init` makes of the files beside a model."""

import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from opcua_onnx.cli import main
from tests.support import graphs


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Gives what it printed and, with the scaler's lines switched on, what the model is fed for [3, 30]."""
    monkeypatch.chdir(tmp_path)
    graphs.identity(tmp_path / "m.onnx")

    def run():
        result, config = CliRunner().invoke(main, ["init", "m.onnx"]), tmp_path / "config.yaml"
        assert (result.exit_code, "plausible, wrong results" in result.output) == (0, True), result.output
        config.write_text(re.sub(r"# ((files|scaler): )", r"\1", config.read_text()))
        (tmp_path / "raw.csv").write_text("x_0,x_1\n3,30\n")
        replayed = CliRunner().invoke(main, ["replay", "raw.csv", "--out", "out.csv"])
        assert replayed.exit_code == 0, replayed.output
        config.unlink()
        return result.output, json.loads((tmp_path / "out.csv").read_text().split('"')[1])

    return run


@pytest.mark.parametrize(
    "content",
    [
        {"mean_": [1, 10], "scale_": [2, 10], "var_": [4, 100]},
        {"y_mean": 5, "y_std": 1, "x_mean": [1, 10], "x_std": [2, 10]},
        {"pre processing": {"mu": [1, 10], "sigma": [2, 10]}},
        {"min_": [-0.5, -1], "scale_": [0.5, 0.1], "data_min_": [1, 10], "data_max_": [3, 20]},
    ],
)
def test_a_json_file_becomes_a_commented_scaler(init, tmp_path, content):
    (tmp_path / "my stats.json").write_text(json.dumps(content))
    (tmp_path / "broken.json").write_text("{")
    output, fed = init()
    assert ("my stats.json" in output, fed) == (True, [1, 2])


def test_an_npz_file_too_but_not_one_of_another_length(init, tmp_path):
    np.savez(tmp_path / "a.npz", mean=[1, 2, 3], std=[1, 1, 1])
    assert init()[1] == [3, 30]
    np.savez(tmp_path / "b.npz", mean=[1, 10], std=[2, 10])
    assert init()[1] == [1, 2]


def test_a_pickle_gets_the_line_that_converts_it(init, tmp_path):
    from sklearn.preprocessing import StandardScaler

    (tmp_path / "scaler.pkl").write_bytes(pickle.dumps(StandardScaler().fit([[-1, 0], [3, 20]])))
    output, fed = init()
    assert fed == [3, 30]
    subprocess.run([sys.executable, "-c", re.search("import joblib.*", output)[0]], check=True)
    assert init()[1] == [1, 2]
