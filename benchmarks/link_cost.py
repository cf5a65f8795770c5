"""What links cost: 100 models of 8 inputs and 3 written tags at 10 Hz over 4 links, and one link with no runs.

    python -m benchmarks.link_cost [--seconds 10] [--release CHECKOUT] [--cases busy idle] [--poll 100ms]

This process is the PLC, and the real command runs in another. With --release, an older checkout runs beside it at the
same time, on a PLC of its own. It reads CPU time from /proc, so it needs Linux.
"""

import argparse
import asyncio
import collections
import contextlib
import os
import tempfile
import time
from pathlib import Path

from benchmarks.processes import cpu_seconds
from tests.support import graphs
from tests.support.plcs import QuickPlc
from tests.support.secured import party, trust
from tests.support.servers import serve_as_command, write_config
from tests.support.waiting import until
from tests.ua.links.test_security import secure_plc

MODELS, LINKS, INPUTS = 100, 4, [f"In{number}" for number in range(8)]
RESULTS = {"Outputs.Y": "Float", "Quality": "UInt16", "RunCount": "UInt32"}
TARGETS = {"busy": "0.33, and 50 requests/s", "idle": "1 % of a core", "awaiting a Request": "1 % of a core"}


def configure(plc, folder, mode, case, poll):
    """Each link has a heartbeat with the default `maxAge`, and the default `timeout`."""
    idle, commands = case != "busy", {"Commands.Request": "UInt32"} if case == "awaiting a Request" else {}
    file, models, plcs = graphs.times(folder / "m.onnx", shape="8"), {}, {}
    for number in range(1 if idle else MODELS):
        name, heartbeat = f"M{number}", {"node": plc.address("Beat")}
        models[name] = {"file": file, "inputs": [{"dataPoints": INPUTS}], "outputs": [{"name": "Y", "index": 0}]}
        models[name] |= {} if idle else {"collect": {"every": "100ms"}, "run": {"everyCollects": 1}}
        entry = {"endpoint": plc.url, "security": {"mode": mode}, "heartbeat": heartbeat, "read": {}, "write": {}}
        entry = plcs.setdefault(f"P{number % LINKS}", entry | ({"poll": poll} if poll else {}))
        read = {f"Inputs.{each}": "Float" for each in INPUTS} | commands
        for table, members in (("read", read), ("write", RESULTS)):
            for member, kind in members.items():
                plc.add(f"{name}.{member}", kind)
                entry[table][f"{name}.{member}"] = plc.address(f"{name}.{member}")
    return write_config(folder, models, plcs=plcs)[0], list(models)


@contextlib.asynccontextmanager
async def linked(checkout, mode, case, poll=None):
    """Gives a function that tells the server's CPU time, its runs, and the requests on each link so far."""
    plc, requests = QuickPlc(), collections.Counter()
    dispatch = plc.server.dispatch

    def counted(channel, *request):
        requests[channel] += 1
        plc.set("Beat", plc.get("Beat")[0] + 1)
        plc.writes.clear()
        dispatch(channel, *request)

    plc.server.dispatch = counted
    plc.add("Beat", "UInt32")
    with tempfile.TemporaryDirectory() as name:
        if mode != "None":
            secure_plc(plc, Path(name), party("plc"), mode)
            trust(Path(name) / "data", party("plc"))
        path, models = configure(plc, Path(name), mode, case, poll)
        counters = [f"{model}.RunCount" for model in models]
        await plc.start()
        async with serve_as_command(path, cwd=name, env=os.environ | {"PYTHONPATH": str(checkout)}) as server:
            await until(lambda: min(plc.get(*counters)) > 3 if case == "busy" else requests.total() > 40, 90)
            yield lambda: (cpu_seconds(server.pid), sum(plc.get(*counters)), requests.copy())
        await plc.stop()


async def measure(checkouts, mode, case, seconds, poll):
    async with contextlib.AsyncExitStack() as stack:
        starting = (stack.enter_async_context(linked(each, mode, case, poll)) for each in checkouts.values())
        probes = await asyncio.gather(*starting)
        before, start = [probe() for probe in probes], time.monotonic()
        await asyncio.sleep(seconds)
        after, seconds = [probe() for probe in probes], time.monotonic() - start
    costs = {}
    for name, old, new in zip(checkouts, before, after, strict=True):
        cpu, runs, requests = (later - earlier for earlier, later in zip(old, new, strict=True))
        costs[name] = cpu / runs if runs else cpu
        each = f", {runs / seconds:.0f} runs/s, {cpu / runs * 1e6:.0f} µs for each" if runs else ""
        print(
            f"{case}, {mode}, {name}: {cpu / seconds:.1%} of a core{each}, "
            f"{max(requests.values()) / seconds:.1f} requests/s on the busiest link",
            flush=True,
        )
    if costs.get("release"):
        print(f"  ratio: {costs['this'] / costs['release']:.2f} (target: {TARGETS[case]})", flush=True)


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--release", "--baseline", type=Path, help="a checkout of the commit to compare with")
    parser.add_argument("--cases", nargs="+", choices=list(TARGETS), default=list(TARGETS))
    parser.add_argument("--poll", help="in place of the default")
    options = parser.parse_args()
    checkouts = {"this": Path(__file__).parents[1]}
    checkouts |= {"release": options.release.resolve()} if options.release else {}
    for case in options.cases:
        for mode in ("None", "SignAndEncrypt"):
            await measure(checkouts, mode, case, options.seconds, options.poll)


if __name__ == "__main__":
    asyncio.run(main())
