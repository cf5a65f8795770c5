import json

from tests.engine.corrections.test_lab_samples import correct, model, run  # noqa: F401
from tests.web.test_metrics import scrape
from tests.web.test_status_command import status  # noqa: F401


async def test_the_page_the_metrics_and_status_show_a_bias(site, model, status):  # noqa: F811
    served = await site({"M": model})
    await run(served, 10)
    assert (await correct(served, 14), await correct(served, 500)) == (2, "BadOutOfRange")

    (card,), metrics = (await served.report("M"))["cards"], await scrape(served)

    shown = {row["name"]: row["value"] for row in card["groups"][0]["rows"]}
    assert (float(shown["Y bias"]), float(shown["Y uncorrected"])) == (2, 10)
    assert "its limit is 30" in shown["Y last sample"]
    assert metrics["bias", "M", "Y"] == 2
    assert metrics["lab_samples_total", "M", "accepted", "Y"] == metrics["lab_samples_total", "M", "refused", "Y"] == 1
    assert json.loads((await status(served.url, "--json")).stdout)["models"][0]["biases"] == {"Y": 2, "High": 0}
    assert "M corrects Y by +2." in (await status(served.url)).stdout
