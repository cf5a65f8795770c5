import asyncio
import json

import pytest

from opcua_onnx.config.loader import load_config
from opcua_onnx.config.wiring import parse_address
from opcua_onnx.loading.models import load_models
from tests.support.plcs import link
from tests.support.servers import free_port, run_command, write_config


async def test_check_connect_tries_every_node_without_writing(plc, doubler, tmp_path):
    plc.add("Locked", "Double", 0.0, writable=False)
    plc.add("Text", "String", "")
    plc.add("Small", "Int16")
    settings = link(plc, ["M.Inputs.A"], ["M.Quality"])
    settings["read"]["M.Inputs.B"] = plc.address("Absent")
    settings["write"] |= {"M.Outputs.X": plc.address("Locked"), "M.Outputs.Y": plc.address("Text")}
    settings["write"]["M.RunCount"] = plc.address("Small")
    path, _ = write_config(tmp_path, {"M": doubler(maxAge="1s")}, plcs={"P": settings})

    done = await asyncio.to_thread(run_command, "check", "--connect", "--json", "-c", path)

    report, lines = json.loads(done.stdout), path.read_text().splitlines()
    assert done.returncode == 2
    assert {
        lines[fault["line"] - 1].split(":")[0].strip(): fault["cause"].split("which ")[1] for fault in report["faults"]
    } == {
        "M.Inputs.B": "does not exist",
        "M.Outputs.X": "may not be written",
        "M.Outputs.Y": "is a String, and does not convert to or from a FLOAT",
    }
    assert report["plcs"] == {"P": {"sound": 3, "linked": 6}}
    assert ["heartbeat" in w["cause"] or "outgrow the INT16" in w["cause"] for w in report["warnings"]] == [True, True]
    assert plc.writes == []


async def test_browse_gives_addresses_to_paste(plc, tmp_path):
    done = await asyncio.to_thread(run_command, "browse", plc.url, "--json", cwd=tmp_path)
    found = {each["path"]: each for each in json.loads(done.stdout)}
    address = "nsu=urn:test:plc;s=DB.B"
    assert found["DB/B"] == {"path": "DB/B", "address": address, "type": "Int16", "writable": True, "value": "4"}
    assert len(found) == len(plc.tags)
    assert parse_address(address) == ("urn:test:plc", "DB.B")

    done = await asyncio.to_thread(run_command, "browse", f"opc.tcp://127.0.0.1:{free_port()}", cwd=tmp_path)
    assert (done.returncode, "refuses the connection" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


async def test_browse_names_a_missing_password_instead_of_trying_an_empty_one(plc, doubler, tmp_path):
    security = {"mode": "None", "user": "ml", "passwordEnv": "NO_SUCH_VARIABLE"}
    path, _ = write_config(tmp_path, {"M": doubler()}, plcs={"P": {"endpoint": plc.url, "security": security}})
    done = await asyncio.to_thread(run_command, "browse", "P", "-c", path)
    assert (done.returncode, "NO_SUCH_VARIABLE is not set" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"read": {"M.Inputs.C": "i=1"}}, "`M.Inputs.C` is not a datapoint"),
        ({"read": {"N.Inputs.A": "i=1"}}, "there is no model `N`"),
        ({"read": {"M.Inputs.A": "DB1.A"}}, "is not the address of a node"),
        ({"read": {"M.Inputs.A": "ns=70000;i=1"}}, "is not the address of a node"),
        ({"read": {"M.Commands.Request": "i=1"}}, "no handshake"),
        ({"write": {"M.Outputs.X": "i=1"}}, "no way to tell a bad one"),
        ({"write": {"M.Inputs.A": "i=1"}}, "is not an output or a status tag"),
        ({"write": {"M.Quality": "i=1", "M.ErrorCode": "i=1"}}, "already linked to M.Quality"),
        ({"security": {"mode": "None", "user": "ml"}}, "belong together"),
        ({"security": {"mode": "Sign", "user": "ml", "passwordEnv": "NO_SUCH_VARIABLE"}}, "is not set"),
    ],
)
def test_a_wrong_link_is_a_fault(doubler, tmp_path, changes, cause):
    settings = {"endpoint": "opc.tcp://127.0.0.1:1", "security": {"mode": "None"}} | changes
    config = load_config(write_config(tmp_path, {"M": doubler(run={"every": "1s"})}, plcs={"P": settings})[0])
    load_models(config)
    (fault,) = config.report.faults
    assert cause in fault.cause


def test_check_warns_where_a_death_would_go_unnoticed(doubler, tmp_path):
    write = {"M.Outputs.X": "i=1", "M.Quality": "i=2"}
    settings = {"endpoint": "opc.tcp://127.0.0.1:1", "security": {"mode": "None"}, "write": write}
    config = load_config(write_config(tmp_path, {"M": doubler(maxAge="1s")}, plcs={"P": settings})[0])
    load_models(config)
    stopped_plc, dead_server = (warning.cause for warning in config.report.warnings)
    assert "no `heartbeat`" in stopped_plc
    assert "cannot notice that this server has died" in dead_server


@pytest.mark.parametrize(("point", "warns"), [({}, True), ({"maxAge": "1s"}, False), ({"constant": 1}, False)])
def test_check_warns_where_a_timer_would_collect_a_dead_clients_value(doubler, tmp_path, point, warns):
    model = doubler(collect={"every": "1s"}, inputs=[{"dataPoints": ["A", {"name": "B", **point}]}])
    settings = {"endpoint": "opc.tcp://127.0.0.1:1", "security": {"mode": "None"}, "read": {"M.Inputs.A": "i=1"}}
    config = load_config(write_config(tmp_path, {"M": model}, plcs={"P": settings})[0])
    load_models(config)
    assert any("the client that writes B dies" in warning.cause for warning in config.report.warnings) == warns
