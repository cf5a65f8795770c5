"""A million runs on the real command, with clients coming and going, link cuts, swaps, logs and page views.

    python -m benchmarks.soak [--runs 1000000]

Exits 1 unless memory, threads and open files level off, and every answer that was Good was right. It needs Linux.
"""

import argparse
import asyncio
import itertools
import logging
import sys
import tempfile
import time
import types
from collections import Counter
from pathlib import Path

import aiohttp
from asyncua import Client, ua

from benchmarks.processes import megabytes
from tests.support import graphs
from tests.support.clients import Visitor, visit
from tests.support.plcs import QuickPlc, link
from tests.support.servers import free_port, serve_as_command, write_config
from tests.support.waiting import until

FREE_RUNNING, PERIOD = 40, "10ms"
PARTS = 8
ALLOWED_GROWTH = 1.01  # of memory in the last quarter of the run, over the half before it
SLACK = 4  # threads or files that may happen to be in use at one sample and not at another
TIME_LIMIT = 1800


class Soak:
    def __init__(self, folder: Path, plc: QuickPlc) -> None:
        self.folder, self.plc, self.done, self.web_port = folder, plc, Counter(), free_port()
        fixed = graphs.times(folder / "fixed.onnx")
        timed = {"collect": {"every": PERIOD}, "run": {"everyCollects": 1}}
        self.models = {f"M{number}": graphs.pair(fixed, **timed) for number in range(FREE_RUNNING)}
        self.models["Swapped"] = graphs.pair(
            graphs.times(folder / "swapped.onnx"), logger={"keepRunning": True}, **timed
        )
        self.models["Linked"] = graphs.pair(fixed, collect={"every": "50ms"}, run={"everyCollects": 1})
        self.models["Called"] = graphs.pair(graphs.slow(folder / "slow.onnx"))
        links = link(
            plc, ["Linked.Inputs.A", "Linked.Inputs.B"], ["Linked.Outputs.X", "Linked.Quality", "Linked.RunCount"]
        )
        server = {"web": {"listen": f"127.0.0.1:{self.web_port}"}}
        self.path, self.url = write_config(folder, self.models, server, plcs={"P": links})

    async def come_and_go(self) -> None:
        """Each visitor subscribes, runs and predicts. Every other one vanishes without a goodbye."""
        for number in itertools.count():
            client = Client(self.url, timeout=30, watchdog_intervall=60)
            client.session_timeout = 10_000  # what a vanished one leaves behind must end within the run
            async with client:
                visitor, handler = Visitor(client), types.SimpleNamespace(event_notification=lambda event: None)
                subscription = await client.create_subscription(
                    ua.CreateSubscriptionParameters(50, 200, 10, 0, True), handler
                )
                await subscription.subscribe_events(visitor.node("M0"))
                a = float(number % 100)
                assert (await visitor.cycle("Called", A=a, B=1.0))[0] == "Good"
                assert await visitor.value("Called.Outputs.X") == a
                arguments = [ua.Variant(value, ua.VariantType.Float) for value in (a, 1.0)]
                assert await visitor.call("Swapped.Predict", *arguments) in [
                    ("Good", [k * a, k, 192]) for k in range(2, 40)
                ]
                if number % 2:
                    visitor.client.uaclient.protocol.transport.abort()
            self.done["clients"] += 1
            await asyncio.sleep(0.1)

    async def cut_the_link(self) -> None:
        for number in itertools.count(1):
            self.plc.set("A", float(number))
            await until(lambda number=number: self.plc.get("X", "Quality") == [2.0 * number, 192])
            await asyncio.sleep(1)
            await self.plc.stop()
            await self.plc.start()
            self.done["link cuts"] += 1

    async def swap_and_log(self) -> None:
        async with visit(self.url) as visitor:
            for number in itertools.count():
                graphs.times(self.folder / "swapped.onnx", 3 + number % 30)
                assert await visitor.call("Swapped.Rollback" if number % 3 == 2 else "Swapped.Reload") == ("Good", [])
                await visitor.write({"Swapped.SampleCount": 50})
                await visitor.wait_for("Swapped.SampleCount", 0)
                for log in (self.folder / "data" / "logs" / "Swapped").glob("*.csv"):
                    log.unlink()
                self.done.update(["swaps", "logs"])

    async def view_pages(self) -> None:
        while True:
            async with aiohttp.ClientSession(f"http://127.0.0.1:{self.web_port}", raise_for_status=True) as web:
                for page in ("/", "/status.json", "/metrics"):
                    await (await web.get(page)).read()
                    self.done["pages"] += 1
            await asyncio.sleep(1)

    async def watch(self, pid: int, runs: int) -> list[list[tuple[float, int, int]]]:
        """Samples of memory, threads and open files, for each part of the run."""
        parts, deadline = [[] for _ in range(PARTS)], time.monotonic() + TIME_LIMIT
        async with visit(self.url) as visitor:
            await visitor.write(
                {f"{name}.Inputs.{point}": 1.0 for name in self.models if name != "Linked" for point in "AB"}
            )
            while (count := sum(await visitor.values(*(f"{name}.RunCount" for name in self.models)))) < runs:
                assert time.monotonic() < deadline, f"only {count} runs in {TIME_LIMIT} s"
                threads, files = (len(list(Path(f"/proc/{pid}/{name}").iterdir())) for name in ("task", "fd"))
                parts[count * PARTS // runs].append((megabytes(pid), threads, files))
                await asyncio.sleep(0.25)
        self.done["runs"] = count
        return parts


async def main(runs: int) -> bool:
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it complains of each client that we cut off
    plc, start = QuickPlc(), time.monotonic()
    for name, kind in {"A": "Float", "B": "Float", "X": "Float", "Quality": "UInt16", "RunCount": "UInt32"}.items():
        plc.add(name, kind)
    await plc.start()
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), plc)
        async with serve_as_command(soak.path) as server, asyncio.TaskGroup() as group:
            troubles = [
                group.create_task(work())
                for work in (soak.come_and_go, soak.cut_the_link, soak.swap_and_log, soak.view_pages)
            ]
            parts = await soak.watch(server.pid, runs)
            for trouble in troubles:
                trouble.cancel()
        tracebacks = soak.path.with_name("server.log").read_text().count("Traceback")
    print(f"in {time.monotonic() - start:.0f} s:", ", ".join(f"{count:,} {name}" for name, count in soak.done.items()))
    memory, threads, files = ([max(sample[column] for sample in part) for part in parts] for column in range(3))
    for name, peaks in (("MB", memory), ("threads", threads), ("open files", files)):
        print(f"peak {name} by eighth of the run:", " ".join(f"{peak:.4g}" for peak in peaks))
    level = max(memory[6:]) <= ALLOWED_GROWTH * max(memory[2:6]) and all(
        max(n[6:]) <= max(n[:4]) + SLACK for n in (threads, files)
    )
    print("level" if level else "STILL GROWING", f"and {tracebacks} tracebacks in the log")
    return level and not tracebacks


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    sys.exit(not asyncio.run(main(parser.parse_args().runs)))
