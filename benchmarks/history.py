"""What history costs, and whether it meets its targets. Linux only; takes about four minutes.

python -m benchmarks.history [cpu] [size] [month] [kill]
"""

import asyncio
import contextlib
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from asyncua import ua
from asyncua.ua.ua_binary import Primitives

from benchmarks.processes import cpu_seconds, megabytes
from opcua_onnx.app import serving, settle_memory
from opcua_onnx.cli.process import new_event_loop
from opcua_onnx.config.loader import load_config
from opcua_onnx.storage.history.database import Key, history_file, open_to_write, settle
from opcua_onnx.storage.history.reading import reading
from opcua_onnx.storage.history.spans import Batch
from opcua_onnx.storage.history.store import Store
from opcua_onnx.storage.history.trends import trend
from tests.support import graphs
from tests.support.clients import node_id, visit
from tests.support.history import ERROR_CODE, SECOND, X, moment
from tests.support.servers import serve_as_command, write_config

DAY = 86400
NOISE = "g (float[1] x) => (float[10] y) { noise = RandomUniform <shape = [10]> () y = Add(noise, x) }"


def site(folder, names, every, history):
    """Models with ten outputs each, all of which change at every run."""
    folder.mkdir(exist_ok=True)
    model = {
        "file": graphs.write_graph(folder / "noise.onnx", NOISE),
        "collect": {"every": every},
        "run": {"everyCollects": 1},
        "inputs": [{"dataPoints": [{"name": "A", "constant": 1}]}],
        "outputs": [{"name": f"X{index or ''}", "index": index} for index in range(10)],
    }
    return write_config(folder, dict.fromkeys(names, model), {} if history is None else {"history": history})


def report(what, figure, unit, target):
    print(f"{what}: {figure:.3g} {unit} ({'meets' if figure <= target else 'MISSES'} {target})", flush=True)


async def cpu(folder, seconds=65):
    """Both servers run at once, and for long enough to file their recent samples."""
    names = [f"M{number}" for number in range(100)]
    plain, recording = site(folder / "off", names, "1s", None)[0], site(folder / "on", names, "1s", {})[0]
    async with serve_as_command(plain) as off, serve_as_command(recording) as on:
        await asyncio.sleep(2)
        before, since = [cpu_seconds(each.pid) for each in (off, on)], time.time_ns()
        await asyncio.sleep(seconds)
        without, with_it = (
            100 * (cpu_seconds(each.pid) - was) / seconds for each, was in zip((off, on), before, strict=True)
        )
        with reading(history_file(folder / "on/data"), time.time_ns()) as reader:
            rate = len(reader.samples(X._replace(model="M7"), since, 999)) * 1000 / seconds
    print(f"{rate:.0f} values a second; the server takes {without:.1f} % without history, and {with_it:.1f} % with it")
    report("recording", with_it - without, "% of a core", 5)


async def size(folder, keep=1800):
    """100 series of Doubles at 1 Hz, in a store that has been dropping its oldest for as long as it keeps them."""
    store, keys = Store(history_file(folder), keep, 10**9), [Key("M", f"X{n}", "DOUBLE") for n in range(100)]
    start = time.time_ns()
    for now in range(start, start + 2 * keep * SECOND, 10 * SECOND):
        samples = [(key, now + n * SECOND, 0, random.random()) for n in range(10) for key in keys]
        store.write(Batch(now, now + 10 * SECOND, frozenset("M"), samples, []))
        while store.tidy():
            pass
    store.finish()
    report("on disk", store.path.stat().st_size / (100 * keep), "bytes a value", 40)


def fill_month(file, now):
    """30 days of M.Outputs.X at 1 Hz, with one spike, put through the store's own filing."""
    start = now // 1000 - 30 * DAY * 10**6
    with contextlib.closing(open_to_write(file, 10**9)) as database:
        database.executemany("INSERT INTO series VALUES (?,?,?,?)", [(1, *X), (2, *ERROR_CODE)])
        database.execute("INSERT INTO spans VALUES (1, 'M', ?, ?, 1, ?)", (start, now // 1000, 31 * DAY * 10**6))
        for day in range(30):
            database.execute(
                f"""WITH RECURSIVE seconds(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM seconds LIMIT {DAY})
                INSERT INTO recent SELECT 1, ? + n * 1000000, 0, iif(?, n = 4321, 0) * 99 + random() / 1e19
                FROM seconds""",
                (start + day * DAY * 10**6, day == 11),
            )
            settle(database)


@contextlib.asynccontextmanager
async def watched(folder, keep, what):
    """A server in this process. On a busy machine ticks are missed anyway, but the loop's CPU time still tells."""
    path, url = site(folder, ["M"], "100ms", {"keep": keep})
    longest = 0

    async def watch():
        nonlocal longest
        while True:
            before = time.thread_time()
            await asyncio.sleep(0.001)
            longest = max(longest, time.thread_time() - before)

    async with serving(load_config(path)) as app, visit(url) as visitor:
        settle_memory()
        missed = app.plant.runners["M"].publisher.missed_count
        watching, before, start = asyncio.create_task(watch()), missed.value, time.process_time()
        yield visitor
        watching.cancel()
        print(f"{what}: {time.process_time() - start:.1f} s of CPU")
        report("  the longest that the loop worked between two turns of a 1 ms timer", longest * 1000, "ms", 100)
        report("  missed by a 100 ms timer", missed.value - before, "ticks", 0)


async def read_page(visitor, until, point):
    """How many values came, and the continuation point. Decoding them would take ten times as long as serving them."""
    details = ua.ReadRawModifiedDetails(False, moment(0), moment(until), 0, False)
    node = ua.HistoryReadValueId(node_id("M.Outputs.X"), ContinuationPoint=point)
    request = ua.HistoryReadRequest(
        Parameters=ua.HistoryReadParameters(details, ua.TimestampsToReturn.Both, False, [node])
    )
    data = await visitor.client.uaclient.session._send_request(request)
    data.skip(4 + 24 + 4 + 4)  # the type, the header, the number of results and the status
    point = Primitives.ByteString.unpack(data)
    data.skip(4 + 1 + 4)  # the head of the HistoryData
    return Primitives.Int32.unpack(data), point


async def month(folder):
    file, now = history_file(folder / "data"), time.time_ns()
    fill_month(file, now)
    for label, seconds in (("30 days", 30 * DAY), ("7 hours, from single values", 7 * 3600), ("5 minutes", 300)):
        start = time.perf_counter()
        with reading(file, now) as reader:
            buckets = trend(reader, X, ERROR_CODE, now - seconds * SECOND, now, 600)
        report(f"a trend of {label}", time.perf_counter() - start, "s", 1)
        assert seconds < DAY or max(bucket.high or 0 for bucket in buckets) > 90

    async with watched(folder, "31d", "a HistoryRead of those 30 days") as visitor:
        memory, count, point = [megabytes(os.getpid())], 0, None
        while point or not count:
            values, point = await read_page(visitor, now, point)
            count += values
            memory.append(megabytes(os.getpid()))
    print(f"  {count:,} values; memory went from {memory[0]:.0f} MB to at most {max(memory):.0f} MB")

    async with watched(folder, "1d", "dropping 29 of them"):
        while file.stat().st_size > 10**7:
            await asyncio.sleep(0.1)


async def kill(folder):
    lost = []
    for _ in range(5):
        async with serve_as_command(site(folder, ["M"], "100ms", {})[0]) as server:
            await asyncio.sleep(random.uniform(3, 4))
            server.kill()
            killed = time.time_ns()
        with reading(history_file(folder / "data"), killed, recording=False) as reader:
            _, newest = reader.samples(X, killed, 2, reverse=True)
        lost.append((killed - newest.time) / SECOND)
    report("the most lost in five kills", max(lost), "s", 2)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cpu, size, month, kill)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch, asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(parts[name](Path(scratch)))
