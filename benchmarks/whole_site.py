"""A whole site, beside a checkout of an earlier release: shared files, 1,000 models, their start, and isolation.

python -m benchmarks.whole_site --release PATH [--quick] [--models 1000] [--cases shared many beside reload ...]
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from asyncua import ua

from benchmarks.networks import OUTPUTS, RANDOM, TAGS, write_network
from benchmarks.processes import cpu_percent, cpu_seconds, free_port, megabytes, started, stolen_seconds
from benchmarks.scale import SECONDS, TIMED, window_model
from benchmarks.wire import FLOAT, Wire

HERE = Path(__file__).parents[1]
SLOWLY = {"every": "400ms"}

Figures = dict[str, float]


@contextlib.contextmanager
def served(checkout: Path, folder: Path, models: dict) -> Iterator[tuple[Wire, int, Figures]]:
    """A session with that checkout's server, its process, and what its start took."""
    port, path = free_port(), folder / "site.yaml"
    path.write_text(json.dumps({"server": {"endpoint": f"opc.tcp://127.0.0.1:{port}"}, "models": models}))
    command = ["env", f"PYTHONPATH={checkout}", sys.executable, "-m", "opcua_onnx", "serve", "-c", path]
    start = time.monotonic()
    with started(command, folder) as server:
        wire = Wire(port)
        with wire.socket:
            yield wire, server.pid, {"s": time.monotonic() - start, "s of CPU": cpu_seconds(server.pid)}


def write_inputs(wire: Wire, name: str) -> None:
    wire.send(wire.write({f"{name}.Inputs.{tag}": ua.Variant(RANDOM.normal(), FLOAT) for tag in TAGS}))


def total(wire: Wire, names: list[str], tag: str) -> int:
    batches = [names[at : at + 200] for at in range(0, len(names), 200)]  # a request must fit into one chunk
    return sum(sum(wire.values(wire.send(wire.read([f"{name}.{tag}" for name in batch])))) for batch in batches)


def shared(checkout: Path, folder: Path) -> Figures:
    model = {"file": "large.onnx", "inputs": [{"dataPoints": TAGS}], "outputs": OUTPUTS}
    names = [f"m{number}" for number in range(40)]
    with served(checkout, folder, dict.fromkeys(names, model)) as (wire, pid, _):
        for name in names:
            write_inputs(wire, name)
            wire.send(wire.call(name, "Collect"))
            wire.send(wire.call(name, "Run"))
        assert total(wire, names, "Quality") == 192 * len(names)
        disk = sum(path.stat().st_size for path in (folder / "data").rglob("*") if path.is_file())
        return {"memory, MB": megabytes(pid), "disk, MB": disk / 1e6}


def many(checkout: Path, folder: Path, files: list[str], seconds: float) -> Figures:
    models = {f"m{number}": window_model(file) | TIMED for number, file in enumerate(files)}
    names = list(models)
    with served(checkout, folder, models) as (_, _, first):
        figures = {f"first start, {unit}": figure for unit, figure in first.items()}
    with served(checkout, folder, models) as (wire, pid, again):
        figures |= {f"later start, {unit}": figure for unit, figure in again.items()}
        for name in names:
            write_inputs(wire, name)
        while total(wire, names[-1:], "RunCount") < 10:  # the windows fill
            time.sleep(1)
        runs, before, start = total(wire, names, "RunCount"), cpu_seconds(pid), time.monotonic()
        percent = cpu_percent(pid, seconds)
        runs, cpu = total(wire, names, "RunCount") - runs, cpu_seconds(pid) - before
        return figures | {
            "CPU, % of a core": percent,
            "CPU of a run, us": cpu / runs * 1e6,
            "runs a second": runs / (time.monotonic() - start),
            "memory, MB": megabytes(pid),
        }


def beside(label: str, release: Path, folder: Path, files: list[str], seconds: float) -> None:
    """Both at once on one core, so that they meet the same machine. They tick slowly enough to fit there."""
    models = {f"m{at}": window_model(f"../{file}") | TIMED | {"collect": SLOWLY} for at, file in enumerate(files)}
    names, servers = list(models), []
    with contextlib.ExitStack() as stack:
        for checkout in (release, HERE):
            own = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
            wire, pid, _ = stack.enter_context(served(checkout, own, models))
            for name in names:
                write_inputs(wire, name)
            servers.append((wire, pid))
        while min(total(wire, names[-1:], "RunCount") for wire, _ in servers) < 3:
            time.sleep(1)
        for _, pid in servers:
            os.sched_setaffinity(pid, {min(os.sched_getaffinity(0))})
        print(f"\n{len(files):,} models every {SLOWLY['every']}, {label}, side by side (target: 0.7)")
        print(f"{'':28}{'release':>10}{'now':>10}{'ratio':>8}")
        for _ in range(3):
            runs = [total(wire, names, "RunCount") for wire, _ in servers]
            cpu = [cpu_seconds(pid) for _, pid in servers]
            time.sleep(seconds)
            cpu = [cpu_seconds(pid) - before for (_, pid), before in zip(servers, cpu, strict=True)]
            runs = [total(wire, names, "RunCount") - before for (wire, _), before in zip(servers, runs, strict=True)]
            old, new = (spent / made * 1e6 for spent, made in zip(cpu, runs, strict=True))
            print(f"  {'CPU of a run, us':26}{old:10.1f}{new:10.1f}{new / old:8.2f}", flush=True)


def isolated(folder: Path) -> None:
    model = {"file": "small.onnx", "inputs": [{"dataPoints": TAGS}], "outputs": OUTPUTS}
    with served(HERE, folder, {"plain": model, "isolated": model | {"isolate": True}}) as (wire, pid, _):
        tasks = Path(f"/proc/{pid}/task").iterdir()
        (child,) = (int(each) for task in tasks for each in (task / "children").read_text().split())
        times: dict[str, list[float]] = {"plain": [], "isolated": []}
        cpu = dict.fromkeys(times, 0.0)
        for name in [*times] * 5:
            write_inputs(wire, name)
            wire.send(wire.call(name, "Collect"))
            run, before = wire.call(name, "Run"), cpu_seconds(pid) + cpu_seconds(child)
            for _ in range(1000):
                start = time.perf_counter()
                wire.send(run)
                times[name].append(time.perf_counter() - start)
            cpu[name] += cpu_seconds(pid) + cpu_seconds(child) - before
        assert [total(wire, [name], "RunCount") for name in times] == [5000, 5000]
        print(f"\n{'A small model':28}{'plain':>10}{'isolated':>10}{'more':>8}  (target: 500 us more)")
        for label, (plain, apart) in {
            "a call of Run, median, us": [statistics.median(each) * 1e6 for each in times.values()],
            "its CPU time, us": [seconds / 5000 * 1e6 for seconds in cpu.values()],
        }.items():
            print(f"  {label:26}{plain:10.0f}{apart:10.0f}{apart - plain:8.0f}")
        print(f"  its process takes {megabytes(child):.0f} MB")


def reloading(folder: Path, count: int) -> None:
    """The release has only a restart, so this is set beside as long a time in which nothing is done."""
    write_network(folder / "window.onnx", [100, 16], [32, 4])
    models = {f"m{number}": window_model("window.onnx") | TIMED for number in range(count)}
    others, path = list(models)[1:], folder / "site.yaml"
    with served(HERE, folder, models) as (wire, pid, _):
        for name in models:
            write_inputs(wire, name)
        while total(wire, others[-1:], "RunCount") < 10:
            time.sleep(1)
        print(f"\nReloadConfiguration that changes 1 of {count:,} (target: no other model misses a tick)")
        print(f"{'':10}{'s':>8}{'missed':>8}{'at rest':>8}{'load before, %':>16}{'stolen, ms':>12}")
        write_network(folder / "retrained.onnx", [100, 16], [32, 4])
        for key, value in (("timeout", "1s"), ("file", "retrained.onnx"), ("timeout", "2s"), ("file", "window.onnx")):
            document = json.loads(path.read_text())
            document["models"]["m0"][key] = value
            path.write_text(json.dumps(document))
            load, stolen = cpu_percent(pid, 1), stolen_seconds()
            before, start = total(wire, others, "Diagnostics.MissedCollectCount"), time.monotonic()
            answer = wire.send(wire.call("Models", "ReloadConfiguration"))
            seconds, stolen = time.monotonic() - start, stolen_seconds() - stolen
            assert b"Changed: m0." in answer
            after = total(wire, others, "Diagnostics.MissedCollectCount")
            time.sleep(seconds)
            at_rest = total(wire, others, "Diagnostics.MissedCollectCount") - after
            print(f"  {key:8}{seconds:8.1f}{after - before:8}{at_rest:8}{load:16.0f}{stolen * 1e3:12.0f}", flush=True)
    shutil.rmtree(folder / "data")


def compare(title: str, release: Path, folder: Path, rounds: int, case, *arguments) -> None:
    """The two take turns, since a shared machine's speed drifts."""
    results: dict[Path, list[Figures]] = {release: [], HERE: []}
    for checkout in [*results] * rounds:
        results[checkout].append(case(checkout, folder, *arguments))
        shutil.rmtree(folder / "data")
    print(f"\n{title}\n{f'medians of {rounds}':28}{'release':>10}{'now':>10}{'ratio':>8}  in each round")
    for label in results[HERE][0]:
        olds, news = ([figures[label] for figures in results[checkout]] for checkout in (release, HERE))
        old, new = statistics.median(olds), statistics.median(news)
        ratios = " ".join(f"{ours / theirs:.2f}" for theirs, ours in zip(olds, news, strict=True))
        print(f"  {label:26}{old:10.1f}{new:10.1f}{new / old:8.2f}  {ratios}", flush=True)


def main() -> None:
    cases = ["shared", "many", "separate", "beside", "isolated", "reload"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, required=True, help="a checkout of the commit to compare with")
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--quick", action="store_true", help="no `separate`, one round, and CPU time over 5 s")
    options = parser.parse_args()
    if options.quick and options.cases is cases:
        cases.remove("separate")
    seconds, rounds = (SECONDS / 2, 1) if options.quick else (SECONDS, 3)
    release, count = options.release.resolve(), options.models
    if not (release / "opcua_onnx").is_dir():
        parser.error(f"{release} is not a checkout of opcua-onnx")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Neither checkout is to compile its sources at a timed start, and neither is to be written to.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "compiled")
        write_network(folder / "small.onnx", [16], [32, 4])
        for checkout in (release, HERE):
            with served(checkout, folder, {"m": window_model("small.onnx", 1)}):
                pass
            shutil.rmtree(folder / "data")
        if "shared" in options.cases:
            write_network(folder / "large.onnx", [16], [3530, 3530, 4])
            compare("40 models on one 50 MB file (targets: 500 MB, and 120 MB of disk)", release, folder, 1, shared)
        title = f"{count:,} models of 16 tags at 10 Hz, %s (targets: 0.5 of the start, 0.7 of the CPU)"
        for case, label, files in (
            ("many", "on one file", ["m0.onnx"] * count),
            ("separate", "each on its own", [f"m{number}.onnx" for number in range(count)]),
        ):
            is_beside = "beside" in options.cases and (case in ("many", *options.cases) or not options.quick)
            if case not in options.cases and not is_beside:
                continue
            for file in set(files):
                write_network(folder / file, [100, 16], [32, 4])
            if case in options.cases:
                compare(title % label, release, folder, rounds, many, files, seconds)
            if is_beside:
                beside(label, release, folder, files, seconds)
        if "reload" in options.cases:
            reloading(folder, count)
        if "isolated" in options.cases:
            isolated(folder)


if __name__ == "__main__":
    main()
