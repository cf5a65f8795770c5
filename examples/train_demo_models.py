"""Trains the demo's three models on the simulated pump, with numpy alone, and writes them to examples/models.

The data and its labels come from the simulation in opcua_onnx/demo/pump.py, so the scores say nothing of real pumps.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from opcua_onnx.demo import pump

RANDOM = np.random.default_rng(1)
SAMPLES, HELD_OUT, WINDOW = 4000, 500, 20


def random_state() -> pump.State:
    damage, cavitation = (RANDOM.uniform(0.2, 1) * (RANDOM.random() < 0.4) for _ in range(2))
    return pump.State(RANDOM.uniform(0.8, 1), RANDOM.uniform(0.6, 1.2), damage, cavitation)


def readings(state: pump.State, *names: str) -> list:
    measured = pump.measure(state, RANDOM)
    return [measured[name] for name in names]


def logistic_regression(features: np.ndarray, labels: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method with a little ridge. Gives the weights and the bias."""
    x = np.c_[features, np.ones(len(features))]
    train, weights = x[HELD_OUT:], np.zeros(x.shape[1])
    for _ in range(30):
        p = 1 / (1 + np.exp(-train @ weights))
        curvature = (train.T * p * (1 - p)) @ train + np.eye(len(weights))
        weights -= np.linalg.solve(curvature, train.T @ (p - labels[HELD_OUT:]) + weights)
    print(f"{name}: {np.mean((x[:HELD_OUT] @ weights > 0) == labels[:HELD_OUT]):.1%} right on held-out simulated data")
    return weights[:-1, None], weights[-1:]


def save(path: Path, text: str, **weights: np.ndarray) -> None:
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 17]>' + text)
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(value), name) for name, value in weights.items())
    model.doc_string = "Trained on a simulated pump."
    onnx.checker.check_model(model)
    onnx.save(model, path)


def train_efficiency(folder: Path) -> None:
    """Scalar input: a soft sensor with one hidden layer, of which only the output weights are fitted."""
    states = [random_state() for _ in range(SAMPLES)]
    x = np.array([readings(s, "Speed", "Flow", "SuctionPressure", "DischargePressure", "Power") for s in states])
    y = np.array([[100 * state.efficiency] for state in states])
    mean, spread = x.mean(0), x.std(0)
    first, bias = RANDOM.normal(0, 0.3, (5, 48)), RANDOM.normal(0, 0.5, 48)
    hidden = np.tanh((x - mean) / spread @ first + bias)
    train = hidden[HELD_OUT:]
    second = np.linalg.solve(train.T @ train + 0.01 * np.eye(48), train.T @ (y[HELD_OUT:] - y.mean()))
    error = np.abs(hidden[:HELD_OUT] @ second + y.mean() - y[:HELD_OUT]).mean()
    print(f"efficiency: off by {error:.2f} points on held-out simulated data")
    graph = """efficiency (float[batch, 5] readings) => (float[batch, 1] efficiency) {
        centred = Sub(readings, mean)
        scaled = Div(centred, spread)
        summed = Gemm(scaled, first, bias)
        hidden = Tanh(summed)
        efficiency = Gemm(hidden, second, level)
    }"""
    save(
        folder / "efficiency.onnx",
        graph,
        mean=mean,
        spread=spread,
        first=first,
        bias=bias,
        second=second,
        level=[y.mean()],
    )


def bearing_features(burst: np.ndarray) -> list[float]:
    """The same lines as the Bearing model's `features` in config.yaml."""
    power = np.abs(np.fft.rfft(burst * np.hanning(256))) ** 2
    f = np.fft.rfftfreq(256, 1 / 5000)
    ringing = np.log(np.mean(power[np.abs(f - 1600) < 250]))
    noise = np.log(np.mean(power[(f > 200) & (np.abs(f - 1600) > 500)]))
    return [ringing - noise, noise]


def train_bearing(folder: Path) -> None:
    """Array input with features: how far the housing's ringing stands above the noise of a vibration burst."""
    states = [random_state() for _ in range(SAMPLES)]
    features = np.array([bearing_features(readings(state, "Vibration")[0]) for state in states])
    damaged = np.array([state.bearing_damage > 0 for state in states])
    weights, bias = logistic_regression(features, damaged, "bearing")
    # A false alarm costs trust, so the limit is moved to where one in a thousand of the noisiest healthy bursts passes.
    noisy = [bearing_features(readings(pump.State(state.speed, 1, 0, 1), "Vibration")[0]) for state in states]
    bias -= np.percentile(noisy @ weights + bias, 99.9)
    print(f"bearing: finds {np.mean(features[damaged] @ weights + bias > 0):.1%} of the damaged bursts")
    graph = """bearing (float[batch, 2] features) => (float[batch, 2] logits) {
        logits = Gemm(features, weights, bias)
    }"""
    save(folder / "bearing.onnx", graph, weights=np.c_[0 * weights, weights], bias=[0, *bias])


def train_cavitation(folder: Path) -> None:
    """Time-series input: how unsteady the two pressures are over a window."""
    states = [random_state() for _ in range(SAMPLES)]
    windows = np.array([[readings(s, "SuctionPressure", "DischargePressure") for _ in range(WINDOW)] for s in states])
    differences = np.diff(np.eye(WINDOW), axis=0)
    features = np.log(np.mean((differences @ windows) ** 2, 1) + 1e-6)
    weights, bias = logistic_regression(features, np.array([state.cavitation > 0 for state in states]), "cavitation")
    graph = """cavitation (float[batch, 20, 2] pressures) => (float[batch, 1] risk) {
        steps = MatMul(differences, pressures)
        squared = Mul(steps, steps)
        energy = ReduceMean <axes = [1], keepdims = 0> (squared)
        raised = Add(energy, floor)
        features = Log(raised)
        logit = Gemm(features, weights, bias)
        risk = Sigmoid(logit)
    }"""
    save(folder / "cavitation.onnx", graph, differences=differences, floor=[1e-6], weights=weights, bias=bias)


if __name__ == "__main__":
    target = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "models"
    target.mkdir(exist_ok=True)
    for train in (train_efficiency, train_bearing, train_cavitation):
        train(target)
