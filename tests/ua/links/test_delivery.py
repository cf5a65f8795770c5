"""A result is in its own tag, unchanged, or the PLC is told that it is not."""

import asyncio
import itertools
import json

import pytest
from asyncua import ua

from opcua_onnx.config.loader import load_config
from opcua_onnx.loading.models import load_models
from opcua_onnx.ua.client.connection import Connection
from opcua_onnx.ua.links import link as link_module
from opcua_onnx.ua.links import polling
from opcua_onnx.ua.stack.encoding.binary import node_id
from tests.support.plcs import link
from tests.support.servers import run_command, write_config
from tests.support.waiting import until

TIMED = {"collect": {"every": "20ms"}, "run": {"everyCollects": 1}}
INPUTS = ["M.Inputs.A", "M.Inputs.B"]
RESULTS = ["M.Outputs.X", "M.Quality", "M.ErrorCode", "M.RunCount"]


def by_uri(links):
    return {path: address.replace("ns=2", "nsu=urn:test:plc") for path, address in links.items()}


def rename_namespaces(plc, *uris):
    """The nodes stay at index 2, and so become those of another namespace."""
    array = plc.server.space.nodes[node_id(ua.ObjectIds.Server_NamespaceArray)]
    array.tag.value = ua.Variant(["http://opcfoundation.org/UA/", "urn:test:server", *uris])


def answer_writes(monkeypatch, name, status):
    """Our own server, which plays the PLC, has no Good but the plain one."""
    write = Connection.write

    async def answered(self, values):
        statuses = await write(self, values)
        names = (item.node.Identifier for item, _ in values)
        return [status if each == f"DB.{name}" else real for each, real in zip(names, statuses, strict=True)]

    monkeypatch.setattr(Connection, "write", answered)


async def connected(serve, models, **plcs):
    served = await serve(models, plcs=plcs)
    for name in plcs:
        await served.wait_for(f"Plcs.{name}.Connected", True)
    return served


async def test_the_heartbeat_stands_still_beside_a_quality_that_cannot_be_lowered(serve, plc, doubler):
    plc.add("Heartbeat", "UInt32")
    served = await connected(serve, {"M": doubler()}, P=link(plc, write=[*RESULTS, "M.Commands.Heartbeat"]))
    await served.cycle("M", A=1.0, B=1.0)
    await until(lambda: plc.get("Quality", "RunCount") == [192, 1])
    plc.refusing.add("Quality")
    await served.call("M.Reset")
    await until(lambda: plc.get("ErrorCode") == [1])

    held, refusals = plc.get("Heartbeat"), []
    plc.on_write = lambda name, value: name == "Quality" and refusals.append(name)
    served.app.plant.heartbeat.increment(0)
    await until(lambda: len(refusals) >= 5)
    assert plc.get("Quality", "Heartbeat") == [192, *held]

    plc.refusing.clear()
    await until(lambda: plc.get("Heartbeat") != held)
    assert plc.get("Quality") == [0]


@pytest.mark.parametrize("answer", ["GoodClamped", "GoodLocalOverride", "GoodCompletesAsynchronously", "Uncertain"])
async def test_a_value_that_the_plc_has_changed_is_not_good(serve, plc, doubler, monkeypatch, answer):
    answer_writes(monkeypatch, "X", getattr(ua.StatusCodes, answer))
    plc.on_write = lambda name, value: name == "X" and plc.set("X", min(value, 100.0))
    served = await connected(serve, {"M": doubler()}, P=link(plc, write=RESULTS, timeout="500ms"))
    await served.cycle("M", A=75.0, B=1.0)
    await until(lambda: plc.get("RunCount") == [1])
    assert plc.get("X", "Quality", "ErrorCode") == [100.0, 0, 11]
    assert answer in await served.value("M.Error")


async def test_a_write_that_completes_later_is_good_once_it_has(serve, plc, doubler, monkeypatch):
    def delay(name, value):
        if name == "X":
            plc.set("X", 0.0)
            asyncio.get_running_loop().call_later(0.05, plc.set, "X", value)
        elif name == "Quality" and value:
            beside_quality.extend(plc.get("X"))

    answer_writes(monkeypatch, "X", ua.StatusCodes.GoodCompletesAsynchronously)
    plc.on_write, beside_quality = delay, []
    served = await connected(serve, {"M": doubler()}, P=link(plc, write=RESULTS))
    await served.cycle("M", A=75.0, B=1.0)
    await until(lambda: plc.get("RunCount") == [1])
    assert beside_quality == [150.0]


def two_pumps(plc, links):
    """M and N both write X, under two spellings. The second link has another name for the host."""
    plc.add("QualityN", "UInt16")
    first = link(plc, write=["M.Outputs.X", "M.Quality"])
    second = by_uri({"N.Outputs.X": plc.address("X"), "N.Quality": plc.address("QualityN")})
    if links == 1:
        return {"P": first | {"write": first["write"] | second}}
    return {"P": first, "Q": first | {"endpoint": plc.url.replace("127.0.0.1", "localhost"), "write": second}}


@pytest.mark.parametrize("links", [1, 2])
async def test_a_tag_that_two_results_are_linked_to_gets_neither(serve, plc, doubler, links):
    served = await connected(serve, {"M": doubler(), "N": doubler()}, **two_pumps(plc, links))
    for model in "MN":
        await served.cycle(model, A=1.0, B=1.0)
    await until(lambda: plc.get("X") != [0.0] or served.app.plant.runners["N"].publisher.quality.value == 0)
    assert plc.get("X", "Quality", "QualityN") == [0.0, 0, 0]
    assert "is also linked to N.Outputs.X" in await served.value("M.Error")
    assert "is also linked to M.Outputs.X" in await served.value("N.Error")


async def test_two_plcs_from_one_project_are_not_taken_for_one(serve, plc, other, doubler):
    other.add("X", "Double", 0.0)
    other.add("Quality", "UInt16")
    await other.start()
    links = {"P": link(plc, write=RESULTS[:2]), "Q": link(other, write=RESULTS[:2])}
    served = await connected(serve, {"M": doubler()}, **links)
    await served.cycle("M", A=1.0, B=1.0)
    await until(lambda: plc.get("X", "Quality") == other.get("X", "Quality") == [2.0, 192])


async def test_check_connect_finds_a_shared_tag_and_each_lossy_conversion(plc, doubler, tmp_path):
    plcs = two_pumps(plc, 2)
    for name, kind in (("Flag", "Boolean"), ("Wide", "Double"), ("Long", "Int32"), ("Code", "Byte")):
        plc.add(name, kind)
    plcs["P"]["read"] = {
        f"{model}.Inputs.{name}": plc.address(tag)
        for model, name, tag in (("M", "A", "Wide"), ("M", "B", "B"), ("N", "A", "Long"), ("N", "B", "A"))
    }
    plcs["P"]["write"] |= {"M.Outputs.Y": plc.address("Y"), "M.ErrorCode": plc.address("Code")}
    plcs["Q"]["write"]["N.Outputs.Y"] = plc.address("Flag")
    path, _ = write_config(tmp_path, {"M": doubler(), "N": doubler()}, plcs=plcs)

    report = json.loads((await asyncio.to_thread(run_command, "check", "--connect", "--json", "-c", path)).stdout)

    assert report["faults"]
    assert all("is also linked to" in fault["cause"] for fault in report["faults"])
    causes = [warning["cause"] for warning in report["warnings"] if ", of type " in warning["cause"]]
    assert {cause.partition(",")[0]: cause.partition(": ")[2][:23] for cause in causes} == {
        "M.Inputs.A": "it is rounded to about ",
        "N.Inputs.A": "whole numbers beyond 16",
        "M.Outputs.Y": "the fraction is cut off",
        "N.Outputs.Y": "every value but 0 becom",
    }


def checked(tmp_path, models, **plcs):
    common = {"endpoint": "opc.tcp://plc:4840", "security": {"mode": "None"}}
    config = load_config(write_config(tmp_path, models, plcs={name: common | each for name, each in plcs.items()})[0])
    load_models(config)
    return config.report


@pytest.mark.parametrize(
    ("first", "second", "faults"),
    [
        ({"write": {"M.Quality": "ns=2;i=7", "M.ErrorCode": "ns=02;i=007"}}, {}, 1),
        ({"write": {"M.Quality": "i=7", "M.ErrorCode": "nsu=http://opcfoundation.org/UA/;i=7"}}, {}, 1),
        ({"write": {"M.Quality": "i=7"}}, {"endpoint": "opc.tcp://PLC:4840/", "write": {"M.RunId": "i=7"}}, 1),
        ({"write": {"M.Quality": "i=7"}}, {"read": {"M.Commands.Request": "ns=0;i=7"}}, 1),
        ({"write": {"M.Quality": "i=7"}}, {"endpoint": "opc.tcp://plc:4841", "write": {"M.RunId": "i=7"}}, 0),
    ],
)
def test_check_finds_a_shared_tag_without_connecting(doubler, tmp_path, first, second, faults):
    report = checked(tmp_path, {"M": doubler()}, P=first, Q=second)
    assert ["is already linked to" in fault.cause for fault in report.faults] == [True] * faults


async def test_a_link_stays_down_while_an_index_means_another_namespace(serve, plc, doubler):
    served = await serve({"M": doubler(**TIMED)}, plcs={"P": link(plc, INPUTS, RESULTS)})
    await until(lambda: plc.get("X", "Quality") == [3.0, 192])
    await plc.stop()
    rename_namespaces(plc, "urn:test:foreign")
    plc.writes.clear()
    await plc.start()
    error = served.app.links[0].error
    await until(lambda: plc.writes or "now has 'urn:test:foreign' at ns=2, where it had 'urn:test:plc'" in error.value)
    assert plc.writes == []
    assert await served.values("Plcs.P.Connected", "M.Quality") == [False, 0]

    rename_namespaces(plc, "urn:test:plc")
    await served.wait_for("M.Quality", 192)


@pytest.mark.parametrize("section", ["read", "write"])
async def test_a_renumbering_inside_a_session_lets_no_value_through(serve, plc, doubler, monkeypatch, section):
    monkeypatch.setattr(link_module, "RECONCILE_SECONDS", 60)
    settings = link(plc, **{section: INPUTS if section == "read" else RESULTS})
    served = await connected(serve, {"M": doubler()}, P=settings | {section: by_uri(settings[section])})
    if section == "write":
        await until(lambda: plc.writes[-1:] == [{"RunCount": 0}])
        await served.write({"M.Inputs.A": 1.0, "M.Inputs.B": 1.0})
    rename_namespaces(plc, "urn:test:foreign", "urn:test:plc")
    plc.set("A", 666.0)
    plc.writes.clear()
    for method in ("Collect", "Run"):
        await served.call(f"M.{method}")
    await until(lambda: served.app.links[0].error.value or plc.writes or section == "read")
    assert plc.writes == []
    assert await served.value("M.Quality") == 0


async def test_an_input_is_read_twice_within_its_max_age_though_no_collect_asks(serve, plc, doubler, monkeypatch):
    monkeypatch.setattr(polling, "REFRESH_SECONDS", 60)
    model = doubler(inputs=[{"dataPoints": [{"name": "A", "maxAge": "200ms"}, "B"]}])
    reads = itertools.count(1)
    await connected(serve, {"M": model}, P=link(plc, INPUTS))
    plc.variable("A").refresh = lambda: plc.set("A", float(next(reads)))
    await until(lambda: plc.get("A")[0] >= 4)


@pytest.mark.parametrize(("poll", "warns"), [("100ms", False), ("101ms", True)])
def test_check_warns_of_a_poll_too_slow_for_a_max_age(doubler, tmp_path, poll, warns):
    model = doubler(inputs=[{"dataPoints": [{"name": "A", "maxAge": "200ms"}, "B"]}])
    report = checked(tmp_path, {"M": model}, P={"poll": poll, "read": {"M.Inputs.A": "i=1"}})
    assert any("not read twice within its `maxAge`" in warning.cause for warning in report.warnings) == warns
