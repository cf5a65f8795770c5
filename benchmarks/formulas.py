"""Ten statistics and three band sums of a burst of 2,048 samples: as `features`, and as hand-written numpy.

    python -m benchmarks.formulas

Both go from the raw samples to a scaled FLOAT tensor. They take turns, and a figure is the median CPU time.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from opcua_onnx.config.loader import load_config
from opcua_onnx.core.collect.feeding import Feeder
from opcua_onnx.loading.models import load_models
from tests.support import graphs
from tests.support.servers import write_config

SIZE, RATE, SPEED = 2048, 12000, 1772.0
MEAN, STD = np.arange(13.0), np.arange(1.0, 14)
FREQUENCIES = np.fft.rfftfreq(SIZE, 1 / RATE)  # a careful author computes what is constant only once
FIXED_MASKS = [(low <= FREQUENCIES) & (high > FREQUENCIES) for low, high in ((0, 500), (500, 2000), (2000, 6000))]
STATISTICS = {
    "Mean": "mean(x)",
    "Std": "std(x)",
    "Rms": "rms(x)",
    "Min": "min(x)",
    "Max": "max(x)",
    "Ptp": "ptp(x)",
    "MeanAbs": "mean(abs(x))",
    "Crest": "max(abs(x)) / Rms",
    "Skew": "skew(x)",
    "Kurtosis": "kurtosis(x)",
}
BANDS = {
    "fixed bands": [f"sum(spectrum[(f >= {a}) & (f < {b})])" for a, b in ((0, 500), (500, 2000), (2000, 6000))],
    "bands that follow the speed": [f"sum(spectrum[abs(f - {k} * Speed / 60) <= 10])" for k in (3.58, 5.42, 4.71)],
}


def by_hand(x, speed, follows):
    mean, std, rms, magnitude = np.mean(x), np.std(x), np.sqrt(np.mean(x * x)), np.abs(x)
    z = (x - mean) / std
    squares, spectrum = z * z, np.abs(np.fft.rfft(x))  # not z**3 and z**4, which would take several times as long
    masks = [np.abs(FREQUENCIES - k * speed / 60) <= 10 for k in (3.58, 5.42, 4.71)] if follows else FIXED_MASKS
    features = [mean, std, rms, np.min(x), np.max(x), np.ptp(x), np.mean(magnitude), np.max(magnitude) / rms]
    features += [np.mean(squares * z), np.mean(squares * squares) - 3, *(np.sum(spectrum[mask]) for mask in masks)]
    return ((np.array(features) - MEAN) / STD).astype(np.float32)


def feeder(folder, bands):
    block = {
        "type": "array",
        "size": SIZE,
        "dataPoints": ["x"],
        "let": {"spectrum": "abs(rfft(x))", "f": f"rfftfreq({SIZE}, 1 / {RATE})"},
        "features": STATISTICS | {f"Band{number}": text for number, text in enumerate(bands)},
        "scaler": {"mean": MEAN.tolist(), "std": STD.tolist()},
    }
    model = {"file": graphs.identity(folder / "m.onnx", "13"), "dataPoints": ["Speed"], "inputs": [block]}
    config = load_config(write_config(folder, {"M": model | {"outputs": ["Y"]}})[0])
    models = load_models(config)
    config.report.raise_faults()
    return Feeder(models["M"].plan)


def microseconds(work, calls=100):
    start = time.process_time()
    for _ in range(calls):
        work()
    return (time.process_time() - start) / calls * 1e6


def compare(label, formulas, x):
    buffers, follows = [x[:, None], np.array([SPEED])], label != "fixed bands"
    sides = lambda: formulas.prepare(buffers, {}, {}).tensors()["x"], lambda: by_hand(x, SPEED, follows)
    np.testing.assert_allclose(*(side() for side in sides), rtol=1e-6)
    turns = [[microseconds(side) for side in sides] for _ in range(41)]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    print(f"{label}: formulas {ours:.0f} us, numpy {theirs:.0f} us, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for label, bands in BANDS.items():
            compare(label, feeder(Path(folder), bands), np.random.default_rng(0).normal(size=SIZE))
