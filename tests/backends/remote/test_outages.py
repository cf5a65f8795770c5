"""What clients see while an inference server is away or changed, and after a start without it."""

import json

from asyncua import ua
from click.testing import CliRunner

from opcua_onnx.backends.remote import client
from opcua_onnx.cli import main
from opcua_onnx.config.loader import load_config
from opcua_onnx.loading.models import load_models
from tests.support import graphs
from tests.support.plcs import QuickPlc, link
from tests.support.servers import serve_in_process, write_config
from tests.support.waiting import until

ONES = [ua.Variant(1.0, ua.VariantType.Float)] * 2


async def error_says(served, words):
    async def says():
        return words in await served.value("M.Error")

    await until(says)


async def fill_cache(stand_in, folder):
    stand_in.start()
    async with serve_in_process(folder, {"M": stand_in.model()}):
        await until((path := folder / "data" / "remote" / "M.json").exists)
    stand_in.stop()
    return path


async def test_nodes_and_chains_appear_with_a_server_that_hung_at_the_start(stand_in, serve, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "METADATA_SECONDS", 0.3)
    stand_in.intercept = lambda handler: handler.stall()
    stand_in.start()
    local = graphs.pair(graphs.times(tmp_path / "m.onnx"))
    points = [{"name": "A", "source": "M.Outputs.X"}, {"name": "B", "source": "M.Outputs.Y"}]
    chained = local | {"inputs": [{"dataPoints": points}], "collect": {"afterRun": "M"}, "run": {"everyCollects": 1}}
    served = await serve({"M": stand_in.model(timeout="1s"), "Local": local, "Next": chained})

    assert await served.cycle("Local", A=1.0, B=1.0) == ("Good", [1, 192])
    await error_says(served, "did not answer in time")
    assert await served.values("M.ErrorCode", "M.Ready", "M.Info.Digest", "Next.ErrorCode") == [4, False, "", 4]
    assert await served.status("M.Outputs.X") == "BadNodeIdUnknown"
    assert [(await served.call(f"M.{method}"))[0] for method in ("Collect", "Run")] == ["BadNoCommunication"] * 2

    stand_in.intercept = lambda handler: False
    await served.wait_for("M.ErrorCode", 1)
    assert (await served.cycle("M", A=1.0, B=2.0))[0] == "Good"
    await served.wait_for("Next.Outputs.Y", 8.0)
    info = await served.values("M.Info.File", "M.Info.Provider")
    assert info == [f"http://127.0.0.1:{stand_in.port}/v2/models/m", "Remote (stand-in 1, doubler, JSON)"]


async def test_a_plc_hears_of_the_outage_and_is_linked_when_the_server_comes(stand_in, serve):
    plc = QuickPlc()
    for name, kind, value in (("A", "Float", 1.5), ("B", "Float", 4.0), ("Y", "Float", 0.0)):
        plc.add(name, kind, value)
    for name in ("Quality", "ErrorCode"):
        plc.add(name, "UInt16")
    links = link(plc, ["M.Inputs.A", "M.Inputs.B"], ["M.Outputs.Y", "M.Quality", "M.ErrorCode"])
    model = stand_in.model(collect={"every": "50ms"}, run={"everyCollects": 1})
    await plc.start()
    try:
        await serve({"M": model}, plcs={"Line": links})
        await until(lambda: plc.tags["ErrorCode"].value == 4)

        stand_in.start()
        await until(lambda: (plc.tags["Y"].value, plc.tags["Quality"].value) == (8.0, 192))

        stand_in.stop()
        await until(lambda: (plc.tags["ErrorCode"].value, plc.tags["Quality"].value) == (4, 0))
    finally:
        await plc.stop()


async def test_the_cache_gives_the_nodes_and_no_value_until_the_server_is_back(stand_in, serve, tmp_path):
    written = (path := await fill_cache(stand_in, tmp_path)).stat().st_mtime_ns
    served = await serve({"M": stand_in.model()})

    assert await served.cycle("M", A=7.0, B=8.0) == ("BadNoCommunication", [])
    assert await served.call("M.Predict", *ONES) == ("BadNoCommunication", [])
    assert await served.status("M.Outputs.X") == "BadNoCommunication"
    assert await served.value("M.Tensors.Output1.Shape") == [1, 2]
    await error_says(served, "Connection refused")

    stand_in.start()
    await served.wait_for("M.ErrorCode", 1)
    assert await served.status("M.Outputs.X") == "BadWaitingForInitialData"
    assert (await served.cycle("M", A=1.0, B=2.0))[0] == "Good"
    assert await served.call("M.Predict", *ONES) == ("Good", [2.0, 2.0, 192])
    assert [7.0, 8.0] not in stand_in.fed
    assert path.stat().st_mtime_ns == written


async def test_a_cache_that_cannot_be_used_is_ignored_with_a_warning_and_replaced(stand_in, serve, tmp_path, caplog):
    path = await fill_cache(stand_in, tmp_path)
    valid = json.loads(text := path.read_text())
    changes = [
        {"format": 2},
        {"url": "other"},
        {"fed": {"x": [2, 2]}},
        {"results": {}},
        {"results": {"y": [2**31] * 9}},
    ]
    for damaged in [*(json.dumps(valid | change) for change in changes), "", "[]", "\0" * 99, text[:-9]]:
        path.write_text(damaged)
        config = load_config(write_config(tmp_path, {"M": stand_in.model()})[0])
        assert (load_models(config), config.report.faults) == ({}, [])
        assert any("M.json is ignored" in warning.cause for warning in config.report.warnings)

    stand_in.start()
    await serve({"M": stand_in.model()})

    assert "M.json is ignored: it is damaged" in caplog.text
    await until(lambda: path.read_text() == text)


async def test_a_cache_that_cannot_be_written_costs_only_a_warning(stand_in, serve, tmp_path, caplog):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "remote").write_text("in the way")
    stand_in.start()
    served = await serve({"M": stand_in.model()})

    await until(lambda: "M: cannot write" in caplog.text)
    assert await served.cycle("M", A=1.0, B=2.0) == ("Good", [1, 192])


async def test_a_new_version_is_followed_and_other_types_wait_for_a_restart(stand_in, tmp_path):
    stand_in.start()
    async with serve_in_process(tmp_path, {"M": stand_in.model()}) as served:
        await served.wait_for("M.ErrorCode", 1)
        events, old = await served.events(), await served.value("M.Info.Digest")
        await served.cycle("M", A=1.0, B=2.0)

        stand_in.metadata["versions"] = ["2"]
        (changed,) = await until(lambda: [event for event in events if getattr(event, "NewDigest", None)])
        assert (changed.OldDigest, changed.NewDigest) == (old, await served.value("M.Info.Digest"))
        assert changed.NewDigest != old and await served.value("M.Quality") == 192

        stand_in.metadata["outputs"][0]["datatype"] = "FP64"
        await error_says(served, "the output X would change from FLOAT to DOUBLE: restart")
        assert await served.cycle("M", A=1.0, B=2.0) == ("BadNoCommunication", [])
        assert await served.call("M.Predict", *ONES) == ("BadNoCommunication", [])

    async with serve_in_process(tmp_path, {"M": stand_in.model()}) as served:
        await served.wait_for("M.ErrorCode", 1)
        await served.cycle("M", A=1.0, B=2.0)
        assert (await served.read("M.Outputs.Y"))[0].Value == ua.Variant(4.0, ua.VariantType.Double)


async def test_a_wrong_answer_takes_the_value_away(stand_in, serve):
    stand_in.start()
    served = await serve({"M": stand_in.model()})
    await served.wait_for("M.ErrorCode", 1)
    await served.cycle("M", A=1.0, B=2.0)

    stand_in.intercept = lambda h: h.command == "POST" and h.reply({"outputs": [h.output | {"datatype": "INT32"}]})

    assert await served.cycle("M", A=1.0, B=2.0) == ("BadDeviceFailure", [])
    assert await served.values("M.Outputs.X", "M.ErrorCode") == [None, 7]


def test_check_says_whether_it_reached_the_server_and_writes_nothing(stand_in, tmp_path):
    path, _ = write_config(tmp_path, {"M": stand_in.model()})

    def check(*flags):
        result = CliRunner().invoke(main, ["check", "-c", str(path), *flags])
        return result.exit_code, result.stdout

    status, text = check()
    assert f"M was not checked against its model: cannot reach http://127.0.0.1:{stand_in.port}" in text
    assert status == 0 and text.endswith("the inference server of M was not reached.\n")
    status, text = check("--connect", "--json")
    assert (status, json.loads(text)["unreachable"]) == (2, ["M"])

    stand_in.start()
    status, text = check()
    assert status == 0 and "on Remote (stand-in 1, doubler, JSON)" in text and text.endswith("is valid.\n")

    write_config(tmp_path, {"M": stand_in.model({"model": "misspelt"})})
    status, text = check("--json")
    assert (status, json.loads(text)["unreachable"]) == (2, []) and "HTTP 404" in text
    assert list(tmp_path.iterdir()) == [path]


async def test_a_window_outlasts_an_outage_since_its_samples_are_sound(stand_in, serve):
    stand_in.start()
    served = await serve({"M": stand_in.model(inputs=[{"type": "timeSeries", "size": 2, "dataPoints": ["A"]}])})
    await served.wait_for("M.ErrorCode", 1)
    await served.cycle("M", A=1.0)
    await served.cycle("M", A=2.0)

    stand_in.stop()
    await served.wait_for("M.ErrorCode", 4)
    stand_in.start()
    await served.wait_for("M.ErrorCode", 1)

    assert (await served.cycle("M", A=3.0))[0] == "Good"
    assert await served.values("M.Outputs.X", "M.Outputs.Y") == [4.0, 6.0]


def test_export_and_replay_ask_the_server(stand_in, tmp_path):
    path, _ = write_config(tmp_path, {"M": stand_in.model()})
    (data := tmp_path / "in.csv").write_text("A,B\n1,21\n")
    commands = ["export-nodeset", tmp_path / "out.xml"], ["replay", data, "--out", tmp_path / "out.csv"]

    def statuses():
        return [CliRunner().invoke(main, list(map(str, [*words, "-c", path]))).exit_code for words in commands]

    assert statuses() == [2, 2]
    stand_in.start()
    assert statuses() == [0, 0]
    assert "M.Outputs.Y" in (tmp_path / "out.xml").read_text() and "42" in (tmp_path / "out.csv").read_text()


async def test_reload_asks_the_server_again_and_there_is_no_rollback(stand_in, serve):
    stand_in.start()
    served = await serve({"M": stand_in.model()})
    await served.wait_for("M.ErrorCode", 1)
    loaded_at = await served.value("M.Info.LoadedAt")

    assert await served.call("M.Reload") == ("Good", [])
    assert await served.value("M.Info.LoadedAt") > loaded_at
    assert await served.cycle("M", A=1.0, B=1.0) == ("Good", [1, 192])
    assert await served.call("M.Rollback") == ("BadInvalidState", [])
    stand_in.stop()
    assert await served.call("M.Reload") == ("BadConfigurationError", [])
