"""Time-series models of 16 tags and a 100-row window, each collecting and running at 10 Hz: CPU, memory, start-up.

python -m benchmarks.scale [--models 20 100 200]
"""

import argparse
import tempfile
import time
import timeit
from pathlib import Path

from asyncua import ua

from benchmarks.networks import OUTPUTS, RANDOM, TAGS, write_network
from benchmarks.processes import cpu_percent, cpu_seconds, megabytes, our_server
from benchmarks.wire import FLOAT, Wire
from opcua_onnx.app import assemble
from opcua_onnx.config.loader import load_config
from opcua_onnx.loading.models import load_models
from tests.support import graphs
from tests.support.servers import write_config

SECONDS = 10
TIMED = {"collect": {"every": "100ms"}, "run": {"everyCollects": 1}}
FIELDS = "EventId EventType SourceNode SourceName Time Message Severity RunId RunDuration OutputNames OutputValues"


def window_model(file: str, size: int = 100) -> dict:
    return {"file": file, "inputs": [{"type": "timeSeries", "size": size, "dataPoints": TAGS}], "outputs": OUTPUTS}


def under_load(folder: Path, count: int) -> None:
    names, start = [f"m{number}" for number in range(count)], time.monotonic()
    with our_server(folder, {name: window_model(f"{name}.onnx") | TIMED for name in names}) as (port, server):
        wire = Wire(port)
        ready = time.monotonic() - start
        for name in names:
            wire.send(wire.write({f"{name}.Inputs.{tag}": ua.Variant(RANDOM.normal(), FLOAT) for tag in TAGS}))
        time.sleep(11)  # the windows fill

        def total(tag: str) -> int:
            return sum(wire.values(wire.send(wire.read([f"{name}.{tag}" for name in names]))))

        def report(label: str, work) -> None:
            runs, missed, start = total("RunCount"), total("Diagnostics.MissedCollectCount"), time.monotonic()
            cpu, note = work()
            rate, missed = (
                (total("RunCount") - runs) / (time.monotonic() - start),
                total("Diagnostics.MissedCollectCount") - missed,
            )
            used = f"{cpu:5.1f}% of a core  {megabytes(server.pid):4.0f} MB"
            print(f"{count:4} models {label:12} {used}  {rate:6.0f} runs/s  {missed} missed  {note}")

        def listen() -> tuple[float, str]:
            base = ua.NodeId(ua.ObjectIds.BaseEventType)
            clauses = [
                ua.SimpleAttributeOperand(base, [ua.QualifiedName(name)], ua.AttributeIds.Value)
                for name in FIELDS.split()
            ]
            wire.subscribe([ua.NodeId(ua.ObjectIds.Server)], 100, ua.EventFilter(clauses))
            events, before, start = 0, cpu_seconds(server.pid), time.monotonic()
            while (elapsed := time.monotonic() - start) < SECONDS:
                events += wire.publish()[0]
            return 100 * (cpu_seconds(server.pid) - before) / elapsed, f"{events / elapsed:.0f} events/s"

        report("", lambda: (cpu_percent(server.pid, SECONDS), f"ready in {ready:.1f} s"))
        report("with events", listen)


def idle(folder: Path, count: int) -> None:
    with (
        our_server(folder, {f"m{number}": window_model(f"m{number}.onnx") for number in range(count)}) as (
            port,
            server,
        ),
        Wire(port).socket,
    ):
        time.sleep(2)
        print(f"{count:4} models idle         {cpu_percent(server.pid, SECONDS):5.1f}% of a core")


def collect_cost(folder: Path, size: int) -> None:
    path, _ = write_config(folder, {"m": window_model(graphs.identity(folder / "any.onnx", "rows, 16"), size)})
    config = load_config(path)
    model = assemble(config, load_models(config)).plant.runners["m"].model
    for point in model.inputs.datapoints.values():
        point.write(1.0, 0, 0, 0, 0)
    for _ in range(size):
        model.collect()
    print(
        f"a collect into {size:,} rows takes {min(timeit.repeat(model.collect, number=100_000, repeat=3)) * 10:.2f} us"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, nargs="+", default=[20, 100, 200])
    counts = parser.parse_args().models
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(max(counts)):
            write_network(folder / f"m{number}.onnx", [100, 16], [32, 4])
        for count in counts:
            under_load(folder, count)
        idle(folder, max(counts))
        for size in (100, 100_000):
            collect_cost(folder, size)


if __name__ == "__main__":
    main()
