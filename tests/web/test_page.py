"""The list of models in a browser, at a desktop's size and a phone's."""

import json
import math
import re

import pytest
from asyncua import ua
from playwright.async_api import expect

from opcua_onnx import __version__
from opcua_onnx.access.users import Users
from opcua_onnx.loading.models import load_models
from opcua_onnx.web import server
from tests.support import graphs
from tests.support.browser import WAIT_MS
from tests.support.plcs import QuickPlc, link
from tests.support.rigs import HandClock
from tests.support.secured import add_users, secure
from tests.support.servers import serve_in_process
from tests.support.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")

MARKUP = '<img src=x onerror="alert(1)">&amp;<b>'


def pump(file, **settings):
    return graphs.pair(file, inputs=[{"dataPoints": ["Flow", "Pressure"]}]) | settings


async def test_names_stay_text_and_a_silent_server_is_not_good(screens, tmp_path, file, monkeypatch):
    text = {
        "file": graphs.identity(tmp_path / "text.onnx", "1", "string"),
        "inputs": [{"dataPoints": [{"name": MARKUP, "description": MARKUP}]}],
        "outputs": [{"name": MARKUP}],
    }
    whole = graphs.pair(graphs.identity(tmp_path / "whole.onnx", element="int64"))
    whole["outputs"][1]["unit"] = MARKUP
    others = {name: graphs.pair(str(file)) for name in ("M1", "M2")}
    async with screens.serving(tmp_path, {"Text": text, "Whole": whole} | others) as served:
        await served.cycle("Text", **{MARKUP: ua.Variant(MARKUP)})
        for name in ("Whole", *others):
            await served.cycle(name, A=2**63 - 1, B=0)
        await screens.show("[data-model=Text] :is(.reading .name, .value, td.name, td[title])", [MARKUP] * 4)
        await screens.show("[data-model=Whole] .value", [str(2**63 - 1), f"0{MARKUP}"])
        await screens.show(".headline h2", ["All 4 models are Good"])
        await screens.show("main img", [])
        page = screens.desktop
        await page.locator("[data-model=Text] summary").click()
        await page.locator(".node-ids button").first.click()
        await page.get_by_text("Copied").wait_for()
        copied = await page.evaluate("navigator.clipboard.readText()")
        assert await served.client.get_node(ua.NodeId(copied.removeprefix("ns=3;s="), 3)).read_value() == MARKUP
        requested = await page.evaluate("performance.getEntriesByType('resource').map((each) => each.name)")
        assert {url.startswith(served.page_url) for url in requested} == {True}

        # A hung server keeps its connections open. The browser's clock is moved on, to spare the wait.
        held = []
        await page.route("**/status.json*", lambda route: held.append(route))
        await until(lambda: held)
        await page.evaluate("{ const now = Date.now; Date.now = () => now() + 5000 }")
        await page.get_by_role("heading", name="Status unknown").wait_for()
        assert (await page.locator(".Good").count(), await page.locator(".tile.Unknown").count()) == (0, 4)
        assert set(await page.locator(".value").all_text_contents()) == {"no value"}
        await page.unroute("**/status.json*")
        await page.locator("[data-model=M1].Good").wait_for()
        assert page.problems == []

        async def nonsense(*_):
            return json.dumps({"version": __version__, "models": 7})

        monkeypatch.setattr(server, "report", nonsense)
        await screens.show(".headline h2", ["Status unknown"])
        await screens.show(".Good", [])
        monkeypatch.undo()
        await screens.show(".headline h2", ["All 4 models are Good"])
        for page in screens:
            page.problems.clear()  # it has reported the nonsense, as it should


async def test_the_page_recovers_from_a_refused_login(screens, tmp_path, file):
    async with screens.serving(tmp_path, {"M": graphs.pair(str(file))}, secure(tmp_path)):
        await screens.show("[data-model=M] .state", "Waiting for data")
        Users(tmp_path / "data").write({})
        await screens.show(".banner", "The server no longer accepts this login")
        await screens.show("[data-model=M] .head .badge", ["Unknown"])
        add_users(tmp_path / "data")
        await screens.show("[data-model=M] .state", "Waiting for data")


async def test_each_fault_has_its_own_cause_duration_and_start(screens, tmp_path, file):
    time = HandClock()  # at 01:46:40 on 2001-09-09
    models = {name: pump(str(file)) for name in ("Long", "Short", "Changed", "Flapping")}
    async with screens.serving(tmp_path, models, clock=time.clock) as served:
        await served.cycle("Long", Flow=math.nan, Pressure=1.0)
        time.seconds += 360
        await served.cycle("Changed", Flow=math.nan, Pressure=1.0)
        for _ in range(3):
            await served.cycle("Flapping", Flow=math.inf, Pressure=1.0)
            time.seconds += 10
            await served.cycle("Flapping", Flow=1.0)
            time.seconds += 10
        await served.cycle("Flapping", Flow=math.inf)
        await served.cycle("Changed", Flow=1.0, Pressure=math.nan)
        await served.cycle("Short", Flow=math.nan, Pressure=1.0)
        time.seconds += 1

        lines = [
            "Long (for 7 min), Short (for 1 s): Flow is NaN",
            re.compile(r"^Flapping: Flow is inf\w* \(on and off for 61 s, 4 times\)$"),
            "Changed: Pressure is NaN (for 1 s)",
        ]
        await screens.show(".problem > :first-child p", lines)
        await screens.show(".events", re.compile("Changed: An input is unusablePressure is NaN"))
        await screens.show(".events", "Flapping: An input is unusable (4 times since 2001-09-09 01:52:40)")


async def test_a_card_says_how_long_a_bad_sample_stays_and_lists_bad_inputs_first(screens, tmp_path, file):
    series = [{"type": "timeSeries", "size": 4, "dataPoints": ["Flow", "Pressure"]}]
    models = {"Window": pump(graphs.times(tmp_path / "w.onnx", shape="4,2"), inputs=series), "Latch": pump(str(file))}
    async with screens.serving(tmp_path, models) as served:
        for pressure in (1.0, 1.0, 1.0, math.nan):
            await served.cycle("Window", Flow=1.0, Pressure=pressure)
        await served.cycle("Latch", Flow=math.nan, Pressure=1.0)
        await screens.show(".reason", ["Pressure is NaN", "Flow is NaN"])
        await screens.show("[data-model=Window] td.name", ["Pressure", "Flow"])
        await screens.show(".lingers", [])

        await served.cycle("Window", Pressure=1.0)
        await served.write({"Latch.Inputs.Flow": 1.0})
        await screens.show(
            ".lingers",
            [
                "The inputs are valid now. The bad sample is still in the window, for 3 more collects.",
                "That was an earlier sample. The model has not run on the present ones yet.",
            ],
        )
        statuses = [(await served.cycle("Window", Pressure=1.0))[0] == "Good" for _ in range(3)]
        assert statuses == [False, False, True]


async def test_a_mistyped_address_is_not_blamed_on_the_sensor(screens, tmp_path, file):
    plc = QuickPlc()
    plc.add("Pressure", "Float", 1.0)
    await plc.start()
    try:
        models = {"M": pump(str(file), collect={"every": "100ms"}, run={"everyCollects": 1})}
        plcs = {"Line": link(plc, read=["M.Inputs.Flow", "M.Inputs.Pressure"])}
        async with screens.serving(tmp_path, models, plcs=plcs):
            await screens.show(".reason", ["Flow has no value: the PLC has no tag at its address"])
            await screens.show(".remedy p", [re.compile("^Correct the address in the configuration")])
    finally:
        await plc.stop()


async def test_among_many_the_bad_come_first_and_the_filter_and_open_sections_last(screens, tmp_path, file):
    names = [f"M{n}" for n in range(16)]
    models = {name: graphs.pair(str(file), inputs=[{"dataPoints": [f"{name}A", "B"]}]) for name in names}
    async with screens.serving(tmp_path, models) as served:

        async def feed(name, value):
            await served.cycle(name, **{f"{name}A": value, "B": 1.0})

        for name in names:
            await feed(name, math.nan if name in names[12:] else 1.0)
        await screens.show(".tile", names[12:] + names[:12])
        await screens.show(".card h2", names[12:] + names[:8])
        for page in screens:
            search, tiles = [await page.locator(each).bounding_box() for each in ("#search", "#tiles")]
            assert search["y"] < tiles["y"]
        await screens.show(".banner summary", ["and 1 more"])
        await screens.click(".banner summary")
        await screens.click("[data-model=M1] summary")

        await feed("M5", math.nan)
        await screens.show(".card h2", ["M5", *names[12:], *names[:5], "M6", "M7"])
        await screens.show(".banner details[open] p", [re.compile(r"M\d+A is NaN")] * 2)
        await screens.show("[data-model=M1] details[open]", "ns=3;s=M1.Inputs.M1A")

        await screens.each(lambda page: page.get_by_label("Find a model").fill("m1"))
        await screens.each(lambda page: page.get_by_label("Only those that need attention").check())
        await screens.each(lambda page: page.reload())
        await screens.show(".card h2", names[12:])
        await expect(screens.desktop).to_have_title("5 of 16 models are not Good · Model status", timeout=WAIT_MS)
        await screens.click(".tile >> text=M13")
        await screens.show(".headline h2", ["The model M13 is not Good"])
        await screens.click("text=All models")
        await screens.show("#shown", ["1 to 4 of 4"])

        plant = served.app.plant
        for name in ("M1", *names[4:]):
            plant.remove(name)
        await screens.show("#shown:visible", ["No model matches"])
        await screens.each(lambda page: page.get_by_label("Find a model").fill(""))
        await screens.each(lambda page: page.get_by_label("Only those that need attention").uncheck())
        await screens.show(".card h2", ["M0", "M2", "M3"])
        plant.add("M9", served.app.config.models["M9"], load_models(served.app.config)["M9"])
        await screens.show(".card h2", ["M9", "M0", "M2", "M3"])


async def test_every_input_has_a_node_id_to_copy_and_a_phone_has_room_for_fingers_and_units(screens, tmp_path):
    points = [{"name": f"P{n}", "constant": 1, "unit": "kg per m3"} for n in range(120)]
    model = graphs.pair(graphs.times(tmp_path / "m.onnx", shape="120"), inputs=[{"dataPoints": points}])
    async with screens.serving(tmp_path, {"M": model}):
        await screens.click(".card summary")
        await screens.click("text=ns=3;s=M.Inputs.P119")
        await screens.show("#toast", ["Copied ns=3;s=M.Inputs.P119"])
        assert (await screens.phone.locator(".node-ids button").last.bounding_box())["height"] >= 44
        lines = """(cell) => {
            const text = new Range();
            text.selectNodeContents(cell);
            return [text.getClientRects().length, cell.scrollWidth - cell.clientWidth];
        }"""
        assert await screens.each(lambda page: page.locator("td.unit").first.evaluate(lines)) == [[1, 0]] * 2


async def test_idle_is_no_fault_and_a_warning_is_shown(screens, tmp_path, file):
    models = {"Stands": pump(str(file), active={"when": "Flow > 0"}), "Runs": pump(str(file), parameters={"Gain": 2})}
    models["Runs"]["outputs"] = [{"name": "X", "index": 0, "formula": "value * Gain"}]
    async with screens.serving(tmp_path, models) as served:
        await served.cycle("Runs", Flow=1.0, Pressure=1.0)
        await served.write({"Stands.Inputs.Flow": 0.0, "Stands.Inputs.Pressure": 1.0})
        await served.call("Stands.Collect")
        await screens.show(".card .head .badge", ["Good", "Idle"])
        await screens.show(".headline h2", ["All 2 models are Good or idle"])
        await screens.show("#summary .Bad, #cards .Bad", [])
        await screens.show("[data-group=Parameters] td", ["Gain", "2.000", ""])

        served.app.plant.runners["Stands"].warnings.set("disk", "the disk is nearly full")
        await screens.show(".problem p", ["Stands: the disk is nearly full"])
        await screens.show("[data-model=Stands] .notice", ["the disk is nearly full"])
        await screens.show(".card h2", ["Stands", "Runs"])


async def test_a_model_that_is_not_loaded_is_named_before_other_faults(screens, tmp_path, file):
    models = {"Waits": pump(str(file)), "Lost": pump(str(file))}
    async with serve_in_process(tmp_path, models):
        models["Lost"]["file"] = "missing.onnx"
    async with screens.serving(tmp_path, models):
        await screens.show(".problem > :first-child h3", ["The model could not be loaded", "Waiting for data"])
        await screens.show("[data-model=Lost] .state", re.compile("missing.onnx.*ErrorCode 14, NotLoaded"))


async def test_alarms_lead_the_summary_until_they_have_cleared_and_are_acknowledged(screens, tmp_path, file):
    worn = {"name": "Worn", "index": 0, "above": 5, "alarm": {"severity": 700, "message": MARKUP}}
    models = {"Quiet": pump(str(file)), "Pump": pump(str(file), outputs=[worn])}
    async with screens.serving(tmp_path, models, {"history": {}}) as served:
        for name in models:
            await served.cycle(name, Flow=1.0, Pressure=1.0)
        await screens.show(".headline", ["All 2 models are GoodThe results can be used · No alarm is active"])

        await served.cycle("Pump", Flow=4.0)
        await screens.show(".headline h2", ["One alarm is active, 1 unacknowledged", "All 2 models are Good"])
        await screens.show(".alarm", f"Pump: {MARKUP} (Worn)Active, unacknowledged · severity 700")
        await screens.show(".card h2", ["Pump", "Quiet"])
        await screens.show(".compared", ["true above 5, now 8.000"])
        await expect(screens.desktop).to_have_title(
            "One alarm is active, 1 unacknowledged · Model status", timeout=WAIT_MS
        )

        await served.cycle("Pump", Flow=1.0)
        await screens.show(".Alarm h2", ["One alarm has cleared, and is unacknowledged"])
        await screens.click(".alarm a")
        await served.write({"Pump.Commands.Acknowledge": 1})
        await screens.show(".headline h2", ["The model Pump is Good"])
        await screens.show(".journal", re.compile("Worn was acknowledged by .*Worn has cleared.*Worn is active"))
