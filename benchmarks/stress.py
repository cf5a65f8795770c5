"""Holds 50 clients with 10,000 monitored items on the real command, while 15 of them misbehave over and over.

    python -m benchmarks.stress [--seconds 84]

Exits 1 unless the server's memory levels off and each healthy client gets every value of every item, in order.
It reads the memory from /proc, so it needs Linux.
"""

import argparse
import asyncio
import itertools
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from asyncua import ua

from opcua_onnx.ua.stack.encoding.binary import Reader
from opcua_onnx.ua.stack.limits import Limits
from tests.support import graphs
from tests.support.servers import serve_as_command, write_config
from tests.support.wire import connect, item, request, value_id, write_value

HEALTHY, FAULTY_OF_EACH_KIND, ITEMS = 35, 5, 200
WRITES_A_SECOND = 4
LARGE = 16384  # elements of the array that fills a socket
ALLOWED_GROWTH = 1.03  # of the peak in the last third of the run, over the peak before it

TAGS = [f"M.Inputs.T{number}" for number in range(ITEMS)]
# A notification of a Good Float with both timestamps. asyncua's decoder could not keep up with the server.
NOTIFICATION = np.dtype([("handle", "<u4"), ("form", "<u2"), ("value", "<f4"), ("times", "V16")])
GOOD_FLOAT = 0x0A0D


async def subscriber(url, seconds):
    """A client whose session and subscription outlive it by this long."""
    client = await connect(url, timeout=seconds)
    items = [item(tag, handle) for handle, tag in enumerate(TAGS)]
    client.subscription = await client.subscribe(*items, interval=100, lifetime=10 * seconds, keep_alive=5)
    return client


class Healthy:
    def __init__(self, client):
        self.client, self.newest, self.received = client, np.full(ITEMS, -1.0), 0

    async def follow(self):
        client, acknowledgements, due = self.client, [], 1
        while True:
            publish = request("Publish", SubscriptionAcknowledgements=acknowledgements)
            reader = Reader(await client.post(client.encode(publish)), Limits())
            reader.node_id()
            reader.structure(ua.ResponseHeader).ServiceResult.check()
            reader.uint32()
            available = reader.count()
            reader.position += 4 * available + 1  # and MoreNotifications
            sequence, acknowledgements = reader.uint32(), []
            assert sequence == due, f"message {sequence} came in place of {due}"
            reader.position += 8
            if reader.count():
                reader.position += 9
                count = reader.count()
                self._check(np.frombuffer(reader.data, NOTIFICATION, count, reader.position))
                acknowledgements, due = [ua.SubscriptionAcknowledgement(client.subscription, sequence)], due + 1

    def _check(self, notifications):
        assert (notifications["form"] == GOOD_FLOAT).all(), "a value is not Good, or a queue overflowed"
        for handle, value in zip(notifications["handle"].tolist(), notifications["value"].tolist(), strict=True):
            assert value == self.newest[handle] + 1, f"{TAGS[handle]} went from {self.newest[handle]} to {value}"
            self.newest[handle] = value
        self.received += len(notifications)


async def vanish(url):
    client = await subscriber(url, 5)
    for _ in range(10):
        await client.post(client.encode(request("Publish")))
    client.post(client.encode(request("Publish")))
    return client


async def stop_reading(url):
    """Asks for far more than the sockets hold, and reads none of it. The server's patience is 30 s."""
    client = await subscriber(url, 15)
    client.writer.transport.pause_reading()
    publish = client.encode(request("Publish"))
    read = client.encode(request("Read", NodesToRead=[value_id("Large.Inputs.Wave")]))
    for body in [publish] * 20 + [read] * 500:
        client.post(body)
    await asyncio.sleep(Limits().stalled_timeout + 3)
    return client


async def truncate(url):
    """Sends bodies that are cut short, and then half a chunk. The server waits 10 s for the rest."""
    client = await subscriber(url, 5)
    body = client.encode(request("Write", NodesToWrite=[write_value(tag, -5.0) for tag in TAGS]))
    for length in range(0, len(body), 400):
        assert await client.outcome("Write", body[:length]) == "BadDecodingError"
    client.writer.write(client.frame(body, 0)[:1000])
    await asyncio.wait_for(client.listening, 30)
    return client


async def repeat(misbehave, url, delay, counts):
    await asyncio.sleep(delay)
    while True:
        counts[misbehave.__name__] += 1
        (await misbehave(url)).cut()


async def write(client, value):
    results = await client.ask("Write", NodesToWrite=[write_value(tag, float(value)) for tag in TAGS])
    assert all(result.is_good() for result in results)


def megabytes(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


async def stress(url, process, seconds):
    """Whether memory levelled off. A lost notification raises."""
    feeder, memory, counts = await connect(url), [], Counter()
    await write(feeder, 0)
    assert await feeder.write("Large.Inputs.Wave", [0.0] * LARGE) == "Good"
    healthy = [Healthy(await subscriber(url, 120)) for _ in range(HEALTHY)]
    kinds = [vanish, stop_reading, truncate] * FAULTY_OF_EACH_KIND
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each.follow()) for each in healthy]
        tasks += [group.create_task(repeat(kind, url, place / 5, counts)) for place, kind in enumerate(kinds)]
        start = time.monotonic()
        for value in itertools.takewhile(lambda _: time.monotonic() < start + seconds, itertools.count(1)):
            await write(feeder, value)
            memory.append(megabytes(process))
            await asyncio.sleep(start + value / WRITES_A_SECOND - time.monotonic())
        async with asyncio.timeout(10):
            while any((each.newest != value).any() for each in healthy):
                await asyncio.sleep(0.1)
        for task in tasks:
            task.cancel()
    peaks = [max(part) for part in np.array_split(memory, 6)]
    print(f"{HEALTHY + len(kinds)} clients of {ITEMS} items each; {value} writes of all tags in {seconds} s")
    print("connections that misbehaved:", ", ".join(f"{count} {name}" for name, count in counts.items()))
    print(f"healthy clients got {sum(each.received for each in healthy):,} notifications and lost none")
    print(f"memory: {memory[0]:.0f} MiB at first; peaks by sixth of the run:", ", ".join(f"{m:.1f}" for m in peaks))
    return max(peaks[4:]) <= ALLOWED_GROWTH * max(peaks[:4])


async def main(seconds):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = {
            "file": graphs.identity(folder / "m.onnx", shape=ITEMS),
            "inputs": [{"dataPoints": [tag.rpartition(".")[2] for tag in TAGS]}],
            "outputs": [{"name": "Y"}],
        }
        large = {
            "file": graphs.identity(folder / "large.onnx", shape=LARGE),
            "inputs": [{"type": "array", "size": LARGE, "dataPoints": ["Wave"]}],
            "outputs": [{"name": "Y"}],
        }
        path, url = write_config(folder, {"M": model, "Large": large})
        async with serve_as_command(path) as process:
            levelled = await stress(url, process, seconds)
        log = path.with_name("server.log").read_text()
    print("the server cut off:", *(f"{log.count(why)} ({why})" for why in ("has stopped reading", "left unfinished")))
    if "Traceback" in log:
        return log
    return 0 if levelled else "the server's memory still grows"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=84)
    sys.exit(asyncio.run(main(parser.parse_args().seconds)))
