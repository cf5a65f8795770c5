"""What a link costs a PLC, and what it puts up with."""

import asyncio
import itertools
import json
import struct
from datetime import timedelta

import numpy as np
import pytest
from asyncua import ua
from asyncua.common.connection import SecureConnection

from opcua_onnx.config.fields import address
from opcua_onnx.system.timers import SYSTEM_CLOCK
from opcua_onnx.ua.client import batch_size
from opcua_onnx.ua.client.connection import Account, connect
from opcua_onnx.ua.client.peer import PeerError, Target
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.session import Session
from opcua_onnx.ua.stack.transport.channel import Channel
from tests.support.plcs import link
from tests.support.secured import party, trust
from tests.support.servers import run_command, write_config
from tests.support.waiting import until
from tests.ua.links.test_delivery import INPUTS, RESULTS, TIMED, connected
from tests.ua.links.test_security import secure_plc


@pytest.fixture(autouse=True)
def _quick_retry(monkeypatch):
    monkeypatch.setattr("opcua_onnx.ua.links.link.FIRST_RETRY", 0.001)


def visit(plc, timeout=20, account=None):
    target = Target(address("", "opc.tcp")(plc.url), timeout=timeout)
    return connect(target, lambda: None, account)


def many_tags(plc, count):
    for number in range(count):
        plc.add(f"T{number}", "Int32", number)
    return [ua.NodeId(f"DB.T{number}", 2) for number in range(count)]


async def values(connection, nodes):
    return [result.Value.Value for result in await connection.read(nodes)]


async def test_a_plc_that_is_busy_now_and_then_keeps_its_one_connection(serve, plc, accounts, doubler):
    turns = itertools.count()
    accounts.rule = lambda asked: asked.service in ("Read", "Browse") and next(turns) % 5 == 0 and "BadServerTooBusy"
    served = await connected(serve, {"M": doubler(**TIMED)}, P=link(plc, INPUTS, RESULTS))
    await until(lambda: len(accounts.of("Read")) > 40 and plc.get("X", "Quality") == [3.0, 192])
    assert (accounts.most_sessions, len(accounts.channels), await served.value("Plcs.P.ReconnectCount")) == (1, 1, 0)


async def test_a_plc_that_stays_busy_takes_the_link_down_and_not_the_connection(serve, plc, accounts, doubler):
    served = await connected(serve, {"M": doubler(**TIMED)}, P=link(plc, INPUTS, RESULTS, timeout="1s"))
    await served.wait_for("M.Quality", 192)
    accounts.rule = lambda asked: asked.service == "Read" and "BadServerTooBusy"
    await served.wait_for("M.ErrorCode", 4)
    assert "answered BadServerTooBusy" in await served.value("Plcs.P.Error")
    accounts.rule = lambda asked: None
    await served.wait_for("M.Quality", 192)
    assert len(accounts.channels) == 1


@pytest.mark.parametrize("mode", ["None", "SignAndEncrypt"])
async def test_the_session_is_taken_over_after_each_cut_and_closed_at_the_end(
    serve, plc, accounts, doubler, tmp_path, mode
):
    if mode != "None":
        secure_plc(plc, tmp_path, own := party("plc"), mode)
        trust(tmp_path / "data", own)
    served = await connected(serve, {"M": doubler()}, P=link(plc, INPUTS, security={"mode": mode}))
    for cuts in range(1, 4):
        plc.hang_up()
        await served.wait_for("Plcs.P.ReconnectCount", cuts)
    assert (accounts.most_sessions, len(accounts.of("CreateSession"))) == (1, 1)
    registered, freed = (sum(each.count for each in accounts.of(name)) for name in ("RegisterNodes", "UnregisterNodes"))
    assert registered - freed == 2
    await served.app.links[0].stop()
    assert not plc.server.sessions


@pytest.mark.parametrize("fault", ["it keeps a session to its channel", "its answer to CreateSession is lost"])
async def test_there_is_never_a_third_session(plc, accounts, fault, monkeypatch):
    monkeypatch.setattr(Session, "detach", Session._leave_channel)  # it keeps even one that was never activated

    def rule(asked):
        request = asked.request
        if fault.startswith("its answer") and asked.service == "CreateSession":
            request.channel.send = lambda *_: request.channel._transport.abort()
        session = plc.server.sessions.get(request.token)
        return session and session.channel is not request.channel and "BadSecureChannelIdInvalid"

    async def attempt():
        try:
            async with visit(plc, account=account):
                raise PeerError("was cut off")
        except PeerError as error:
            return str(error)

    accounts.rule, account = rule, Account(Target(address("", "opc.tcp")(plc.url)))
    reasons = [await attempt() for _ in range(4)]
    assert ["does not give back our last 2 sessions" in reason for reason in reasons] == [False, False, True, True]
    assert accounts.most_sessions == 2


async def test_tokens_are_timed_by_our_clock_and_check_reports_the_skew(plc, accounts, doubler, tmp_path, monkeypatch):
    def an_hour_ago(self, *arguments, issue=SecureConnection.open):
        result = issue(self, *arguments)
        result.SecurityToken.CreatedAt -= timedelta(hours=2)
        return result

    monkeypatch.setattr(SecureConnection, "open", an_hour_ago)
    plc.server.clock = type(SYSTEM_CLOCK)(SYSTEM_CLOCK.monotonic, lambda: SYSTEM_CLOCK.wall() - 7200 * 10**9)
    # It goes on answering with the old token, as it may until that has expired.
    monkeypatch.setattr(SecureConnection, "_check_sym_header", lambda self, header: None)
    async with visit(plc) as connection:
        connection._renewed = -1e9
        await connection.keep_channel()
        assert await values(connection, [ua.NodeId("DB.A", 2)]) == [1.5]

    path, _ = write_config(tmp_path, {"M": doubler()}, plcs={"P": link(plc, INPUTS)})
    report = json.loads((await asyncio.to_thread(run_command, "check", "--connect", "--json", "-c", path)).stdout)
    assert any("the clock of P is 7,20" in each["cause"] and "behind" in each["cause"] for each in report["warnings"])


async def test_one_passing_refusal_of_a_size_is_logged_and_soon_forgotten(plc, accounts, caplog, monkeypatch):
    monkeypatch.setattr(batch_size, "FIRST_PAUSE", 0.05)
    nodes, refusals = many_tags(plc, 40), ["BadTooManyOperations"]

    async def is_whole():
        assert await values(connection, nodes) == list(range(40))
        return accounts.asked[-1].count == 41

    async with visit(plc) as connection:
        accounts.rule = lambda asked: refusals and refusals.pop()
        assert not await is_whole()
        await until(is_whole)
    assert "answered BadTooManyOperations to a Read of 41 nodes; trying 20 at a time" in caplog.text


@pytest.mark.parametrize("way", ["BadTooManyOperations", "BadResponseTooLarge", "an aborted response"])
async def test_requests_shrink_to_what_the_plc_takes(plc, accounts, way):
    def rule(asked):
        if asked.count <= 7 or way.startswith("Bad"):
            return asked.count > 7 and way
        channel, error = asked.request.channel, struct.pack("<Ii", ua.StatusCodes.BadResponseTooLarge, -1)
        chunk = channel._secure.encode_message(asked.request._id, error)
        channel._transport.write(b"MSGA" + chunk[4:])
        return True

    nodes, accounts.rule = many_tags(plc, 40), rule
    async with visit(plc) as connection:
        assert await values(connection, nodes) == list(range(40))
        assert await connection.write([(connection.item(node), (binary.INT32, -1, None)) for node in nodes]) == [0] * 40
    assert plc.get("T0", "T39") == [-1, -1]
    assert sum(each.count > 7 for each in accounts.asked) <= 8


async def test_a_value_too_large_for_any_response_spoils_only_itself(serve, plc, accounts, doubler):
    accounts.rule = lambda asked: "DB.Huge" in asked.nodes and "BadResponseTooLarge"
    plc.add("Huge", "Float", 0.0)
    settings = link(plc, INPUTS)
    settings["read"] |= {"N.Inputs.A": plc.address("Huge"), "N.Inputs.B": plc.address("B")}
    served = await connected(serve, {"M": doubler(**TIMED), "N": doubler(**TIMED)}, P=settings)
    await served.wait_for("M.Quality", 192)
    await until(lambda: accounts.of("Read")[-1].count >= 3)
    assert "answers BadResponseTooLarge" in await served.value("N.Error")


async def test_700_tags_are_read_from_a_plc_that_needs_longer_for_them_than_the_timeout(plc, accounts):
    nodes, accounts.seconds_for_each = many_tags(plc, 700), 0.0016
    async with visit(plc, timeout=1) as connection:
        assert await values(connection, nodes) == list(range(700))
    assert 50 < max(each.count for each in accounts.asked) * 1.6 < 600


def test_the_size_follows_the_time_for_each_operation_and_not_the_distance():
    slow, far = (batch_size.BatchSize("PLC", "Read", timeout=1) for _ in range(2))
    for size, round_trip, each in ((slow, 0.001, 0.02), (far, 0.4, 0.00001)):
        size.answered(1, round_trip)
        for _ in range(9):
            seconds = round_trip + size.usual * each
            size.timed_out(size.usual) if seconds > 1 else size.answered(size.usual, seconds)
    assert (slow.usual, far.usual) == (12, 1000)


async def test_nodes_go_by_their_aliases_until_the_plc_voids_those(serve, plc, accounts, doubler):
    def register(asked):
        if asked.service == "RegisterNodes":
            for _ in range(asked.count):
                aliases.append(binary.node_id(900 + len(aliases), 2))
                nodes[aliases[-1]] = nodes[asked.request.reader.node_id()]
            asked.request.respond(binary.encode_array(aliases[-asked.count :]))
            return True

    nodes, aliases, accounts.rule = plc.server.space.nodes, [], register
    await connected(serve, {"M": doubler(**TIMED)}, P=link(plc, INPUTS, RESULTS))
    await until(lambda: plc.get("X", "Quality") == [3.0, 192] and accounts.of("Read")[-1].nodes[:2] == [900, 901])
    for alias in aliases:
        del nodes[alias]
    plc.set("A", 4.0)
    await until(lambda: plc.get("X", "Quality") == [8.0, 192])


async def test_a_plc_without_register_nodes_is_asked_once(serve, plc, accounts, doubler):
    accounts.rule = lambda asked: asked.service == "RegisterNodes" and "BadServiceUnsupported"
    await connected(serve, {"M": doubler(**TIMED)}, P=link(plc, INPUTS, RESULTS))
    await until(lambda: plc.get("X", "Quality") == [3.0, 192])
    assert len(accounts.of("RegisterNodes")) == 1


async def test_a_vendor_type_is_browsed_once_for_all_its_tags(serve, plc, accounts, doubler):
    word = plc.add_data_type("WORD", binary.node_id(binary.UINT16))
    for name in ("A", "B", "Quality"):
        plc.remove(name)
        plc.add(name, "UInt16", 3).data_type = word
    await connected(serve, {"M": doubler(**TIMED)}, P=link(plc, INPUTS, RESULTS))
    await until(lambda: plc.get("X", "Quality") == [6.0, 192])
    assert len(accounts.of("Browse")) == 1


@pytest.mark.parametrize(("receives", "sends"), [(8192, 65520), (65520, 8192)])
async def test_each_direction_has_its_own_chunk_size(plc, monkeypatch, receives, sends):
    def answer_hello(self, chunk, usual=Channel._answer_hello):
        # In a Hello, the first size is what the client receives.
        usual(self, chunk[:12] + struct.pack("<II", sends, receives) + chunk[20:])
        assert (self._sizes.max_recv_buffer, self._sizes.max_send_buffer) == (receives, sends)

    monkeypatch.setattr(Channel, "_answer_hello", answer_hello)
    plc.add("Wave", "Float", np.zeros(9000, np.float32))
    wave = np.arange(9000, dtype=np.float32)
    async with visit(plc) as connection:
        item = connection.item(ua.NodeId("DB.Wave", 2))
        assert await connection.write([(item, (binary.FLOAT, wave, wave.shape))]) == [0]
        assert await values(connection, [item.node]) == [wave.tolist()]


async def test_models_that_are_due_together_share_one_read_and_three_writes(serve, plc, accounts, doubler, monkeypatch):
    for name in ("GATHER_SECONDS", "CHECK_HOLDS_SECONDS"):
        monkeypatch.setattr(f"opcua_onnx.ua.links.delivery.{name}", 20)
    monkeypatch.setattr("opcua_onnx.ua.links.link.RECONCILE_SECONDS", 60)
    monkeypatch.setattr("opcua_onnx.ua.links.polling.REFRESH_SECONDS", 60)
    settings, names = link(plc), [f"M{number}" for number in range(5)]
    for name in names:
        settings["read"] |= {f"{name}.Inputs.{tag}": plc.address(tag) for tag in "AB"}
        for member, kind in (("Outputs.X", "Float"), ("Quality", "UInt16"), ("RunCount", "UInt32")):
            plc.add(f"{name}.{member}", kind)
            settings["write"][f"{name}.{member}"] = plc.address(f"{name}.{member}")
    served = await connected(serve, {name: doubler(run={"everyCollects": 1}) for name in names}, P=settings)
    await until(lambda: plc.writes and "M4.RunCount" in plc.writes[-1])
    accounts.asked.clear()
    plc.writes.clear()
    for runner in served.app.plant.runners.values():
        runner.control.collect()
    await until(lambda: plc.get(*(f"{name}.RunCount" for name in names)) == [1] * 5)
    assert [(each.service, each.count) for each in accounts.asked] == [("Read", 3)] + [("Write", 5)] * 3
    assert [list(step.values()) for step in plc.writes] == [[3.0] * 5, [192] * 5, [1] * 5]


async def test_the_timers_of_one_link_tick_together(serve, plc, doubler):
    settings, names = link(plc), [f"M{number}" for number in range(6)]
    settings["read"] = {f"{name}.Inputs.{tag}": plc.address(tag) for name in names for tag in "AB"}
    served = await connected(serve, {name: doubler(collect={"every": "100ms"}) for name in names}, P=settings)
    inbound, waiting = served.app.links[0].tables.inbound, []
    inbound[-1]._want_read = lambda: waiting.append(sum(bool(each.waiters) for each in inbound))
    await until(lambda: len(names) in waiting)
