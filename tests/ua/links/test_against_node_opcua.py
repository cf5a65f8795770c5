"""Links to a second OPC UA stack, which refuses timestamps and inexact types, and takes 3 reads or 2 writes at once."""

import asyncio
import os
import signal

from tests.support import graphs
from tests.support.plcs import link, relay
from tests.support.servers import run_command
from tests.support.waiting import until

READ = ["M.Inputs.A", "M.Inputs.B", "M.Commands.Request"]
WRITE = ["M.Outputs.X", "M.Outputs.Y", "M.Quality", "M.ErrorCode", "M.Commands.Ack"]


async def test_a_thousand_handshakes_each_have_their_own_result_before_their_ack(serve, node_plc, doubler):
    await node_plc.start()
    served = await serve({"M": doubler()}, plcs={"P": link(node_plc, READ, WRITE, poll="2ms")})
    await served.wait_for("Plcs.P.Connected", True)

    assert await node_plc.ask("handshakes", 1000) == [[number, -2 * number, 192] for number in range(1, 1001)]
    assert await served.values("M.RunCount", "M.ErrorCount") == [1000, 0]


async def test_outputs_turn_no_connection_and_recover_whatever_befalls_the_plc(serve, node_plc, tmp_path):
    plc, numbers = node_plc, iter(range(1, 1000))
    await plc.start()

    async def handshake(a, b=0):
        await plc.ask("set", {"A": a, "B": b, "Request": (number := next(numbers))})
        return number

    async def holds(names, values):
        return await plc.ask("get", names) == values

    async def works(value):
        async def answered():  # a loaded machine may make the heartbeat run out once more
            await served.wait_for("Plcs.P.Connected", True)
            number = await handshake(value)
            await until(lambda: holds(["Ack"], [number]))
            return await holds(["X", "Quality"], [value, 192])

        await until(answered, 60)

    async def is_in_a_handshake():
        async def is_taken():
            return await served.value("M.Commands.Request") == number

        number = await handshake(1e12)
        await until(is_taken)
        await until(lambda: served.app.links[0].tables.inbound[0].waiters == [])
        return await served.value("M.Busy") and number

    async def is_lost():
        await served.wait_for("M.ErrorCode", 4)
        a, x, quality = await served.read("M.Inputs.A", "M.Outputs.X", "M.Quality")
        assert [a.StatusCode.name, x.StatusCode.name] == ["BadNoCommunication"] * 2
        assert [x.Value.Value, quality.Value.Value] == [None, 0]

    async def is_back_with_nothing_late():
        await served.wait_for("Plcs.P.Connected", True)
        assert await served.value("M.Quality") == 0
        await until(lambda: holds(["Quality"], [0]))
        assert not [write for write in await plc.ask("takeWrites") if write[0] in "XY" or write == ["Quality", 192]]

    async with relay(plc.port) as (url, cut):
        heartbeat = {"node": plc.address("Beat"), "maxAge": "1s"}
        settings = link(plc, READ, WRITE, endpoint=url, heartbeat=heartbeat, timeout="1s")
        served = await serve({"M": graphs.pair(graphs.slow(tmp_path / "m.onnx"), timeout="1m")}, plcs={"P": settings})

        await works(1)
        await plc.ask("takeWrites")
        await plc.ask("run", False)  # stopped, with its server still answering
        await is_lost()
        await until(lambda: holds(["Quality", "ErrorCode"], [0, 4]))
        await until(lambda: "heartbeat" in served.app.links[0].error.value)
        await plc.ask("run", True)
        await is_back_with_nothing_late()

        await works(2)
        await plc.ask("takeWrites")
        plc.process.send_signal(signal.SIGSTOP)  # frozen
        await is_lost()
        await until(lambda: "did not answer" in served.app.links[0].error.value)
        plc.process.send_signal(signal.SIGCONT)
        await is_back_with_nothing_late()

        await works(3)
        await plc.ask("takeWrites")
        events = await served.events("M")
        number = await until(is_in_a_handshake, 60)
        cut()
        await until(lambda: holds(["Ack", "ErrorCode"], [number, 10]))
        await is_back_with_nothing_late()
        await until(lambda: {event.ErrorCode for event in events} == {4, 10})

        await works(4)
        await plc.kill()
        await is_lost()
        await plc.start(shift=2)  # with another namespace index
        await is_back_with_nothing_late()
        await works(5)
        assert await served.value("Plcs.P.ReconnectCount") >= 4


async def test_an_encrypted_link_waits_for_trust_and_logs_in(serve, node_plc, doubler, tmp_path, monkeypatch):
    await node_plc.start(mode="SignAndEncrypt", password="sécret", values={"A": 4})
    monkeypatch.setenv("PLC_PASSWORD", "sécret")
    security = {"mode": "SignAndEncrypt", "user": "ml", "passwordEnv": "PLC_PASSWORD"}
    model = doubler(collect={"every": "50ms"}, run={"everyCollects": 1})
    served = await serve({"M": model}, plcs={"P": link(node_plc, READ[:2], security=security)})

    await until(lambda: "is not trusted" in served.app.links[0].error.value)
    (rejected,) = (tmp_path / "data" / "pki" / "rejected").iterdir()
    assert f"cert trust {rejected.stem}" in await served.value("M.Error")
    rejected.rename(tmp_path / "data" / "pki" / "trusted" / rejected.name)
    await served.wait_for("M.Outputs.X", 8.0)

    wrong = os.environ | {"PLC_PASSWORD": "wrong"}
    listing, checked = await asyncio.gather(
        asyncio.to_thread(run_command, "browse", "P", "-c", served.config_path),
        asyncio.to_thread(run_command, "check", "--connect", "-c", served.config_path, env=wrong),
    )
    assert f"'{node_plc.address('A')}'" in listing.stdout
    assert checked.returncode == 2
    assert "check the user name and password" in checked.stderr
