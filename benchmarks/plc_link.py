"""Links the real command to node-opcua, and measures how soon a lost PLC shows, and what a link costs.

    python -m benchmarks.plc_link [--repeats 3] [--seconds 10]

It reads CPU time from /proc, so it needs Linux.
"""

import argparse
import asyncio
import itertools
import signal
import tempfile
import time
from pathlib import Path

from tests.support import graphs
from tests.support.clients import visit
from tests.support.plcs import NodePlc, link, relay
from tests.support.servers import serve_as_command, write_config
from tests.support.waiting import until

INPUTS = ["M.Inputs.A", "M.Inputs.B"]
RESULTS = ["M.Outputs.X", "M.Outputs.Y", "M.Quality", "M.ErrorCode", "M.RunCount"]
HANDSHAKE = [*INPUTS, "M.Commands.Request"], [*RESULTS, "M.Commands.Ack"]


def default_link(plc, read, write, **settings):
    heartbeat = {"node": plc.address("Beat"), "maxAge": "1s"}
    entry = link(plc, read, write, heartbeat=heartbeat, **settings)
    return {key: value for key, value in entry.items() if key not in ("timeout", "poll")}


async def losses(plc, folder, repeats):
    numbers, shifts = itertools.count(1), itertools.cycle((2, 0))

    async def handshake(turns=1):
        await plc.ask("set", {"A": turns, "Request": next(numbers)})

    async def works():
        await visitor.wait_for("Plcs.P.Connected", True)
        await handshake()
        await visitor.wait_for("M.Quality", 192)

    async def lost_after(cause):
        start = time.monotonic()
        if asyncio.iscoroutine(pending := cause()):
            await pending

        async def is_lost():
            return await visitor.status("M.Outputs.X") == "BadNoCommunication"

        await until(is_lost)
        return time.monotonic() - start

    async def killed(**options):
        seconds = await lost_after(plc.process.kill)
        await plc.process.wait()
        await plc.start(**options)
        return seconds

    async def frozen():
        seconds = await lost_after(lambda: plc.process.send_signal(signal.SIGSTOP))
        plc.process.send_signal(signal.SIGCONT)
        return seconds

    async def stopped():
        seconds = await lost_after(lambda: plc.ask("run", False))
        await plc.ask("run", True)
        return seconds

    async def cut_off(silently):
        await handshake(1e12)
        await visitor.wait_for("M.Busy", True)
        seconds = await lost_after(lambda: cut(silently))
        await visitor.wait_for("M.ErrorCode", 10)
        return seconds

    failures = {
        "killed": killed,
        "frozen": frozen,
        "stopped, still answering": stopped,
        "cut off mid-handshake, with a reset": lambda: cut_off(False),
        "cut off mid-handshake, silently": lambda: cut_off(True),
        "restarted with another namespace index": lambda: killed(shift=next(shifts)),
    }
    async with relay(plc.port) as (url, cut):
        model = graphs.pair(graphs.slow(folder / "slow.onnx"), timeout="1m")
        path, own_url = write_config(folder, {"M": model}, plcs={"P": default_link(plc, *HANDSHAKE, endpoint=url)})
        async with serve_as_command(path), visit(own_url) as visitor:
            for name, fail in failures.items():
                worst = 0
                for _ in range(repeats):
                    await works()
                    worst = max(worst, await fail())
                await works()
                print(f"{name}: NoConnection after at most {worst:.2f} s", flush=True)


async def costs(plc, folder, seconds):
    timed = {"collect": {"every": "100ms"}, "run": {"everyCollects": 1}}
    await plc.ask("set", {"A": 1, "Request": 0})
    for name, settings, plcs in (
        ("no link", {}, {}),
        ("idle, awaiting a Request", {}, {"P": default_link(plc, *HANDSHAKE)}),
        ("10 runs a second", timed, {"P": default_link(plc, INPUTS, RESULTS)}),
    ):
        path, url = write_config(folder, {"M": graphs.pair(graphs.times(folder / "m.onnx"), **settings)}, plcs=plcs)
        async with serve_as_command(path) as server:
            async with visit(url) as visitor:
                await (visitor.wait_for("Plcs.P.Connected", True) if plcs else asyncio.sleep(0))
            before = cpu_seconds(server.pid)
            await asyncio.sleep(seconds)
            print(f"{name}: {(cpu_seconds(server.pid) - before) / seconds:.1%} of a core", flush=True)


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        plc = NodePlc(folder := Path(name))
        try:
            await plc.start()
            await losses(plc, folder, options.repeats)
            await costs(plc, folder, options.seconds)
        finally:
            await plc.kill()


if __name__ == "__main__":
    asyncio.run(main())
