"""What the status page costs with many models. Linux only; needs the dev extra and Chromium.

python -m benchmarks.status_page [--models 200] [--month] [--screenshots FOLDER]
"""

import argparse
import asyncio
import statistics
import tempfile
import time
import timeit
from pathlib import Path

import aiohttp

from benchmarks.history import DAY, fill_month
from benchmarks.processes import cpu_seconds
from opcua_onnx.core.quality import OK
from opcua_onnx.core.run import Run
from opcua_onnx.storage.history.database import history_file
from opcua_onnx.web.activity import ModelActivity
from tests.support import graphs
from tests.support.browser import browser_page
from tests.support.clients import visit
from tests.support.servers import free_port, serve_as_command, serve_in_process, write_config

SECONDS = 10
# Milliseconds from a click on "30 d" until the frame after the one that has the trend.
CLICK = """async () => {
    const start = performance.now();
    [...document.querySelectorAll(".choices a")].find((each) => each.textContent === "30 d").click();
    const isDrawn = () => document.querySelector("[aria-current=true]").textContent === "30 d"
        && document.querySelector("figure").ariaBusy === "false";
    while (!isDrawn()) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now() - start;
}"""


async def load(process):
    """The share of a core that all its threads take, in percent."""

    def used():
        return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat"))

    before, start = used(), time.monotonic_ns()
    await asyncio.sleep(SECONDS)
    return 100 * (used() - before) / (time.monotonic_ns() - start)


async def fetch(session, url):
    times = []
    for _ in range(21):
        start = time.perf_counter()
        async with session.get(url) as response:
            size = len(await response.read())
        times.append(time.perf_counter() - start)
    return f"{statistics.median(times) * 1000:.1f} ms, {size / 1000:.0f} kB"


async def main_thread(page):
    """A function that gives the CPU seconds of the page's main thread."""
    devtools = await page.context.new_cdp_session(page)
    await devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    async def busy():
        metrics = (await devtools.send("Performance.getMetrics"))["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    return busy


async def watch(url, process, screenshots):
    async with browser_page(viewport={"width": 1600, "height": 1000}) as page:
        busy = await main_thread(page)
        start = time.perf_counter()
        await page.goto(url)
        await page.wait_for_selector(".card")
        print(f"page, until it shows the models: {(time.perf_counter() - start) * 1000:.0f} ms")
        before = await busy()
        print(f"server, with the page open: {await load(process):.2f} % of a core")
        print(f"browser's main thread: {(await busy() - before) / SECONDS * 1000:.0f} ms for each update")
        for name, width in (("desktop", 1600), ("phone", 390)) if screenshots else ():
            await page.set_viewport_size({"width": width, "height": 1300})
            await page.screenshot(path=screenshots / f"many-{name}.png")


async def month(folder, screenshots):
    """30 days of an output at 1 Hz: 2,592,000 values."""
    fill_month(history_file(folder / "data"), time.time_ns())
    outputs = [{"name": "X", "index": 0}, {"name": "High", "index": 0, "above": 50}]
    server = {"web": {"listen": (place := f"127.0.0.1:{free_port()}")}, "history": {"keep": "31d"}}
    path, _ = write_config(folder, {"M": graphs.pair(graphs.times(folder / "m.onnx"), outputs=outputs)}, server)
    async with serve_as_command(path) as process, browser_page(viewport={"width": 1600, "height": 1000}) as page:
        times, used, busy = [], [], await main_thread(page)
        for _ in range(7):
            await page.goto(f"http://{place}/#model=M")
            await page.wait_for_function("() => document.querySelectorAll('[aria-busy=false]').length === 2")
            before = cpu_seconds(process.pid), await busy()
            times.append(await page.evaluate(CLICK))
            used.append((cpu_seconds(process.pid) - before[0], await busy() - before[1]))
        print(f"a 30-day trend, from the click: median {statistics.median(times):.0f} ms, at most {max(times):.0f} ms")
        for who, seconds in zip(("the server", "the browser's main thread"), zip(*used, strict=True), strict=True):
            print(f"CPU time of {who} in that: median {statistics.median(seconds) * 1000:.0f} ms")
        assert f"range={30 * DAY}" in page.url
        if screenshots:
            await page.screenshot(path=screenshots / "month.png")


async def main(folder, count, screenshots):
    file = graphs.times(folder / "m.onnx")
    models = {f"Line{n // 20 + 1}-Pump{n % 20 + 1}": graphs.pair(file) for n in range(count)}
    async with serve_as_command(write_config(folder, models)[0]) as process:
        print(f"idle server, without `web`: {await load(process):.2f} % of a core")
    path, endpoint = write_config(folder, models, {"web": {"listen": (place := f"127.0.0.1:{free_port()}")}})
    async with serve_as_command(path) as process, aiohttp.ClientSession(f"http://{place}") as session:
        async with visit(endpoint) as visitor:
            for n, name in enumerate(models):
                if n % 97 != 50:
                    await visitor.cycle(name, A=float("nan") if n % 60 == 7 else n / 7, B=1.0)
        print(f"idle server, with `web`: {await load(process):.2f} % of a core")
        print("one update:", await fetch(session, f"/status.json?cards={','.join(list(models)[:12])}"))
        print("one scrape:", await fetch(session, "/metrics"))
        await watch(f"http://{place}/", process, screenshots)
    async with serve_in_process(folder, {"M": graphs.pair(file)}) as served:
        note = ModelActivity(served.app.plant.runners["M"])._note_event
        event = Run(1, "", OK, OK, (), (), {}, 0, 0, 200_000)
        print(f"added to a run: {min(timeit.repeat(lambda: note(event), number=10_000)) * 100:.2f} µs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=200)
    parser.add_argument("--month", action="store_true", help="time a 30-day trend instead")
    parser.add_argument("--screenshots", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, screenshots = Path(name), arguments.screenshots
        asyncio.run(month(folder, screenshots) if arguments.month else main(folder, arguments.models, screenshots))
