"""Times `replay` on nine signals and a time, beside another checkout, and compares the results.

python -m benchmarks.replay OTHER_CHECKOUT [--rows 200000] [--rounds 3]
"""

import argparse
import filecmp
import json
import os
import statistics
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.networks import OUTPUTS, RANDOM, TAGS, write_network

SIGNALS = TAGS[:9]


def write_data(path: Path, rows: int) -> None:
    with path.open("w") as file:
        print("Time", *SIGNALS, sep=",", file=file)
        for row in range(rows):
            time = datetime.fromisoformat("2024-01-01") + timedelta(seconds=row)
            print(time, *(f"{value:.4f}" for value in RANDOM.normal(size=len(SIGNALS))), sep=",", file=file)


def replay(checkout: Path, folder: Path, data: str, out: str) -> tuple[float, float]:
    """The CPU seconds and the peak MiB of the whole command."""
    command = [sys.executable, "-m", "opcua_onnx", "replay", data, "-c", "config.yaml", "--out", out]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    checkouts = {"other": options.other, "this": Path(__file__).parents[1]}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_network(folder / "model.onnx", [len(SIGNALS)], [32, 1])
        model = {"file": "model.onnx", "inputs": [{"dataPoints": SIGNALS}], "outputs": OUTPUTS[:1]}
        (folder / "config.yaml").write_text(json.dumps({"models": {"M": model}}))
        write_data(folder / "long.csv", options.rows)
        write_data(folder / "short.csv", options.rows // 20)
        seconds: dict[str, list[float]] = {label: [] for label in checkouts}
        for _ in range(options.rounds):
            for label, checkout in checkouts.items():
                cpu, memory = replay(checkout, folder, "long.csv", f"{label}.csv")
                seconds[label].append(cpu)
                print(f"{label:5} {options.rows:9,} rows: {cpu:5.1f} s of CPU, {memory:.0f} MiB", flush=True)
            assert filecmp.cmp(folder / "other.csv", folder / "this.csv", shallow=False), "the results differ"
        cpu, memory = replay(checkouts["this"], folder, "short.csv", "short-out.csv")
        print(f"this  {options.rows // 20:9,} rows: {cpu:5.1f} s of CPU, {memory:.0f} MiB")
    share = statistics.median(seconds["this"]) / statistics.median(seconds["other"])
    print(f"The results are the same, byte for byte, in {share:.0%} of the CPU time.")


if __name__ == "__main__":
    main()
