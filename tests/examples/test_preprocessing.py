"""Models that need preprocessing, served from raw values by configuration alone."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import scipy.signal
import scipy.stats
import yaml
from click.testing import CliRunner
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from opcua_onnx.cli import main
from tests.support import graphs
from tests.support.needs import ROOT, corpus
from tests.support.rigs import HandClock
from tests.support.servers import write_config

PAGE = (ROOT / "docs" / "preprocessing.md").read_text("utf-8")
CASES = re.findall(r"^## (.+?)\n.*?```python\n(.*?)```\n\n```yaml\n(.*?)```", PAGE, re.M | re.S)


def test_every_block_of_the_page_is_run():
    assert 2 * len(CASES) == len(re.findall(r"^```\w", PAGE, re.M)) == 16


@pytest.mark.parametrize(("notebook", "settings"), [case[1:] for case in CASES], ids=[case[0] for case in CASES])
def test_the_yaml_feeds_what_the_notebook_fed(tmp_path, monkeypatch, notebook, settings):
    monkeypatch.chdir(tmp_path)
    random, times = np.random.default_rng(0), pd.date_range("2024-03-29", periods=72, freq="h", tz="UTC", name="time")
    columns = {"Flow": random.uniform(5, 50, 72), "Oil Temp": random.uniform(40, 80, 72)}
    df, x = pd.DataFrame(columns | {"Recipe": random.choice(["A", "B"], 72)}, times), random.normal(1, 2, 256)
    graphs.identity(tmp_path / "network.onnx", "1, 7, 33")
    names = {"np": np, "pd": pd, "json": json, "onnx": onnx, "scipy": scipy, "Path": Path, "df": df, "x": x}
    names |= {"StandardScaler": StandardScaler, "MinMaxScaler": MinMaxScaler}
    exec(notebook, names)
    expected, model = np.asarray(names["X"], float), yaml.safe_load(settings)
    is_burst = model["inputs"][0].get("type") == "array"
    (pd.DataFrame([x], columns=[f"Vibration[{n}]" for n in range(256)]) if is_burst else df).to_csv(
        "raw.csv", index=not is_burst
    )
    if not Path("model.onnx").exists():
        graphs.identity(
            tmp_path / "model.onnx", ", ".join(map(str, expected.shape if is_burst else expected.shape[1:]))
        )
    write_config(tmp_path, {"M": {"file": "model.onnx", "outputs": ["Fed"], **model}})

    result = CliRunner().invoke(main, ["replay", "raw.csv", "--out", "out.csv"], catch_exceptions=False)

    assert result.exit_code == 0, result.output
    with Path("out.csv").open() as file:
        fed = [json.loads(row["Fed"]) for row in csv.DictReader(file) if row["Fed"]]
    assert np.ravel(fed) == pytest.approx(expected.ravel(), rel=1e-4, abs=1e-4)


async def test_a_scikit_learn_pipeline_equals_pandas_live_and_in_replay(serve, tmp_path):
    from examples import train_heat_demand as example

    raw, time = example.make_data(), HandClock()
    expected = example.train(raw, tmp_path).predict(example.features(raw))
    assert example.replay(raw, tmp_path) == pytest.approx(expected, abs=1e-5)

    time.wall_offset, live = raw.index[0].as_unit("ns").value, []
    served = await serve(yaml.safe_load(example.CONFIG)["models"], clock=time.clock)
    for row in raw.to_dict("records"):
        await served.cycle("Heat", **row)
        live += filter(None, [await served.value("Heat.Outputs.Demand")])
        time.wall_offset += 3600 * 10**9
    assert live == pytest.approx(expected, abs=1e-5)


async def test_the_public_bearing_model_is_right_at_any_gain_and_offset(serve):
    data = json.loads((corpus() / "data" / "cwru_segments.json").read_text())
    z_score = {"z": "(Vibration - mean(Vibration)) / std(Vibration)"}
    model = {
        "file": str(corpus() / "models" / "cwru_wdcnn.onnx"),
        "inputs": [{"type": "array", "size": 2048, "dataPoints": ["Vibration"], "features": z_score}],
        "outputs": [{"name": "Fault", "transform": "argmax", "labels": data["classes"]}],
    }
    served, segments = await serve({"M": model}), [each for each in data["segments"] if each["trainedFaultSize"]]
    assert len(segments) == 12
    for gain, offset in ((0.3, 0), (1000, 32768), (0.001, -0.01)):
        for segment in segments:
            await served.cycle("M", Vibration=[gain * value + offset for value in segment["values"]])
            assert await served.values("M.Outputs.Fault", "M.Quality") == [segment["class"], 192]
