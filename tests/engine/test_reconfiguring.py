"""ReloadConfiguration, through a real client, with links to a real PLC."""

import copy
import json
import logging
import signal
import sys
import types

import pytest
import yaml
from asyncua import ua

from opcua_onnx.config.differences import read_differences
from opcua_onnx.config.faults import FaultError
from opcua_onnx.engine.reconfiguring import preparing, reconfigurer
from opcua_onnx.loading.probe import HarmfulError
from opcua_onnx.ua.client.connection import connect
from opcua_onnx.ua.client.peer import Target
from opcua_onnx.ua.client.reloading import reload_configuration
from opcua_onnx.ua.stack.space import changes
from tests.support import graphs
from tests.support.clients import visit
from tests.support.plcs import link
from tests.support.servers import serve_as_command, write_config
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("quick_probe")
TIMED = {"collect": {"every": "20ms"}, "run": {"everyCollects": 1}}


@pytest.fixture(autouse=True)
def _read_here(monkeypatch):
    """The child process takes half a second to start. The last test has it."""

    async def read(path, known):
        if isinstance(found := read_differences(path, known), list):
            raise FaultError(*found)
        return found

    monkeypatch.setattr(reconfigurer, "read_apart", read)


def edit(path, change):
    document = json.loads(json.dumps(yaml.safe_load(path.read_text())))  # without aliases
    change(document)
    path.write_text(yaml.safe_dump(document, sort_keys=False))


async def reload(served, **sections):
    """Each section's entries are updated key by key, and None removes one."""

    def change(document):
        for section, entries in sections.items():
            for name, keys in entries.items():
                present = document.setdefault(section, {})
                present[name] = None if keys is None else present.get(name, {}) | copy.deepcopy(keys)
            document[section] = {name: entry for name, entry in document[section].items() if entry}

    edit(served.config_path, change)
    status, (report,) = await served.call("Models.ReloadConfiguration")
    assert status == "Good"
    return report.partition("\nWarning: ")[0]


async def subscribe(served, path):
    seen = []
    handler = types.SimpleNamespace(datachange_notification=lambda _, __, data: seen.append(data.monitored_item.Value))
    subscription = await served.client.create_subscription(10, handler)
    await subscription.subscribe_data_change(served.node(path), queuesize=100, sampling_interval=0)
    await until(lambda: seen)
    return subscription, seen


async def model_changes(served):
    seen = []
    subscription = await served.client.create_subscription(10, types.SimpleNamespace(event_notification=seen.append))
    await subscription.subscribe_events(evtypes=ua.ObjectIds.GeneralModelChangeEventType)
    return seen


def windowed(tmp_path, **settings):
    """X and Y are the older and the newer A."""
    inputs = [{"type": "timeSeries", "size": 2, "dataPoints": ["A"]}]
    return graphs.pair(graphs.identity(tmp_path / "w.onnx", "2,1"), inputs=inputs, **settings)


async def test_models_come_and_go_and_clients_are_told(serve, doubler, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    served = await serve({"Stays": doubler(), "Goes": doubler()})
    stays, events = served.app.plant.runners["Stays"], await model_changes(served)
    _, seen = await subscribe(served, "Goes.Quality")
    assert await reload(served) == "Nothing has changed."

    assert await reload(served, models={"Goes": None, "New": doubler()}) == (
        "Added: New.\nRemoved: Goes.\n1 model unchanged."
    )

    assert served.app.plant.runners["Stays"] is stays
    await served.cycle("New", A=1.0, B=2.0)
    assert await served.values("New.Outputs.X", "New.Quality") == [2, 192]
    await until(lambda: events and seen[-1].StatusCode.name == "BadNodeIdUnknown")
    verbs = {change.Affected.Identifier: change.Verb for change in events.pop().Changes}
    assert [verbs[path] for path in ("Models", "New", "New.Outputs.X", "Goes", "Goes.Quality")] == [12, 1, 1, 2, 2]
    assert "called ns=3;s=Models.ReloadConfiguration: Good" in caplog.text
    history = json.loads((served.app.config.data_dir / "versions/New/history.json").read_text())["history"]
    assert [entry["version"] for entry in history] == [await served.value("New.Info.Version")]

    monkeypatch.setattr(changes, "MAX_CHANGES", 5)
    await reload(served, models={"Goes": doubler()})
    await until(lambda: events)
    assert {change.Affected.Identifier for change in events.pop().Changes} == {"Models", "Goes"}


@pytest.mark.parametrize("fault", ["setting", "file", "harm", "server", "source", "syntax"])
async def test_one_fault_refuses_every_change(serve, doubler, tmp_path, fault, monkeypatch):
    async def crash(stored, report):
        if stored.settings.file.name == "other.onnx":
            raise HarmfulError("other.onnx crashed the loader", "Have it exported again.")

    monkeypatch.setattr(preparing, "probe", crash)
    follower = doubler(inputs=[{"dataPoints": [{"name": "A", "source": "M.Outputs.X"}, "B"]}])
    served = await serve({"M": doubler(), "Goes": doubler(), "Follower": follower})
    runners, data = dict(served.app.plant.runners), served.app.config.data_dir
    copies, valid = set((data / "versions/.files").iterdir()), served.config_path.read_text()
    change, cause = {
        "setting": ({"timeout": "soon"}, "not a duration"),
        "file": ({"file": "missing.onnx"}, "missing.onnx"),
        "harm": ({"file": graphs.times(tmp_path / "other.onnx", 5)}, "crashed the loader"),
        "source": ({"outputs": [{"name": "X"}]}, "does not convert"),
        "server": ({}, "takes a restart"),
        "syntax": ({}, "config.yaml:"),
    }[fault]
    new = graphs.pair(graphs.times(tmp_path / "new.onnx", 3))
    edit(served.config_path, lambda document: document["models"].update(New=new, M=doubler() | change))
    edit(served.config_path, lambda document: document["models"].pop("Goes"))
    if fault == "server":
        edit(served.config_path, lambda document: document["server"].update(dataDir="elsewhere"))
    elif fault == "syntax":
        served.config_path.write_text("models: [")

    assert await served.call("Models.ReloadConfiguration") == ("BadConfigurationError", [])
    async with connect(Target(served.app.config.server.endpoint, "None"), lambda: None) as connection:
        applied, faults = await reload_configuration(connection)

    assert not applied
    assert cause in faults
    assert served.app.plant.runners == runners
    assert set((data / "versions/.files").iterdir()) == copies
    served.config_path.write_text(valid)
    assert await reload(served) == "Nothing has changed."


async def test_a_changed_model_keeps_its_subscribers_values_and_counters(serve, doubler):
    served = await serve({"M": doubler()})
    await served.cycle("M", A=1.0, B=2.0)
    events, structure = await served.events("M"), await model_changes(served)
    (_, x), (_, y), (paused, quality) = [
        await subscribe(served, f"M.{p}") for p in ("Outputs.X", "Outputs.Y", "Quality")
    ]
    await paused.set_monitoring_mode(ua.MonitoringMode.Disabled)

    for scale in (5, 10):
        report = await reload(served, models={"M": {"outputs": [{"name": "X", "index": 0, "scale": scale}]}})
        assert report == "Changed: M.\n0 models unchanged."

    assert await served.values("M.Quality", "M.Inputs.A", "M.RunCount", "M.RunId") == [0, 1, 1, 1]
    quality.clear()
    await paused.set_monitoring_mode(ua.MonitoringMode.Reporting)
    await served.cycle("M", B=2.0)
    await until(lambda: x[-1].Value.Value == 20 and quality and quality[-1].Value.Value == 192 and events)
    assert "BadNodeIdUnknown" not in [value.StatusCode.name for value in x]
    assert y[-1].StatusCode.name == "BadNodeIdUnknown"
    assert await served.values("M.RunCount", "M.RunId") == [2, 2]
    (event,) = structure
    assert {change.Affected.Identifier for change in event.Changes} == {
        "M.Outputs",
        "M.Outputs.Y",
        "M.Outputs.Y.ChangeTime",
    }


async def test_windows_stay_only_while_the_signals_do(serve, tmp_path):
    served = await serve({"M": windowed(tmp_path)})
    await served.write({"M.Inputs.A": 1.0})
    await served.call("M.Collect")
    scaled = [{"type": "timeSeries", "size": 2, "dataPoints": [{"name": "A", "scale": 10}]}]
    await reload(served, models={"M": {"inputs": scaled}})
    await served.cycle("M", A=2.0)
    assert await served.values("M.Outputs.X", "M.Outputs.Y", "M.Quality") == [10, 20, 192]

    await reload(served, models={"M": {"collect": {"onChange": "A"}}})
    assert await served.value("M.Tensors.Input1.Fill") == 0


async def test_a_timer_keeps_its_pace_and_a_stale_value_stays_stale(serve, tmp_path, doubler):
    slow = windowed(tmp_path, collect={"every": "1h"})
    slow["inputs"][0]["dataPoints"] = [{"name": "A", "initial": 1}]
    aging = doubler(inputs=[{"dataPoints": [{"name": "A", "maxAge": "50ms"}, "B"]}])
    served = await serve({"Slow": slow, "Aging": aging, "Clock": doubler(**TIMED)})
    await served.write({"Aging.Inputs.A": 1.0, "Aging.Inputs.B": 1.0, "Clock.Inputs.A": 1.0, "Clock.Inputs.B": 1.0})
    await served.wait_for("Slow.Tensors.Input1.Fill", 1)
    await until(lambda: served.app.plant.runners["Aging"].model.inputs.datapoints["A"].status_code)

    await reload(served, models={"Slow": {"timeout": "5s"}, "Aging": {"inputs": doubler()["inputs"]}})

    clock = served.app.plant.runners["Clock"].publisher.collect_count
    later = clock.value + 8
    await until(lambda: clock.value > later)
    assert await served.value("Slow.Tensors.Input1.Fill") == 1
    assert (await served.cycle("Aging", B=1.0))[0].startswith("Bad")
    assert "has had no write" in await served.value("Aging.Error")


async def test_a_pending_request_is_answered_and_a_log_goes_on(serve, doubler, tmp_path):
    delayed = windowed(tmp_path)
    delayed["inputs"][0]["computeDelay"] = 5
    served = await serve({"M": delayed, "Logs": doubler()})
    await served.write({"M.Inputs.A": 1.0, "Logs.SampleCount": 3})
    await served.call("M.Collect")
    await served.write({"M.Commands.Request": 7})
    assert await served.values("M.Commands.Ack", "M.Busy") == [0, True]

    await reload(served, models={"M": windowed(tmp_path), "Logs": {"timeout": "5s"}})

    assert await served.values("M.Commands.Request", "M.Commands.Ack", "M.Quality") == [7, 7, 0]
    await served.write({"M.Commands.Request": 8})
    await served.wait_for("M.Commands.Ack", 8)
    assert await served.values("M.Quality", "Logs.SampleCount") == [192, 3]


async def test_files_are_read_again_only_for_other_paths_or_version_settings(serve, doubler, file, tmp_path):
    served = await serve({"M": doubler()})

    async def x():
        await served.cycle("M", A=1.0, B=1.0)
        return await served.value("M.Outputs.X")

    graphs.times(file, 3)
    await served.call("M.Reload")
    await served.call("M.Rollback")
    await reload(served, models={"M": {"timeout": "5s"}})
    assert await x() == 2
    assert "rolled back" in await served.value("M.Warning")

    scaled = [{"name": "X", "index": 0, "scale": 10}, {"name": "Y", "index": 1}]
    edit(served.config_path, lambda document: document["models"]["M"].update(outputs=scaled))
    await served.call("M.Reload")
    graphs.times(file, 4)
    assert (await reload(served), await x()) == ("Nothing has changed.", 30)

    await reload(served, models={"M": {"outputs": doubler()["outputs"], "file": graphs.times(tmp_path / "5.onnx", 5)}})
    assert (await x(), await served.value("M.Warning")) == (5, "")
    await served.call("M.Rollback")
    assert await x() == 30


async def test_other_tables_keep_the_session_and_leave_no_good_quality_behind(serve, plc, doubler):
    for name in ("Q2", "Q3"):
        plc.add(name, "UInt16")
    settings = link(plc, [f"{model}.Inputs.{name}" for model in ("M", "Stays") for name in "AB"], ["M.Quality"])
    settings["write"]["Stays.Quality"] = plc.address("Q2")
    served = await serve({"M": doubler(**TIMED), "Stays": doubler(**TIMED)}, plcs={"P": settings})
    await until(lambda: plc.get("Quality", "Q2") == [192, 192])
    sessions, (_, stays) = list(plc.server.sessions), await subscribe(served, "Stays.ErrorCode")

    moved = settings["write"] | {"M.Quality": plc.address("Q3")}
    assert (await reload(served, plcs={"P": {"write": moved}})).startswith("Changed: M.\n1 model unchanged.")
    await until(lambda: plc.get("Quality", "Q2", "Q3") == [0, 192, 192])
    rest = {key: {p: node for p, node in settings[key].items() if p.startswith("Stays")} for key in ("read", "write")}
    await reload(served, models={"M": None}, plcs={"P": rest})
    await until(lambda: plc.get("Quality", "Q2", "Q3") == [0, 192, 0])

    assert list(plc.server.sessions) == sessions
    assert [value.Value.Value for value in stays] == [0]


async def test_a_link_is_added_changed_and_removed(serve, plc, doubler):
    served = await serve({"M": doubler(**TIMED)})
    await served.write({"M.Inputs.A": 100.0, "M.Inputs.B": 100.0})
    results = []
    plc.on_write = lambda name, value: name == "X" and results.append(value)

    settings = link(plc, ["M.Inputs.A", "M.Inputs.B"], ["M.Outputs.X", "M.Quality"])
    assert "PLCs added: P." in await reload(served, plcs={"P": settings})
    await until(lambda: plc.get("Quality") == [192])
    assert set(results) == {3}, "a client's value has passed for the PLC's"

    _, connected = await subscribe(served, "Plcs.P.Connected")
    assert "PLCs changed: P." in await reload(served, plcs={"P": {"poll": "15ms"}})
    await until(lambda: [value.Value.Value for value in connected] == [True, False, True])
    await until(lambda: plc.get("Quality") == [192] and len(plc.server.sessions) == 1)

    edit(served.config_path, lambda document: document.pop("plcs"))
    assert "PLCs removed: P." in await reload(served)
    assert (plc.get("Quality"), len(plc.server.sessions)) == ([0], 0)
    assert await served.values("M.Quality", "M.Inputs.A") == [0, None]
    assert await served.status("Plcs.P.Connected") == "BadNodeIdUnknown"


async def test_a_chain_can_be_turned_round(serve, doubler):
    def following(other):
        points = [{"name": "A", "source": f"{other}.Outputs.X"}, {"name": "B", "constant": 1}]
        return doubler(inputs=[{"dataPoints": points}], collect={"afterRun": other}, run={"everyCollects": 1})

    served = await serve({"First": doubler(), "Second": following("First")})
    edit(
        served.config_path, lambda document: document.update(models={"First": following("Second"), "Second": doubler()})
    )
    await reload(served)
    await served.cycle("Second", A=1.0, B=1.0)
    await served.wait_for("First.Outputs.X", 4)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGUSR1")
async def test_sigusr1_reads_the_configuration_again_and_sighup_stops_the_server(tmp_path, doubler, request):
    path, url = write_config(tmp_path, {"M": doubler()})
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, the server would inherit that it is ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, before))
    async with serve_as_command(path) as process:
        edit(path, lambda document: document["models"].update(New=doubler()))
        process.send_signal(signal.SIGUSR1)
        await until(lambda: "has been read again. Added: New." in path.with_name("server.log").read_text())
        async with visit(url) as client:
            assert await client.value("New.Info.Version") == await client.value("M.Info.Version")
        process.send_signal(signal.SIGHUP)
        assert await process.wait() == 0


async def test_a_collect_that_was_waiting_for_its_plc_counts_as_missed(serve, plc, doubler):
    window = [{"type": "timeSeries", "size": 2, "dataPoints": ["A"]}]
    served = await serve({"M": doubler(inputs=window)}, plcs={"P": link(plc, ["M.Inputs.A"])})
    await served.wait_for("Plcs.P.Connected", True)
    await served.call("M.Collect")
    plc.freeze()
    served.app.plant.runners["M"].control.collect()
    edit(served.config_path, lambda document: document["models"]["M"].update(maxAge="1h"))
    assert (await served.call("Models.ReloadConfiguration"))[0] == "Good"
    plc.thaw()
    await served.call("M.Collect")
    await served.call("M.Run")
    assert await served.values("M.Diagnostics.MissedCollectCount", "M.Quality") == [1, 64]
