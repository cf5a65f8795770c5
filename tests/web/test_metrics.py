import math

from prometheus_client.parser import text_string_to_metric_families

from opcua_onnx.core.quality import ErrorCode, Status
from opcua_onnx.web.metrics import MODELS_AT_ONCE
from tests.support import graphs


async def scrape(served):
    """Each sample's value, by its name and the values of its labels."""
    families = list(text_string_to_metric_families(await (await served.get("metrics")).text()))
    assert len(families) == len({family.name for family in families})
    assert "unknown" not in {family.type for family in families}
    return {
        (sample.name.removeprefix("opcua_onnx_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


async def test_runs_errors_quality_and_run_times_are_counted_for_each_model(site, tmp_path):
    file, names = graphs.times(tmp_path / "m.onnx"), [f"M{n}" for n in range(2 * MODELS_AT_ONCE + 1)]
    served = await site({name: graphs.pair(file) for name in names})
    last, seconds = names[-1], []
    for _ in range(3):
        await served.cycle(last, A=1.0, B=2.0)
        seconds.append(await served.value(f"{last}.RunDuration") / 1e9)
    await served.cycle("M0", A=math.nan, B=2.0)

    found = await scrape(served)

    kinds = ("runs_total", "errors_total", "collects_total", "quality", "error_code")
    assert [found[kind, last] for kind in kinds] == [3, 0, 3, 192, 0]
    assert [found[kind, "M0"] for kind in kinds] == [0, 1, 1, 0, 3]
    assert [key[1] for key in found if key[0] == "quality"] == names
    buckets = {float(key[1]): n for key, n in found.items() if key[0].endswith("_bucket") and key[2] == last}
    assert buckets == {edge: sum(each <= edge for each in seconds) for edge in buckets}
    assert (buckets[math.inf], found["run_duration_seconds_count", last], found["clients",]) == (3, 3, 1)
    assert math.isclose(found["run_duration_seconds_sum", last], sum(seconds))
    digest, version = await served.values("M0.Info.Digest", "M0.Info.Version")
    assert found["model_info", digest, "M0", "CPUExecutionProvider", version] == 1


async def test_an_output_is_absent_while_it_is_bad_or_overdue(site, doubler):
    outputs = [{"name": 'X "1"', "index": 0}, {"name": "High", "index": 1, "above": 1}, {"name": "All"}]
    served = await site({"M": doubler(outputs=outputs)})

    async def shown():
        return {key[2]: value for key, value in (await scrape(served)).items() if key[0] == "output"}

    assert await shown() == {}
    await served.cycle("M", A=1.5, B=2.0)
    assert await shown() == {'X "1"': 3, "High": 1}
    served.app.plant.runners["M"].publisher.degrade(Status(ErrorCode.OVERDUE, "too old"))
    assert await shown() == {}


async def test_a_counter_goes_on_where_its_tag_wraps(site, tmp_path):
    served = await site({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))})
    for turn in (1, 2, 3):
        served.app.plant.runners["M"].model.miss(3_000_000_000)
        assert (await scrape(served))["missed_collects_total", "M"] == turn * 3_000_000_000
    assert await served.value("M.Diagnostics.MissedCollectCount") == 9_000_000_000 % 2**32
