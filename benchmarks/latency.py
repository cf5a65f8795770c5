"""Round trips of this server alone: plain, under SignAndEncrypt, and with 20 subscribers. Then timer jitter.

python -m benchmarks.latency
"""

import contextlib
import multiprocessing
import socket
import tempfile
import threading
import time
import timeit
from pathlib import Path

import numpy as np
from asyncua import ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256

from benchmarks.networks import OUTPUTS
from benchmarks.processes import our_server
from benchmarks.wire import FLOAT, Wire
from benchmarks.workloads import MODELS, checked, measure, summary, write_networks
from opcua_onnx.access.certificates import own_identity
from tests.support import graphs

SECONDS, SUBSCRIBERS = 2, 20


def follow(port: int, ready, received) -> None:
    """In a process of its own: sessions that each sample the outputs and two status tags every 100 ms."""

    def subscriber() -> None:
        wire = Wire(port)
        paths = [*(f"mlp.Outputs.{output['name']}" for output in OUTPUTS), "mlp.Quality", "mlp.RunCount"]
        wire.subscribe([wire.node(path) for path in paths], interval=100, sampling=100)
        ready.release()
        with contextlib.suppress(ConnectionError):
            while True:
                count, _ = wire.publish()
                with received.get_lock():
                    received.value += count

    threads = [threading.Thread(target=subscriber, daemon=True) for _ in range(SUBSCRIBERS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def echo(connection: socket.socket) -> None:
    while connection.recv(1):
        connection.send(b"!")


def floor() -> None:
    """What this computer takes for a round trip between two processes that do nothing else."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as near:
        server = multiprocessing.Process(target=echo, args=(listener.accept()[0],), daemon=True)
        server.start()
        times = timeit.repeat(lambda: near.send(b"?") and near.recv(1), number=1, repeat=20_000)
        server.terminate()
    print(f"{'an empty round trip':27} {summary(np.array(times) * 1e6)}")


def round_trips(folder: Path, networks: dict) -> None:
    client, server = own_identity(folder / "client", []), own_identity(folder / "data", [])
    (folder / "data/pki/trusted").mkdir()
    (folder / "data/pki/trusted/client.der").write_bytes(client.certificate_file.read_bytes())
    with our_server(folder, MODELS, security={"modes": ["None", "SignAndEncrypt"], "anonymous": "operator"}) as (
        port,
        _,
    ):
        policy = SecurityPolicyBasic256Sha256(
            server.certificate, client.certificate, client.key, ua.MessageSecurityMode.SignAndEncrypt
        )
        plain = Wire(port)

        def report(label: str, wire: Wire) -> None:
            for load in ("predict", "cycle", "array", "handshake"):
                print(f"{label:16} {load:10} {summary(measure(wire, checked(wire, load, networks), SECONDS))}")

        report("plain", plain)
        report("SignAndEncrypt", Wire(port, policy))
        ready, received = multiprocessing.Semaphore(0), multiprocessing.Value("q", 0)
        multiprocessing.Process(target=follow, args=(port, ready, received), daemon=True).start()
        for _ in range(SUBSCRIBERS):
            assert ready.acquire(timeout=60)
        report(f"{SUBSCRIBERS} subscribers", plain)
        print(f"the subscribers got {received.value} notifications")


def jitter(folder: Path, neighbour: bool) -> None:
    """How far the time stamps of a 10 ms collect timer lie from an even grid."""
    models = {"mlp": MODELS["mlp"] | {"collect": {"every": "10ms"}, "run": {"everyCollects": 1}}}
    models["slow"] = graphs.pair(
        graphs.slow(folder / "slow.onnx"), collect={"every": "100ms"}, run={"everyCollects": 1}
    )
    with our_server(folder, models) as (port, _):
        wire = Wire(port)
        values = {f"mlp.Inputs.x{i}": 0.5 for i in range(16)} | (
            {"slow.Inputs.A": 1e6, "slow.Inputs.B": 0.0} if neighbour else {}
        )
        wire.send(wire.write({path: ua.Variant(value, FLOAT) for path, value in values.items()}))
        time.sleep(1)
        wire.subscribe([wire.node("mlp.Diagnostics.CollectCount")], interval=1000)
        bodies = [wire.publish()[1] for _ in range(10)]
        missed, duration = wire.values(wire.send(wire.read(["mlp.Diagnostics.MissedCollectCount", "slow.RunDuration"])))
    messages = [wire.decode(body, ua.PublishResponse).Parameters.NotificationMessage for body in bodies]
    stamps = [
        item.Value.SourceTimestamp.timestamp()
        for message in messages
        for item in message.NotificationData[0].MonitoredItems
    ]
    phases = np.exp(2j * np.pi * (np.array(stamps) - stamps[0]) / 0.01)
    off = np.abs(np.angle(phases / phases.mean())) / (2 * np.pi) * 10_000
    label = f"beside a model busy for {duration / 1e6:.0f} ms a run" if neighbour else "alone"
    print(f"timer jitter {label}: {summary(off)}   {missed} missed, {len(stamps)} served")


def main() -> None:
    floor()
    with tempfile.TemporaryDirectory() as name:
        round_trips(Path(name), write_networks(Path(name)))
        for neighbour in (False, True):
            jitter(Path(name), neighbour)


if __name__ == "__main__":
    main()
