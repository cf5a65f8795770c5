import json
import math

from asyncua import ua

from opcua_onnx import __version__
from opcua_onnx.access.users import Users
from opcua_onnx.web import server
from tests.support import graphs
from tests.support.browser import browser_page
from tests.support.secured import PASSWORD, secure
from tests.support.waiting import until

MARKUP = '<img src=x onerror="alert(1)">&amp;<b>'


async def test_names_stay_text_and_a_model_among_many_is_found_and_a_silent_server_is_not_good(
    site, tmp_path, monkeypatch
):
    file = graphs.times(tmp_path / "m.onnx")
    text = {
        "file": graphs.identity(tmp_path / "text.onnx", "1", "string"),
        "inputs": [{"dataPoints": [{"name": MARKUP, "description": MARKUP}]}],
        "outputs": [{"name": MARKUP}],
    }
    whole = graphs.pair(graphs.identity(tmp_path / "whole.onnx", element="int64"))
    whole["outputs"][1]["unit"] = MARKUP
    served = await site({"Text": text, "Whole": whole} | {f"M{n}": graphs.pair(file) for n in range(28)})
    await served.cycle("Text", **{MARKUP: ua.Variant(MARKUP)})
    await served.cycle("Whole", A=2**63 - 1, B=0)
    for n in range(28):
        await served.cycle(f"M{n}", A=math.nan if n == 25 else 1.0, B=1.0)

    async with browser_page(permissions=["clipboard-read", "clipboard-write"]) as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        await page.goto(served.page_url)
        card = page.locator("[data-model=Text]")
        await card.wait_for()
        assert await card.locator(".reading .name, .value, td.name, td[title]").all_text_contents() == [MARKUP] * 4
        assert await page.locator("main img").count() == 0
        assert await page.locator("[data-model=Whole] .value").all_text_contents() == [str(2**63 - 1), f"0{MARKUP}"]
        await card.locator("summary").click()
        await card.locator(".node-ids button").first.click()
        await page.get_by_text("Copied").wait_for()
        copied = await page.evaluate("navigator.clipboard.readText()")
        assert await served.client.get_node(ua.NodeId(copied.removeprefix("ns=3;s="), 3)).read_value() == MARKUP

        assert await page.title() == "One model is not Good: M25 · Model status"
        assert await page.locator(".tile").get_by_role("img", name="Good").count() == 29
        await page.locator(".banner").get_by_role("link", name="M25").click()
        assert await page.locator("[data-model=M25] .head .badge").text_content() == "Bad"
        await page.get_by_role("link", name="All models").click()
        await page.get_by_label("Find a model").fill("m1")
        await page.get_by_text("1 to 11 of 11").wait_for()
        await page.get_by_label("Only those that need attention").check()
        await page.get_by_text("No model matches").wait_for()
        await page.get_by_label("Only those that need attention").uncheck()
        await page.locator("[data-model=M1].Good").wait_for()
        await page.set_viewport_size({"width": 360, "height": 700})
        assert await page.evaluate("document.documentElement.scrollWidth") == 360
        assert (page.problems, [url for url in requested if not url.startswith(served.page_url)]) == ([], [])

        # A hung server keeps its connections open. The browser's clock is moved on, to spare the wait.
        held = []
        await page.route("**/status.json*", lambda route: held.append(route))
        await until(lambda: held)
        await page.evaluate("{ const now = Date.now; Date.now = () => now() + 5000 }")
        await page.get_by_role("heading", name="Status unknown").wait_for()
        assert (await page.locator(".Good").count(), await page.locator(".tile.Unknown").count()) == (0, 11)
        assert set(await page.locator(".value").all_text_contents()) == {"no value"}
        await page.unroute("**/status.json*")
        await page.locator("[data-model=M1].Good").wait_for()

        async def nonsense(*_):
            return json.dumps({"version": __version__, "models": 7})

        monkeypatch.setattr(server, "report", nonsense)
        await page.get_by_role("heading", name="Status unknown").wait_for()
        assert await page.locator(".Good").count() == 0


async def test_the_page_logs_in_and_stops_when_its_user_is_removed(site, tmp_path):
    served = await site({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))}, secure(tmp_path))
    async with browser_page(http_credentials={"username": "observer", "password": PASSWORD}) as page:
        await page.goto(served.page_url)
        await page.locator("[data-model=M]").get_by_text("Waiting for data").wait_for()

        Users(tmp_path / "data").write({})

        await page.get_by_text("The server no longer accepts this login").wait_for()
        assert await page.locator("[data-model=M] .head .badge").text_content() == "Unknown"
