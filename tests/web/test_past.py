"""A model's own view in a browser, and the routes behind it."""

import math
import re
import time

import aiohttp
import pytest

from opcua_onnx.core.history import Entry, HistoryError
from opcua_onnx.core.quality import ErrorCode
from opcua_onnx.loading.models import load_models
from opcua_onnx.storage.history.database import history_file
from tests.replay.test_learning import NAMES, Site, healthy
from tests.support import graphs
from tests.support.history import ERROR_CODE, SECOND, Tape
from tests.support.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")

HOUR = 3600
QUALITY = ERROR_CODE._replace(path="Quality")
FIGURE = "[data-series='Outputs.X']"
# The colours of a column of a chart's pixels, at a share of its width.
COLOURS = """(figure, share) => {
    const canvas = figure.querySelector("canvas");
    const [all, plot] = [canvas, figure.querySelector(".u-over")].map((each) => each.getBoundingClientRect());
    const box = [plot.x - all.x + plot.width * share, plot.y - all.y, 8, plot.height];
    const { data } = canvas.getContext("2d").getImageData(...box.map((length) => length * devicePixelRatio));
    return Array.from({ length: data.length / 4 }, (_, at) => [...data.slice(4 * at, 4 * at + 3)]);
}"""


def alarmed(file):
    """The limit applies to X before its scale."""
    outputs = [{"name": "X", "index": 0, "scale": 10, "unit": "bar"}, {"name": "High", "index": 0, "above": 5}]
    return graphs.pair(str(file), outputs=outputs)


def record_a_day(folder):
    """Two hours each of: 10 with a spike, BadInput, Inactive, Overdue and 20. Then nothing for two hours."""
    zero = (time.time_ns() // (HOUR * SECOND) - 24) * HOUR * SECOND
    tape, samples = Tape(history_file(folder / "data"), zero=zero), [(HOUR + 60, 99.0), (HOUR + 61, 10.0)]
    for number, (code, value) in enumerate([(0, 10.0), (3, None), (13, None), (6, 15.0), (0, 20.0)]):
        start, status = 2 * HOUR * number, ErrorCode(code)
        samples += [
            (start, value, status.status_code),
            (start, code, 0, ERROR_CODE),
            (start, status.quality, 0, QUALITY),
        ]
    entries = [
        Entry("fault", tape.at(2 * HOUR), tape.at(4 * HOUR), 3, "A is NaN"),
        Entry("swap", tape.at(9 * HOUR), tape.at(9 * HOUR), 0, "version a was replaced by b"),
    ]
    tape.write(10 * HOUR, *sorted(samples, key=lambda sample: sample[0]), entries=entries)
    tape.store.finish()
    return zero // 10**6


async def point(screens, share):
    """With the mouse on the desktop, and with a finger on the phone."""
    for page, act in zip(screens, ("hover", "tap"), strict=True):
        plot = page.locator(f"{FIGURE}[aria-busy=false] .u-over")
        await getattr(plot, act)(position={"x": (await plot.bounding_box())["width"] * share, "y": 40})


async def has_colour(page, share, colour):
    pixels = await page.locator(FIGURE).evaluate(COLOURS, share)
    return any(max(abs(a - b) for a, b in zip(pixel, colour, strict=True)) < 12 for pixel in pixels)


async def test_the_view_shows_what_an_output_was_and_when_and_why_it_was_bad(screens, tmp_path, file):
    zero = record_a_day(tmp_path)
    place = f"#model=M&range={12 * HOUR}&until={zero + 12 * HOUR * 1000}"
    async with screens.serving(tmp_path, {"M": alarmed(file)}, {"history": {}}, place):
        await screens.show(f"{FIGURE} .legend", ["High at 50"])
        for hour, words in (
            (0.5, "10bar"),
            (3, "no valueBad"),
            (5, "no valueIdle"),
            (7, "15barBad"),
            (9, "20bar"),
            (11, "no valueNot recorded"),
        ):
            await point(screens, hour / 12)
            await screens.show(f"{FIGURE} .readout", re.compile(rf"^{words}[\d -]*\d\d:\d\d:00 to \d\d:\d\d:00$"))
        high = screens.desktop.locator("[data-series='Outputs.High'][aria-busy=false]")
        await high.locator(".u-over").hover(position={"x": 20, "y": 40})  # it is new since that day
        assert "Not recorded" in await high.locator(".readout").text_content()
        red, blue, purple = (189, 33, 25), (61, 111, 143), (156, 26, 140)
        for page in screens:
            found = [[await has_colour(page, hour / 12, each) for each in (red, blue, purple)] for hour in (3, 5, 9)]
            assert found == [[True, False, True], [False, True, True], [False, False, True]]
        lines = [re.compile("Not recorded"), re.compile("Model swapped"), re.compile(r"unusable \(for 2 h\)A is NaN")]
        await screens.show(".journal li > div", lines)

        await screens.click(".journal li:last-child a")  # an hour before the fault, to an hour after it
        await screens.show(".journal li > div", lines[2:])
        await point(screens, 0.9)
        await screens.show(f"{FIGURE} .readout", "Idle")
        await screens.click("text=Now")
        await screens.click("text=30 d")
        await screens.each(lambda page: page.reload())
        await screens.show("[aria-current=true]", ["30 d", "Now"])
        await screens.show(f"{FIGURE}[aria-busy=false] figcaption b", ["X"])

        page, plot = screens.desktop, await screens.desktop.locator(f"{FIGURE} .u-over").bounding_box()
        hours_ago = (time.time() - zero / 1000 - HOUR - 60) / HOUR
        spike = plot["x"] + plot["width"] * (1 - hours_ago / 720)
        seen = set()
        for x in range(round(spike) - 3, round(spike) + 4):
            await page.mouse.move(x, plot["y"] + 40)
            seen.update(await page.locator(f"{FIGURE} .readout b").all_text_contents())
        assert "10 to 99" in seen
        await page.mouse.down()
        await page.mouse.move(spike - plot["width"] / 30, plot["y"] + 40, steps=2)
        await page.mouse.up()
        await until(lambda: "until=" in page.url)
        assert int(re.search(r"range=(\d+)", page.url)[1]) == pytest.approx(24 * HOUR, rel=0.2)


async def test_without_history_it_has_five_minutes_and_says_what_to_switch_on(screens, tmp_path):
    site = Site(tmp_path)
    site.command("learn", healthy())
    async with screens.serving(tmp_path, {"M": site.model}) as served:
        await served.cycle("M", **dict(zip(NAMES, [1000.0, 150.0, 20.0, 3.1, 2000.0], strict=True)))
        await screens.show("[data-group=Health] td.name", ["Novelty", "Unfamiliar", "Suspect"])
        await screens.show("[data-group=Health] tr:last-child td.number", ["Flow"])
        await screens.show(".novelty path.limit", [""])
        await screens.click("a.history")
        await screens.show(".trends .notice", "add history: {} under server")
        await screens.show("figcaption", ["Y", "NoveltyLimit at 1"])
        await served.cycle("M", Flow=math.nan)
        await screens.show(".journal li:first-child", "Flow is NaN")

        plant, config = served.app.plant, served.app.config
        plant.remove("M")
        await screens.show("#summary", "The server has no model named M")
        await screens.show("figure, .card", [])
        plant.add("M", config.models["M"], load_models(config)["M"])
        await screens.show("figure[aria-busy=false] figcaption b", ["Y", "Novelty"])


async def test_a_wrong_request_or_a_broken_store_is_answered_in_words(screens, tmp_path, file):
    async with (
        screens.serving(tmp_path, {"M": alarmed(file)}, {"history": {}}, "#model=M&range=x&until=-1e99") as served,
        aiohttp.ClientSession(served.page_url) as session,
    ):
        await screens.show("[aria-current=true]", ["5 min", "Now"])
        for query, status in {
            "model=M&path=Outputs.X&since=0&until=8000000000000": 200,
            "model=M&path=Outputs.X&since=7000000000000&until=8000000000000": 200,
            "model=N&path=Outputs.X&since=0&until=1": 404,
            "model=M&path=X&since=0&until=1": 404,
            "model=M&path=Outputs.X&since=1&until=1": 400,
            "model=M&path=Outputs.X&since=nan": 400,
            f"model=M&path=Outputs.X&since=0&until={10**30}": 400,
        }.items():
            assert (await session.get(f"/trend.json?{query}")).status == status, query

        async def broken(*_):
            raise HistoryError("disk I/O error")

        served.app.plant.runners["M"].history.trend = broken
        await screens.show(".trends .notice", ["The history cannot be read: disk I/O error"])
        await screens.show(".card h2", ["M"])
