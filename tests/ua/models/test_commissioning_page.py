"""The steps of docs/commissioning.md, with that page's own configuration and values."""

import re

import yaml

from tests.support.needs import ROOT
from tests.support.rigs import HandClock


async def test_the_steps_give_what_the_page_says(serve):
    page = (ROOT / "docs" / "commissioning.md").read_text("utf-8")
    models = yaml.safe_load(re.search("```yaml\n(.+?)```", page, re.DOTALL)[1])["models"]
    models["Bench"]["file"] = str(ROOT / models["Bench"]["file"])
    typed = re.findall(r"(\w+) (\d+(?:\.\d+)?)", re.search("type one: (.+)", page)[1])
    time, seen = HandClock(), []
    served = await serve(models, clock=time.clock)

    async def look():
        values = await served.values("Bench.Quality", "Bench.ErrorCode")
        seen.append((await served.status("Bench.Outputs.Efficiency"), *map(str, values)))

    assert await served.cycle("Bench", **{name: float(value) for name, value in typed}) == ("Good", [1, 192])
    assert 50 < await served.value("Bench.Outputs.Efficiency") < 100
    await served.cycle("Bench", Speed=5000.0)
    await look()
    time.seconds += 61
    await look()
    await served.call("Bench.Reset")
    await look()
    await served.write({"Bench.SampleCount": 1})
    await look()
    assert seen == re.findall(r"\| (\w+) \| (\d+) \| (\d+) \|", page)
