"""Trains a NOx soft sensor for a gas turbine with numpy alone, serves it to a client, and replays two later years.

The data is the Gas Turbine CO and NOx Emission data set (UCI 551, CC BY 4.0) of Kaya, Tufekci and Uzun (2019),
doi:10.3906/elk-1807-87. The model is chosen and fitted on 2011 to 2013; only the replays read 2014 and 2015.
A last replay feeds some of the measured values back, as lab samples that correct the model.
"""

import argparse
import asyncio
import itertools
import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from asyncua import Client, ua
from onnx import numpy_helper

UNITS = {"AT": "degC", "AP": "mbar", "AH": "%", "AFDP": "mbar", "GTEP": "mbar"}
UNITS |= {"TIT": "degC", "TAT": "degC", "TEY": "MWh", "CDP": "mbar"}
TRAINING_YEARS, TEST_YEARS = (2011, 2012, 2013), (2014, 2015)
WIDTHS, PENALTIES = (16, 64, 256), (1e-4, 1e-3, 1e-2, 1e-1)
LAB_EVERY, LAB_DELAY = 24, 4  # rows: a sample a day, which takes four hours
COMMAND = [sys.executable, "-m", "opcua_onnx"]

GRAPH = """<ir_version: 9, opset_import: ["" : 17]>
nox (float[1, 9] sensors) => (float[1, 1] nox) {
    centred = Sub(sensors, mean)
    scaled = Div(centred, spread)
    mixed = Gemm(scaled, mixing, shift)
    hidden = Tanh(mixed)
    nox = Gemm(hidden, weights, bias)
}"""


def read_year(folder: Path, year: int) -> tuple[np.ndarray, np.ndarray]:
    table = np.genfromtxt(folder / f"gt_{year}.csv", delimiter=",", names=True, encoding="utf-8-sig")
    return np.column_stack([table[name] for name in UNITS]), table["NOX"]


def fit(years: list[tuple[np.ndarray, np.ndarray]], width: int, penalty: float) -> dict[str, np.ndarray]:
    """An extreme learning machine: one hidden layer of random weights, and ridge regression on it."""
    sensors, nox = (np.concatenate(part) for part in zip(*years, strict=True))
    random = np.random.default_rng(1)
    model = {"mean": sensors.mean(0), "spread": sensors.std(0)}
    model |= {"mixing": random.normal(0, 1 / 3, (len(UNITS), width)), "shift": random.normal(0, 1, width)}
    features = hidden(model, sensors)
    centred = features - features.mean(0)
    weights = np.linalg.solve(centred.T @ centred / len(nox) + penalty * np.eye(width), centred.T @ nox / len(nox))
    return model | {"weights": weights[:, None], "bias": np.array([nox.mean() - features.mean(0) @ weights])}


def hidden(model: dict[str, np.ndarray], sensors: np.ndarray) -> np.ndarray:
    return np.tanh((sensors - model["mean"]) / model["spread"] @ model["mixing"] + model["shift"])


def train(years: list[tuple[np.ndarray, np.ndarray]]) -> dict[str, np.ndarray]:
    """Each setting is fitted on all years but the last, and judged on the last. The best is fitted on all."""
    sensors, nox = years[-1]
    errors = {}
    for setting in itertools.product(WIDTHS, PENALTIES):
        model = fit(years[:-1], *setting)
        errors[setting] = np.abs(hidden(model, sensors) @ model["weights"][:, 0] + model["bias"] - nox).mean()
    width, penalty = min(errors, key=errors.get)
    print(f"Chose {width} hidden units and a penalty of {penalty:g}: MAE {errors[width, penalty]:.2f} on 2013")
    return fit(years, width, penalty)


def write(folder: Path, model: dict[str, np.ndarray], sensors: np.ndarray, endpoint: str) -> None:
    graph = onnx.parser.parse_model(GRAPH)
    graph.graph.initializer.extend(numpy_helper.from_array(x.astype(np.float32), name) for name, x in model.items())
    onnx.save(graph, folder / "nox.onnx")
    lines = ["server:", f"  endpoint: {endpoint}", "models:", "  Turbine:", "    file: nox.onnx", "    inputs:"]
    lines.append("      - dataPoints:  # outside what the model was trained on, its result is Uncertain")
    for (name, unit), column in zip(UNITS.items(), sensors.T, strict=True):
        lines.append(f'          - {{name: {name}, unit: "{unit}", range: [{column.min()}, {column.max()}]}}')
    lines += ["    outputs:", "      - {name: NOx, unit: mg/m3, correct: {gain: 0.3}}  # 0 until it gets lab samples"]
    (folder / "config.yaml").write_text("\n".join(lines) + "\n", "utf-8")


async def ask_server(endpoint: str, sensors: np.ndarray) -> tuple[float, int]:
    """What a PLC would do: write, Collect, Run, read."""
    async with Client(endpoint, timeout=30) as client:
        turbine = client.get_node("ns=3;s=Turbine")
        for name, value in zip(UNITS, sensors, strict=True):
            await client.get_node(f"ns=3;s=Turbine.Inputs.{name}").write_value(float(value), ua.VariantType.Float)
        await turbine.call_method("2:Collect")
        _, quality = await turbine.call_method("2:Run")
        return await client.get_node("ns=3;s=Turbine.Outputs.NOx").read_value(), quality


def serve(folder: Path, endpoint: str, sensors: np.ndarray, measured: float) -> None:
    command = [*COMMAND, "serve", "-c", folder / "config.yaml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            log = "".join(itertools.takewhile(lambda line: "serving" not in line, iter(server.stdout.readline, "")))
            try:
                nox, quality = asyncio.run(ask_server(endpoint, sensors))
            except OSError:
                sys.exit(f"The server did not start:\n{log}")
        finally:
            server.terminate()
    print(f"Served the last hour of 2013: NOx {nox:.2f} with Quality {quality}; measured {measured:.2f}")


def run_replay(file: Path, folder: Path, out: str, *options: str | Path) -> dict:
    command = [*COMMAND, "replay", file, "-c", folder / "config.yaml", "--truth", "NOx=NOX", "--out", folder / out]
    result = subprocess.run([*command, "--json", *options], stdout=subprocess.PIPE, check=False)
    if result.returncode:
        sys.exit(result.returncode)
    return json.loads(result.stdout)


def replay(data: Path, folder: Path, year: int, plot: bool) -> dict:
    drawing = ["--plot", folder / f"nox_{year}.png"] * plot
    report = run_replay(data / f"gt_{year}.csv", folder, f"nox_{year}.csv", *drawing)
    score = report["truth"]["NOx"]
    print(
        f"Replayed {year}: MAE {score['mae']:.2f}, bias {score['bias']:+.2f} "
        f"over {score['rows']:,} rows, {report['uncertain']:,} of them Uncertain"
    )
    return score


def replay_with_lab(data: Path, folder: Path) -> None:
    """Both years in one go, so that the bias carries on into the second."""
    rows = np.vstack([np.column_stack(read_year(data, year)) for year in TEST_YEARS]).tolist()
    lines = [",".join([*UNITS, "NOX", "Lab"])]
    lines += [",".join(map(str, [*row, "" if n % LAB_EVERY else row[-1]])) for n, row in enumerate(rows)]
    (file := folder / "with_lab.csv").write_text("\n".join(lines) + "\n", "utf-8")
    report = run_replay(file, folder, "nox_corrected.csv", "--lab", "NOx=Lab", "--lab-delay", str(LAB_DELAY))
    score, lab = report["truth"]["NOx"], report["lab"]["NOx"]
    print(
        f"Corrected by {lab['accepted']} lab samples, one in {LAB_EVERY} rows and {LAB_DELAY} rows late: "
        f"MAE {score['mae']:.2f}, bias {score['bias']:+.2f}. The paper's model had no such feedback."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with gt_2011.csv to gt_2015.csv")
    parser.add_argument("out", type=Path, help="a new or empty folder for the model, its configuration and the results")
    parser.add_argument("--plot", action="store_true", help="also draw each replay; needs matplotlib")
    arguments = parser.parse_args()
    data, folder = arguments.data, arguments.out
    if missing := [year for year in TRAINING_YEARS + TEST_YEARS if not (data / f"gt_{year}.csv").is_file()]:
        parser.error(f"{data} has no gt_{missing[0]}.csv: unpack UCI data set 551 there")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        parser.error(f"{folder} is in use: name a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        endpoint = f"opc.tcp://127.0.0.1:{probe.getsockname()[1]}"
    years = [read_year(data, year) for year in TRAINING_YEARS]
    write(folder, train(years), np.concatenate([sensors for sensors, _ in years]), endpoint)
    serve(folder, endpoint, years[-1][0][-1], years[-1][1][-1])
    scores = [replay(data, folder, year, arguments.plot) for year in TEST_YEARS]
    mae = sum(score["mae"] * score["rows"] for score in scores) / sum(score["rows"] for score in scores)
    print(f"2014 and 2015 together: MAE {mae:.2f} mg/m3. Kaya, Tufekci and Uzun (2019) report 7.91.")
    replay_with_lab(data, folder)


if __name__ == "__main__":
    main()
