"""The request sequences that are timed, each checked against ONNX Runtime first.

predict    one Call with 16 floats, 4 floats back
cycle      Write 16 tags, Collect, Run, Read 4 outputs: four round trips
array      the same with three arrays of 2,048 floats
handshake  Write 16 tags and Request, Read 4 outputs and Ack: two round trips
"""

import time
from pathlib import Path

import numpy as np
from asyncua import ua

from benchmarks.networks import OUTPUTS, RANDOM, TAGS, write_network
from benchmarks.wire import FLOAT, Wire

SHAPES = {"mlp": ([16], [64, 64, 4]), "vib": ([2048, 3], [32, 4])}
MODELS = {
    "mlp": {"file": "mlp.onnx", "inputs": [{"dataPoints": TAGS}], "outputs": OUTPUTS},
    "vib": {
        "file": "vib.onnx",
        "inputs": [{"type": "array", "size": 2048, "dataPoints": TAGS[:3]}],
        "outputs": OUTPUTS,
    },
}

Sequences = list[list[bytes]]


def write_networks(folder: Path) -> dict:
    return {name: write_network(folder / f"{name}.onnx", *shape) for name, shape in SHAPES.items()}


def checked(wire: Wire, workload: str, networks: dict) -> Sequences:
    """Eight encoded sequences with different inputs."""
    model, sequences = "vib" if workload == "array" else "mlp", []
    outputs = [f"{model}.Outputs.{output['name']}" for output in OUTPUTS]
    if workload == "handshake":  # or the first Request might be no change
        wire.send(wire.write({f"{model}.Commands.Request": ua.Variant(0, ua.VariantType.UInt32)}))
    for number, x in enumerate(np.float32(RANDOM.normal(size=(8, *SHAPES[model][0]))), 1):
        inputs = {f"{model}.Inputs.x{i}": ua.Variant(column, FLOAT) for i, column in enumerate(x.T.tolist())}
        if workload == "predict":
            steps = [wire.call(model, "Predict", *inputs.values())]
        elif workload == "handshake":
            request = {f"{model}.Commands.Request": ua.Variant(number, ua.VariantType.UInt32)}
            steps = [wire.write(inputs | request), wire.read([*outputs, f"{model}.Commands.Ack"])]
        else:
            steps = [wire.write(inputs), wire.call(model, "Collect"), wire.call(model, "Run"), wire.read(outputs)]
        last = play(wire, steps)
        if workload == "predict":
            answer = [value.Value for value in wire.decode(last, ua.CallResponse).Results[0].OutputArguments]
        else:
            answer = wire.values(last)
        np.testing.assert_allclose(answer[:4], networks[model].run(None, {"x": x})[0], atol=1e-4)
        sequences.append(steps)
    return sequences


def play(wire: Wire, steps: list[bytes]) -> bytes:
    for step in steps:
        last = wire.send(step)
    # A handshake reads until Ack, whose value precedes two timestamps and the diagnostics, is its Request.
    while len(steps) == 2 and last[-24:-20] != steps[0][-8:-4]:
        last = wire.send(steps[1])
    return last


def measure(wire: Wire, sequences: Sequences, seconds: float) -> list[float]:
    """The microseconds that each sequence took."""
    times: list[float] = []
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        start = time.perf_counter_ns()
        play(wire, sequences[len(times) % len(sequences)])
        times.append((time.perf_counter_ns() - start) / 1000)
    return times


def summary(times: list[float]) -> str:
    return f"median {np.median(times):6.0f} us   p99 {np.percentile(times, 99):6.0f} us"
