"""`learn`, and the Health that its baseline gives, against plain numpy."""

import asyncio
import csv
import json

import aiohttp
import numpy as np
import pytest
from click.testing import CliRunner

from opcua_onnx.cli import main
from tests.support import graphs
from tests.support.plcs import link
from tests.support.rigs import HandClock
from tests.support.servers import free_port, write_config
from tests.support.waiting import until

NAMES = ["Speed", "Flow", "Power", "Mode", "Twice"]


def healthy(rows=400):
    """Flow and Power follow Speed. Mode is constant, and Twice is collinear with Speed."""
    random = np.random.default_rng(0)
    speed = random.normal(1000, 100, rows)
    columns = [speed, speed / 10 + random.normal(0, 1, rows), speed / 50 + random.normal(0, 0.2, rows)]
    return np.column_stack([*columns, np.full(rows, 3.1), 2 * speed]).astype(np.float32)


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.model = {
            "file": graphs.identity(folder / "m.onnx", "5"),
            "inputs": [{"dataPoints": NAMES}],
            "outputs": [{"name": "Y", "index": 0}],
            "baseline": {"file": "base.json", "runs": 4},
        }

    def command(self, name, rows, *options, names=NAMES, code=0):
        with (self.folder / "data.csv").open("w", newline="") as file:
            csv.writer(file).writerows([names, *np.asarray(rows).tolist()])
        config, out = write_config(self.folder, {"M": self.model})[0], "base.json" if name == "learn" else "out.csv"
        arguments = [name, self.folder / "data.csv", "-c", config, "--out", self.folder / out, *options]
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    def replay(self, rows, **options):
        self.command("replay", rows, **options)
        with (self.folder / "out.csv").open() as file:
            return list(csv.DictReader(file))

    def check(self):
        return CliRunner().invoke(main, ["check", "-c", str(write_config(self.folder, {"M": self.model})[0])])


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_novelty_is_the_mahalanobis_distance_over_its_percentile(site):
    data = healthy()
    report = json.loads(site.command("learn", [*data, [np.nan] * 5], "--json"))
    assert (report["rows"], report["used"], report["constant"]) == (401, 400, ["Mode"])
    assert report["percentiles"]["Y"]["99"] == pytest.approx(np.percentile(data[:, 0], 99))

    rows = site.replay(data)
    centred = data[:, :3] - data[:, :3].mean(0, np.float64)
    distances = np.sqrt(np.einsum("ij,jk,ik->i", centred, np.linalg.inv(np.cov(centred.T)), centred))
    assert list(rows[0])[-3:] == ["health.novelty", "health.unfamiliar", "health.suspect"]
    novelties = [float(row["health.novelty"]) for row in rows]
    assert novelties == pytest.approx(distances / np.percentile(distances, 99.5), rel=1e-3)


@pytest.mark.parametrize(("column", "shift"), [(1, 10), (2, 2), (3, 0.1)])
def test_a_shift_within_the_usual_range_is_found_and_named(site, column, shift):
    site.command("learn", data := healthy())
    rows = np.array([data.mean(0, np.float64)] * 9)
    rows[2:6, column] += shift
    results = site.replay(rows)
    assert "".join(row["health.unfamiliar"] for row in results) == "000011100"
    assert [row["health.suspect"] for row in results] == [""] * 2 + [NAMES[column]] * 4 + [""] * 3


@pytest.mark.parametrize("layout", ["channelsLast", "channelsFirst"])
def test_a_time_series_is_judged_by_its_newest_row(site, layout):
    site.model["file"] = graphs.identity(site.folder / "m.onnx", "?, ?")
    site.model["inputs"] = [{"type": "timeSeries", "size": 3, "layout": layout, "dataPoints": NAMES}]
    site.command("learn", data := healthy())
    rows = np.array([data.mean(0, np.float64)] * 5)
    rows[3, 1] += 10
    assert [row["health.suspect"] for row in site.replay(rows)] == ["", "", "", "Flow", ""]


def test_a_waveform_is_judged_by_its_mean_and_deviation(site):
    site.model |= {
        "file": graphs.identity(site.folder / "m.onnx", "?"),
        "inputs": [{"type": "array", "size": 16, "dataPoints": ["V"]}],
    }
    bursts, names = np.random.default_rng(0).normal(size=(200, 16)), [f"V[{n}]" for n in range(16)]
    site.command("learn", bursts, names=names)
    wave = np.resize([1.0, -1.0], 16)
    assert [row["health.suspect"] for row in site.replay([wave, 3 * wave, wave + 2], names=names)] == [
        "",
        "std(V)",
        "mean(V)",
    ]


def test_too_few_rows_are_refused_with_the_number_needed(site):
    site.model["active"] = {"when": "Speed > 1020"}
    assert "5 inputs need 200" in site.command("learn", healthy(), code=2)
    assert sorted(path.name for path in site.folder.iterdir()) == ["config.yaml", "data.csv", "m.onnx"]


def test_too_many_inputs_are_refused(site):
    names = [f"s{n}" for n in range(257)]
    site.model |= {"file": graphs.identity(site.folder / "m.onnx", "257"), "inputs": [{"dataPoints": names}]}
    assert "a baseline takes 1 to 256" in site.command("learn", np.zeros((2, 257)), names=names, code=2)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"dataPoints": NAMES[::-1]}, "was made for the inputs Speed, Flow"),
        ({"dataPoints": [{"name": "Speed", "scale": 2}, *NAMES[1:]]}, "other types, scales"),
        ({"dataPoints": NAMES, "scaler": {"mean": 1, "std": 2}}, "other types, scales"),
        ({"dataPoints": [{"name": "Speed", "unit": "rpm"}, *NAMES[1:]]}, "is valid"),
    ],
)
def test_a_baseline_for_other_inputs_is_refused(site, inputs, words):
    site.command("learn", healthy())
    site.model["inputs"] = [inputs]
    assert words in site.check().output


@pytest.mark.parametrize(
    "text", ["", "[]", '{"format": 2}', '{"format": 1, "inputs": ["a"], "limit": 1, "mean": [1, 2]}']
)
def test_a_file_that_is_no_baseline_is_refused(site, text):
    (site.folder / "base.json").write_text(text)
    result = site.check()
    assert (result.exit_code, "opcua-onnx learn" in result.output) == (2, True)


async def test_health_follows_the_outputs_into_the_plc_and_a_new_baseline_comes_with_a_reload(
    site, serve, plc, quick_probe
):
    site.command("learn", data := healthy())
    site.model["baseline"]["uncertain"] = True
    plc.add("Novelty", "Double", 0.0)
    plc.add("Unfamiliar", "Boolean", False)
    plcs = {"P": link(plc, write=["M.Quality", "M.Health.Novelty", "M.Health.Unfamiliar"])}
    port = free_port()
    served = await serve({"M": site.model}, plcs=plcs, server={"web": {"listen": f"127.0.0.1:{port}"}})
    usual = dict(zip(NAMES, data.mean(0, np.float64).tolist(), strict=True))
    assert await served.status("M.Health.Novelty") == "BadWaitingForInitialData"
    assert [(await served.cycle("M", **usual | {"Flow": 150.0}))[1][1] for _ in range(3)] == [192, 192, 64]
    assert await served.values("M.Health.Unfamiliar", "M.Health.Suspect", "M.ErrorCode") == [True, "Flow", 5]
    await until(lambda: plc.tags["Unfamiliar"].value and plc.tags["Novelty"].value > 10)
    status = await asyncio.to_thread(CliRunner().invoke, main, ["status", served.url])
    assert "M has unfamiliar inputs, Flow most of all" in status.output
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}/metrics") as response:
        assert 'opcua_onnx_unfamiliar{model="M"} 1.0' in await response.text()

    await served.cycle("M", Flow=float("nan"))
    assert await served.status("M.Health.Unfamiliar") == "BadSensorFailure"

    site.command("learn", data + np.float32([0, 50, 0, 0, 0]))
    assert await served.call("M.Reload") == ("Good", [])
    assert (await served.cycle("M", Flow=150.0))[1][1] == 192
    assert await served.call("M.Rollback") == ("Good", [])
    await served.call("M.Run")
    assert await served.value("M.Health.Suspect") == "Flow"


async def test_health_turns_uncertain_with_the_outputs_when_a_sensor_sticks(site, serve):
    site.command("learn", data := healthy())
    site.model["inputs"] = [{"dataPoints": [{"name": "Speed", "maxFlat": "10m"}, *NAMES[1:]]}]
    served = await serve({"M": site.model}, clock=(time := HandClock()).clock)
    await served.cycle("M", **dict(zip(NAMES, data[0].tolist(), strict=True)))
    assert await served.status("M.Health.Novelty") == "Good"
    time.seconds += 601
    await served.wait_for("M.Quality", 64)
    assert await served.status("M.Health.Novelty") == await served.status("M.Outputs.Y") != "Good"


def test_a_model_with_a_baseline_can_be_compared_with_another(site):
    site.command("learn", data := healthy())
    site.model["baseline"]["uncertain"] = True
    site.command("replay", data[:3] + 500, "--compare", graphs.times(site.folder / "new.onnx", 2, "5"))
    with (site.folder / "out.csv").open() as file:
        assert [row["quality"] for row in csv.DictReader(file)] == ["192", "192", "64"]


async def test_learn_warns_only_if_another_version_is_served(site, serve):
    site.command("learn", healthy())
    await serve({"M": site.model})
    assert "was last served" not in site.command("learn", healthy(300))
    assert "was last served" in site.command("learn", healthy(300))
