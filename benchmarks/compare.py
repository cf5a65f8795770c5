"""Times this server beside a textbook asyncua server and a node-opcua one, in alternating rounds.

python -m benchmarks.compare [--runs 3]
"""

import argparse
import contextlib
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.processes import free_port, our_server, started
from benchmarks.wire import Wire
from benchmarks.workloads import MODELS, checked, measure, summary, write_networks

HERE = Path(__file__).resolve().parent
PEERS = {"asyncua": [sys.executable, HERE / "textbook_server.py"], "node-opcua": ["node", HERE / "node_server.js"]}
TARGETS = {"predict": (2, 1.5), "cycle": (3, 2), "array": (3, 2)}
ROUNDS, SECONDS = 6, 0.4


def one_run() -> dict[tuple[str, str], list[float]]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        networks, ports = write_networks(folder), {name: free_port() for name in PEERS}
        for name, command in PEERS.items():
            stack.enter_context(started([*command, str(ports[name])], folder))
        ports["opcua-onnx"], _ = stack.enter_context(our_server(folder, MODELS))
        wires = {name: Wire(port) for name, port in ports.items()}
        work = {(name, load): checked(wire, load, networks) for name, wire in wires.items() for load in TARGETS}
        times = defaultdict(list)
        for round_number in range(ROUNDS):
            for (name, load), sequences in work.items():
                measured = measure(wires[name], sequences, SECONDS)
                times[name, load] += measured if round_number else []  # the first round warms up
        return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = [one_run() for _ in range(parser.parse_args().runs)]
    for name, load in runs[0]:
        print(f"{name:11} {load:8} {summary([time for run in runs for time in run[name, load]])}")
    for load, targets in TARGETS.items():
        for peer, target in zip(PEERS, targets, strict=True):
            ratios = [np.median(run[peer, load]) / np.median(run["opcua-onnx", load]) for run in runs]
            status = "met" if np.median(ratios) >= target else "MISSED"
            each = ", ".join(f"{ratio:.2f}" for ratio in ratios)
            print(f"{load:8} against {peer:11} {np.median(ratios):.2f}x ({each})   target {target}x {status}")


if __name__ == "__main__":
    main()
