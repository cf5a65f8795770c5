"""Deploys a 50 MB model over SignAndEncrypt from another folder, while a client calls the live one 100 times a second.

python -m benchmarks.deploy
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from asyncua import ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256

from benchmarks.networks import OUTPUTS, RANDOM, TAGS, write_network
from benchmarks.processes import cpu_seconds, our_server
from benchmarks.wire import FLOAT, Wire
from opcua_onnx.access.certificates import own_identity

PERIOD, LATE = 0.01, 0.1  # seconds
PASSWORD = "only for this benchmark"


class Caller(threading.Thread):
    """Writes the inputs and calls Collect and Run, and checks each result against both networks."""

    def __init__(self, wire: Wire, networks: list) -> None:
        super().__init__(daemon=True)
        self.phase, self.times, self.lost, self.served = "before", defaultdict(list), defaultdict(int), {}
        self._wire, self._inputs = wire, np.float32(RANDOM.normal(size=(8, len(TAGS))))
        self.results = [[network.run(None, {"x": x})[0][0] for network in networks] for x in self._inputs]

    def run(self) -> None:
        wire = self._wire
        rest = [wire.call("M", "Collect"), wire.call("M", "Run"), wire.read(["M.Outputs.y0", "M.Quality"])]
        writes = [
            wire.write({f"M.Inputs.{tag}": ua.Variant(value, FLOAT) for tag, value in zip(TAGS, x, strict=True)})
            for x in self._inputs.tolist()
        ]
        while phase := self.phase:
            turn, start = len(self.times[phase]) % len(writes), time.perf_counter()
            *_, run, read = [wire.send(step) for step in (writes[turn], *rest)]
            self.times[phase].append(seconds := time.perf_counter() - start)
            value, quality = wire.values(read)
            is_good = wire.decode(run, ua.CallResponse).Results[0].StatusCode.is_good() and quality == 192
            found = [at for at, right in enumerate(self.results[turn]) if is_good and abs(value - right) < 1e-4]
            self.lost[phase] += not found
            self.served[phase] = ("old", "new")[found[0]] if found else "?"
            time.sleep(max(0, PERIOD - seconds))


def command(folder: Path, *arguments: str) -> str:
    environment = os.environ | {"OPCUA_ONNX_PASSWORD": PASSWORD, "PYTHONPATH": str(Path(__file__).parents[1])}
    line = [sys.executable, "-m", "opcua_onnx", *arguments]
    done = subprocess.run(
        line, cwd=folder, env=environment, input=PASSWORD, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def main(plant: Path, office: Path) -> None:
    networks = [
        write_network(plant / "m.onnx", [16], [64, 64, 4]),
        write_network(office / "new.onnx", [16], [3530, 3530, 4]),
    ]
    server, client = (own_identity(folder / "data", ["127.0.0.1"]) for folder in (plant, office))
    for folder, other in ((plant, client), (office, server)):
        (folder / "data/pki/trusted").mkdir()
        (folder / "data/pki/trusted/other.der").write_bytes(other.certificate_file.read_bytes())
        (folder / "config.yaml").write_text("server: {}")
    command(plant, "user", "add", "ada", "--role", "engineer", "--password-stdin")
    models = {"M": {"file": "m.onnx", "deploy": True, "inputs": [{"dataPoints": TAGS}], "outputs": OUTPUTS}}
    with our_server(plant, models, security={"modes": ["SignAndEncrypt"], "anonymous": "engineer"}) as (port, process):
        secured = server.certificate, client.certificate, client.key, ua.MessageSecurityMode.SignAndEncrypt
        caller, spent = Caller(Wire(port, SecurityPolicyBasic256Sha256(*secured)), networks), {}
        url = f"opc.tcp://127.0.0.1:{port}"
        deploy = "deploy", "--model", "M", "--endpoint", url, "--user", "ada"

        def compare() -> None:
            time.sleep(5)
            found = json.loads(command(office, "status", url, "--user", "ada", "--json"))["models"][0]["candidate"]
            right = np.mean([abs(old - new) for old, new in caller.results])
            print(f"Differences.y0 is {found['differences']['y0']:.3f} over {found['runCount']} runs;", end=" ")
            print(f"ONNX Runtime gives {right:.3f} for the eight inputs.")

        def roll_back() -> None:
            wire = Wire(port, SecurityPolicyBasic256Sha256(*secured))
            assert wire.decode(wire.send(wire.call("M", "Rollback")), ua.CallResponse).Results[0].StatusCode.is_good()

        caller.start()
        for phase, act in {
            "before": lambda: time.sleep(5),
            "upload, Stage": lambda: command(office, *deploy, "new.onnx", "--shadow"),
            "shadow": compare,
            "Promote": lambda: command(office, *deploy, "--promote"),
            "Rollback": roll_back,
        }.items():
            caller.phase, start, cpu = phase, time.monotonic(), cpu_seconds(process.pid)
            act()
            spent[phase] = time.monotonic() - start, cpu_seconds(process.pid) - cpu
            time.sleep(0.3)
        caller.phase = ""
        caller.join()
    print(f"The upload has {(office / 'new.onnx').stat().st_size / 1e6:.0f} MB. Late is over {LATE * 1000:g} ms.")
    for phase, (seconds, cpu) in spent.items():
        times = np.array(caller.times[phase]) * 1000
        print(
            f"{phase:14} {seconds:5.1f} s, {cpu:4.1f} s of the server's CPU, {len(times):5} cycles,"
            f" {caller.lost[phase]} lost or wrong, {(times > LATE * 1000).sum()} late; median {np.median(times):4.1f},"
            f" p99 {np.percentile(times, 99):5.1f}, longest {times.max():5.1f} ms; then {caller.served[phase]}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        main(Path(first), Path(second))
