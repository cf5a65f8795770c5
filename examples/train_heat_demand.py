"""Trains a scikit-learn model whose preprocessing stays outside the ONNX file, and replays it from raw values.

It needs pandas, scikit-learn and skl2onnx. The data is made up, so the score says nothing of real plants.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

ZONE, PRODUCTS = "Europe/Berlin", ["Butter", "Cheese", "Milk"]

# Each feature is a line of `features` below.
CONFIG = f"""\
models:
  Heat:
    file: heat.onnx
    files: {{fit: scaler.json}}
    timeZone: {ZONE}
    maxAge: 2h
    dataPoints: [{{name: Product, dataType: STRING}}]
    inputs:
      - type: timeSeries
        size: 6
        dataPoints: [Outside, Throughput]
        features:
          OutsideMean: mean(Outside)
          ThroughputMean: mean(Throughput[-3:])
          ThroughputLag: Throughput[-3]
          Kind: category(Product, {json.dumps(PRODUCTS)})
          Daytime: cos(2 * pi * hour()[-1] / 24)
        scaler: {{mean: fit.mean, std: fit.std}}
    outputs: [{{name: Demand, unit: MW}}]
"""


def features(raw: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "OutsideMean": raw["Outside"].rolling(6).mean(),
        "ThroughputMean": raw["Throughput"].rolling(3).mean(),
        "ThroughputLag": raw["Throughput"].shift(2),
        "Kind": raw["Product"].map(PRODUCTS.index),
        "Daytime": np.cos(2 * np.pi * raw.index.tz_convert(ZONE).hour / 24),
    }
    return pd.DataFrame(columns).dropna()


def make_data() -> pd.DataFrame:
    """Ten days of a dairy, hour by hour, across the change to summer time."""
    random, times = np.random.default_rng(1), pd.date_range("2024-03-26", periods=240, freq="h", tz="UTC", name="time")
    columns = {"Outside": random.normal(8, 4, 240).round(1), "Throughput": random.uniform(20, 60, 240).round(1)}
    return pd.DataFrame(columns | {"Product": random.choice(PRODUCTS, 240)}, times)


def train(raw: pd.DataFrame, folder: Path) -> Pipeline:
    """Writes the network, the scaler and the configuration."""
    table = features(raw)
    demand = 1 + table @ [-0.05, 0.03, 0.01, 0.2, -0.3] + np.random.default_rng(2).normal(0, 0.05, len(table))
    pipeline = make_pipeline(StandardScaler(), Ridge()).fit(table, demand)
    scaler, network = pipeline[0], to_onnx(pipeline[-1], np.zeros((1, table.shape[1]), np.float32))
    (folder / "heat.onnx").write_bytes(network.SerializeToString())
    (folder / "scaler.json").write_text(json.dumps({"mean": scaler.mean_.tolist(), "std": scaler.scale_.tolist()}))
    (folder / "config.yaml").write_text(CONFIG)
    return pipeline


def replay(raw: pd.DataFrame, folder: Path) -> np.ndarray:
    """The results of the rows that have one."""
    raw.to_csv(folder / "raw.csv")
    arguments = ["replay", folder / "raw.csv", "-c", folder / "config.yaml", "--out", folder / "demand.csv"]
    subprocess.run([sys.executable, "-m", "opcua_onnx", *arguments], check=True)
    return pd.read_csv(folder / "demand.csv")["Demand"].dropna().to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder for the model, its configuration and the results")
    folder = parser.parse_args().out
    if folder.exists():
        parser.error(f"{folder} exists: name a new folder")
    folder.mkdir(parents=True)
    raw = make_data()
    expected = train(raw, folder).predict(features(raw))
    print(f"The replay differs from the pipeline by at most {np.abs(replay(raw, folder) - expected).max():.1e}.")


if __name__ == "__main__":
    main()
