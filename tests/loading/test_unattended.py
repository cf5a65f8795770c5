"""A start with nobody there: what is served in place of a damaged model, and how a Reload ends that."""

import asyncio
import shutil

import pytest
from asyncua import ua

from opcua_onnx import app
from opcua_onnx.config.faults import FaultError
from opcua_onnx.config.loader import load_config
from opcua_onnx.loading.models import load_models
from opcua_onnx.loading.startup import load_for_serving
from opcua_onnx.loading.versions.store import Store
from tests.engine.test_swapping import GOOD, REFUSED, factor
from tests.support import graphs
from tests.support.clients import visit
from tests.support.secured import add_users, login, secure
from tests.support.servers import free_port, serve_in_process
from tests.support.waiting import until


@pytest.fixture
def start(file, tmp_path, quick_probe):
    return lambda **settings: serve_in_process(tmp_path, {"M": graphs.pair(str(file), **settings)})


async def test_a_first_start_and_check_stay_strict_and_later_starts_serve_the_last_good_version(start, file, tmp_path):
    file.write_bytes(b"")
    with pytest.raises(FaultError, match="is not an ONNX model"):
        async with start():
            pass
    graphs.times(file, 2)
    async with start():
        file.unlink()
    for load in (load_models, lambda config: load_for_serving(config, Store(config.data_dir))):
        config = load_config(tmp_path / "config.yaml")
        assert (load(config), [fault.kind for fault in config.report.faults]) == ({}, ["modelFile"])


async def test_a_file_that_does_not_fit_is_passed_over_and_settings_that_do_not_fit_stop_the_start(start, file):
    async with start():
        graphs.times(file, 3, shape="3")
    async with start() as served:
        assert (await factor(served), await served.value("M.Quality")) == (2, 192)
        assert "this forms [2]" in await served.value("M.Warning")
        assert await served.call("M.Reload") == REFUSED
        graphs.times(file, 3)
        assert (await served.call("M.Reload"), await factor(served), await served.value("M.Warning")) == (GOOD, 3, "")
    with pytest.raises(FaultError, match="past the end"):
        async with start(outputs=[{"name": "X", "index": 2}]):
            pass


async def test_an_old_version_is_never_served_under_new_settings(start, file):
    async with start():
        file.write_bytes(b"half a copy")
    async with start(inputs=[{"dataPoints": [{"name": "A", "scale": 10}, "B"]}]) as served:
        assert await served.cycle("M", A=1, B=1) == ("BadConfigurationError", [])
        assert await served.values("M.ErrorCode", "M.Quality", "M.Info.Version") == [14, 0, ""]
        assert await served.status("M.Outputs.X") == "BadConfigurationError"
        graphs.times(file, 3)
        assert (await served.call("M.Reload"), await factor(served)) == (GOOD, 30)


async def test_a_rollback_outlasts_damage_to_the_file_and_its_loss_is_uncertain_until_a_reload(start, file, tmp_path):
    async with start() as served:
        graphs.times(file, 3)
        assert [await served.call(f"M.{step}") for step in ("Reload", "Rollback")] == [GOOD, GOOD]
        assert "was rolled back" in await served.value("M.Warning")
    rejected, index = file.read_bytes(), tmp_path / "data/versions/M/history.json"
    for content in (b"", rejected):
        file.write_bytes(content)
        async with start() as served:
            assert (await factor(served), "was rolled back" in await served.value("M.Warning")) == (2, True)
    index.write_text("{")
    for last in (False, True):
        async with start() as served:
            assert await served.cycle("M", A=1, B=1) == ("Good", [1, 64])
            assert len(list(tmp_path.glob("data/versions/.files/*"))) == 2
            if last:
                assert await served.call("M.Reload") == GOOD
                assert await served.cycle("M", A=1, B=1) == ("Good", [2, 192])
    assert index.with_name("history.json.damaged").read_text() == "{"


@pytest.mark.parametrize("tensors_known", [True, False])
async def test_a_model_that_is_not_loaded_tells_its_plc_and_its_followers_and_a_reload_gives_it_all(
    file, tmp_path, plc, quick_probe, tensors_known
):
    timed = {"collect": {"every": "50ms"}, "run": {"everyCollects": 1}}
    points = [{"name": "A", "source": "M.Outputs.X"}, {"name": "B", "source": "M.Outputs.Y"}]
    other = graphs.times(tmp_path / "other.onnx", 5)
    models = {
        "M": graphs.pair(str(file), **timed),
        "Follower": graphs.pair(other, inputs=[{"dataPoints": points}], **timed),
        "Other": graphs.pair(other),
    }
    read = {f"M.Inputs.{name}": plc.address(name) for name in "AB"}
    write = {f"M.{path}": plc.address(path.split(".")[-1]) for path in ("Outputs.X", "Quality", "ErrorCode")}
    plcs = {"Line": {"endpoint": plc.url, "security": {"mode": "None"}, "read": read, "write": write}}
    async with serve_in_process(tmp_path, models, plcs=plcs):
        pass
    shutil.rmtree(tmp_path / "data/versions/.files")
    file.unlink()
    if not tensors_known:
        (tmp_path / "data/versions/M/history.json").write_text("")
    plc.set("Quality", 192)
    async with serve_in_process(tmp_path, models, plcs=plcs) as served:
        await until(lambda: plc.get("Quality", "ErrorCode") == [0, 14])
        assert str(file) in await served.value("M.Error")
        assert await served.status("M.Outputs.X") == ("BadConfigurationError" if tensors_known else "BadNodeIdUnknown")
        assert await served.value("Follower.Quality") == 0
        assert await served.cycle("Other", A=1, B=1) == ("Good", [1, 192])
        graphs.times(file, 4)
        assert await served.call("M.Reload") == GOOD
        await until(lambda: plc.get("Quality", "X") == [192, 6])
        await served.wait_for("Follower.Outputs.X", 30)
        await served.wait_for("Follower.Quality", 192)


async def test_a_server_without_its_key_lets_nobody_in_and_a_mended_users_file_ends_the_warning(
    file, tmp_path, monkeypatch
):
    monkeypatch.setattr(app, "DAMAGE_SECONDS", 0.02)
    models, server = {"M": graphs.pair(str(file))}, secure(tmp_path) | {"web": {"listen": f"127.0.0.1:{free_port()}"}}
    async with serve_in_process(tmp_path, models, server) as served:
        warning = served.app.plant.runners["M"].tags["Warning"]
        (tmp_path / "data/users").write_text("nonsense")
        await until(lambda: "nobody can log in" in warning.value)
        add_users(tmp_path / "data")
        await until(lambda: not warning.value)
    (tmp_path / "data/pki/own/key.pem").write_bytes(b"")
    async with serve_in_process(tmp_path, models, server) as served:
        for attempt in (visit(served.url), login(served.url), login(served.url, None, mode="None")):
            with pytest.raises((ua.UaError, ConnectionError)):
                async with attempt:
                    pass
        with pytest.raises(ConnectionRefusedError):
            await asyncio.open_connection("127.0.0.1", served.app.config.server.web.listen.port)
