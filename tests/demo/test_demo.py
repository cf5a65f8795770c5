import asyncio
import dataclasses
import re
import signal
import socket
import subprocess
import sys
import zipfile

import aiohttp
import numpy as np
import onnxruntime
import pytest
import yaml
from asyncua import Client
from click.testing import CliRunner

from examples.train_demo_models import bearing_features
from opcua_onnx.cli import main
from opcua_onnx.cli.demo import _demo_config, _relocate
from opcua_onnx.config.faults import FaultError
from opcua_onnx.config.fields import Address
from opcua_onnx.config.loader import load_config
from opcua_onnx.core.collect.feeding import tensors_of
from opcua_onnx.core.predict import Predictor
from opcua_onnx.demo import pump
from opcua_onnx.loading.models import load_models
from tests.support.browser import browser_page
from tests.support.clients import visit
from tests.support.needs import ROOT
from tests.support.servers import COMMAND, free_port, run_command, running
from tests.support.waiting import until


def page_url(log):
    return re.search(r"Status page: +(\S+)", log.read_text())[1]


async def test_the_demo_runs_from_a_wheel_and_closes_the_loop(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    await asyncio.to_thread(subprocess.run, build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    assert (
        site / "opcua_onnx" / "bundle" / "config.yaml"
    ).exists()  # `-m` takes the package from the working directory

    port, log = free_port(), tmp_path / "demo.log"
    async with running([sys.executable, "-m", "opcua_onnx", "demo", "--port", port], log, "endpoint", cwd=site) as demo:
        async with visit(f"opc.tcp://127.0.0.1:{port}") as visitor:
            for model in ("Efficiency", "Bearing", "Cavitation"):
                await visitor.wait_for(f"{model}.Quality", 192, timeout=60)
            assert (await visitor.value("Cavitation.Alarms.Alarm.Message")).Text == "The pump is cavitating"
        async with Client(log.read_text().split("simulated, at ")[1].split(". ")[0]) as plc:
            await until(plc.get_node("ns=2;s=Results.BearingRunCount").read_value)
            assert 50 < await until(plc.get_node("ns=2;s=Results.Efficiency").read_value) < 80
        async with aiohttp.ClientSession(page_url(log)) as session:
            for name in ("", "page.js", "page.css", "icon.svg"):
                assert (await session.get(f"/{name}")).status == 200
        await until(lambda: "State = " in log.read_text())
        demo.send_signal(signal.SIGINT)
        assert await demo.wait() == 0
    assert "Traceback" not in log.read_text()


async def test_a_browser_sees_the_values_move_and_the_failed_flow_meter_turn_a_model_bad(tmp_path):
    log = tmp_path / "demo.log"
    async with running([*COMMAND, "demo", "--port", free_port()], log, "endpoint") as demo, browser_page() as page:
        await page.goto(page_url(log))
        await page.get_by_role("heading", name="All 3 models are Good").wait_for()
        card, values, lines = page.locator("[data-model=Efficiency]"), set(), set()

        async def has_moved():
            values.update(await card.locator(".output.Good .value").all_text_contents())
            lines.add(await card.locator("path.line").get_attribute("d"))
            return len(values) >= 3 and len(lines) >= 3

        await until(has_moved, timeout=60)
        assert all(50 < float(value.removesuffix("%")) < 80 for value in values)

        # All from one moment, since the meter mends itself after six seconds.
        seen = await page.wait_for_function(
            """() => document.querySelector("[data-model=Efficiency] .reason")?.innerText.includes("sensor") &&
                ["#summary", "[data-model=Efficiency]", "[data-model=Efficiency] tr.Bad", ".events", ".links"]
                    .map((part) => document.querySelector(part).innerText)"""
        )
        banner, model, row, events, links = await seen.json_value()
        for words in ("not Good", "Efficiency: Flow has no value: its sensor reports a failure", "Check that input's"):
            assert words in banner
        card_text = r"Efficiency\s+Bad\s+An input is unusable.*BadInput · [\w ,]+\s+Efficiency\s+no value"
        assert re.match(card_text, model, re.DOTALL)
        assert (row.split()[0], "BadSensorFailure" in events, "Pump" in links) == ("Flow", True, True)

        demo.kill()
        await page.get_by_role("heading", name="Status unknown").wait_for()
        assert await page.locator(".Good").count() == 0
        assert page.problems == []


def test_the_page_moves_to_a_free_port_if_another_program_has_its_own(tmp_path):
    config = load_config(ROOT / "config.yaml")
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = Address(*other.getsockname(), "")
        server = config.server.model_copy(update={"web": config.server.web.model_copy(update={"listen": taken})})
        config = _relocate(dataclasses.replace(config, server=server), tmp_path, None)
    assert taken.port != config.server.web.listen.port == _relocate(config, tmp_path, None).server.web.listen.port


@pytest.mark.parametrize(
    ("edit", "cause"),
    [({"plcs": {}}, "needs its simulated pump"), ({"server": {"security": {"anonymous": "none"}}}, "neither users")],
)
def test_the_demo_refuses_its_file_once_that_is_a_plants_own(tmp_path, edit, cause):
    path = tmp_path / "config.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load((ROOT / "config.yaml").read_text("utf-8")) | edit))
    with pytest.raises(FaultError, match=cause):
        _demo_config(path)


@pytest.mark.parametrize("group", [[], ["user"], ["cert"]])
def test_help_cuts_no_summary_short(group):
    commands = CliRunner().invoke(main, [*group, "--help"], terminal_width=78).output.partition("Commands:")[2]
    assert commands
    assert "..." not in commands


def test_the_shipped_configuration_passes_check_without_a_warning():
    done = run_command("check", cwd=ROOT)
    assert (done.returncode, "warning" in done.stdout) == (0, False)


def test_the_training_script_gives_the_shipped_models_and_they_see_the_faults(tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "examples" / "train_demo_models.py", tmp_path], check=True, capture_output=True
    )
    random = np.random.default_rng(7)

    def run(name, values):
        sessions = [
            onnxruntime.InferenceSession(folder / f"{name}.onnx") for folder in (ROOT / "examples/models", tmp_path)
        ]
        shipped, trained = (s.run(None, {s.get_inputs()[0].name: np.float32([values])})[0][0] for s in sessions)
        np.testing.assert_allclose(shipped, trained, atol=0.01)
        return shipped

    for seconds, damaged, cavitating in ((3, False, False), (12, True, False), (35, False, True)):
        state = pump.state_at(seconds)
        rows = [pump.measure(state, random) for _ in range(20)]
        assert abs(run("efficiency", [rows[0][name] for name in pump.SENSORS[:5]])[0] - 100 * state.efficiency) < 3
        assert run("bearing", bearing_features(rows[0]["Vibration"])).argmax() == damaged
        assert (
            run("cavitation", [[row["SuctionPressure"], row["DischargePressure"]] for row in rows])[0] > 0.8
        ) == cavitating


def test_the_bearing_model_works_from_the_raw_burst_and_rarely_calls_a_healthy_one_damaged():
    loaded, random = load_models(load_config(ROOT / "config.yaml"))["Bearing"], np.random.default_rng(3)
    predictor, called = Predictor(loaded.plan), {"healthy": [], "cavitating": [], "damaged": []}
    for kind, damage, cavitation in (("healthy", 0, 0), ("cavitating", 0, 1), ("damaged", 1, 0)):
        for _ in range(100 if damage else 1500):
            burst = pump.measure(pump.State(random.uniform(0.84, 0.96), 1, damage, cavitation), random)["Vibration"]
            feeds = tensors_of(predictor.feed([burst])[0])
            called[kind].append(loaded.backend.run(feeds, ["logits"])["logits"].argmax())
    assert feeds["features"][0] == pytest.approx(bearing_features(burst), abs=1e-5)
    assert np.mean(called["healthy"]) < 0.005 and np.mean(called["cavitating"]) < 0.005, called["cavitating"].count(1)
    assert all(called["damaged"])
