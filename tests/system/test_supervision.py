import asyncio
import json
import logging
import os
import signal
import socket
import sys
import threading
import time
import types

import pytest

from opcua_onnx.core.quality import ErrorCode, Status
from opcua_onnx.core.tag import Clock
from opcua_onnx.system import logs
from opcua_onnx.system.logs import LineFormat, RateLimit
from tests.support import graphs
from tests.support.servers import COMMAND, running, serve_as_command, write_config
from tests.support.waiting import until


async def test_systemd_hears_ready_alive_and_stopping_and_the_log_is_json(tmp_path):
    path, url = write_config(tmp_path, {"M": graphs.pair(graphs.times(tmp_path / "m.onnx"), maxAge="1h")})
    name, loop = f"opcua-onnx-test-{os.getpid()}", asyncio.get_running_loop()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.setblocking(False)
        environment = os.environ | {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "600000"}
        async with serve_as_command(path, "--log-format", "json", env=environment) as server:
            assert await loop.sock_recv(systemd, 200) == f"READY=1\nSTATUS=serving 1 model on {url}".encode()
            assert [await loop.sock_recv(systemd, 200) for _ in range(2)] == [b"WATCHDOG=1"] * 2
            server.send_signal(signal.SIGTERM)
            while (notice := await loop.sock_recv(systemd, 200)) == b"WATCHDOG=1":
                pass
            assert (notice, await server.wait()) == (b"STOPPING=1", 0)
    lines = [json.loads(line) for line in (tmp_path / "server.log").read_text().splitlines()]
    assert [(line["level"], line["message"][:8]) for line in lines] == [
        ("INFO", start) for start in ("M: serve", "serving ", "stopping")
    ]


async def test_a_jump_of_the_wall_clock_moves_the_stamps_and_no_timer(serve, tmp_path):
    shift = 0
    clock = Clock(time.monotonic, lambda: time.time_ns() + shift * 10**9)
    file = graphs.times(tmp_path / "m.onnx")
    timed = graphs.pair(file, collect={"every": "20ms"}, run={"every": "20ms"}, maxAge="10m")
    aging = graphs.pair(file, maxAge="10m", inputs=[{"dataPoints": [{"name": "A", "maxAge": "10m"}, "B"]}])
    served = await serve({"Timed": timed, "Aging": aging}, clock=clock)
    await served.write({"Timed.Inputs.A": 1.0, "Timed.Inputs.B": 1.0})
    await served.cycle("Aging", A=1.0, B=1.0)
    publisher = served.app.plant.runners["Timed"].publisher
    events = await served.events("Timed")

    for shift in (86_400, -86_400):
        seen = len(events)
        await until(lambda seen=seen: len(events) > seen + 10)
        assert abs((await served.value("Timed.UpdateTime")).timestamp() - time.time() - shift) < 600
        assert await served.values("Timed.Quality", "Aging.Quality") == [192, 192]
        assert await served.status("Aging.Inputs.A") == "Good"
    assert publisher.missed_count.value < 30_000  # a day would be 4,320,000 ticks


def record(name, message, *arguments):
    return logging.LogRecord(name, logging.WARNING, "", 0, message, arguments, None)


def test_a_repeated_line_is_limited_for_its_model_alone_and_the_loss_is_told():
    now = 0.0
    limit = RateLimit(lambda: now)
    assert sum(limit.filter(record("opcua_onnx", "%s: %s", "Pump", number)) for number in range(1000)) == 10
    assert limit.filter(record("opcua_onnx", "%s: %s", "Fan", 0))

    now = 61.0
    assert limit.filter(later := record("opcua_onnx", "%s: %s", "Pump", "two\nlines"))
    assert LineFormat(as_json=False).format(later).endswith("Pump: two\\nlines (990 lines like this were dropped)")
    assert json.loads(LineFormat(as_json=True).format(later))["dropped"] == 990


def test_a_client_cannot_buy_more_audit_lines_by_varying_its_text():
    limit = RateLimit(lambda: 0.0)
    assert sum(limit.filter(record("opcua_onnx.audit", "refused %s", number)) for number in range(5000)) == 1000


def test_a_library_cannot_flood_the_log_by_varying_its_text():
    limit = RateLimit(lambda: 0.0)
    assert sum(limit.filter(record("asyncio", f"Exception in callback {number}")) for number in range(100)) == 10


async def test_a_flood_of_one_error_code_hides_no_other(serve, tmp_path, caplog):
    served = await serve({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))})
    for code in [ErrorCode.BAD_INPUT] * 20 + [ErrorCode.LOG_FAILED]:
        served.app.plant.runners["M"].publisher.report(Status(code, "why"))
    passed = [each.getMessage() for each in filter(RateLimit(lambda: 0.0).filter, caplog.records)]
    assert passed[-11:] == ["M: BadInput: why"] * 10 + ["M: LogFailed: why"]


async def test_the_last_line_of_a_flood_comes_out_and_a_stuck_stream_holds_nobody_up(monkeypatch):
    monkeypatch.setattr(logs, "RELEASE_SECONDS", 0.01)
    monkeypatch.setattr(logs, "MAX_QUEUED_LINES", 20)
    now, lines, unstuck = 0.0, [], threading.Event()
    stream = types.SimpleNamespace(write=lines.append, flush=unstuck.wait)
    handler = logs.QueuedLines(stream, limit := RateLimit(lambda: now))
    handler.setFormatter(LineFormat(as_json=False))
    handler.addFilter(limit)
    for number in range(15):
        handler.handle(record("opcua_onnx", "%s: %s", "Line1", number))
    await until(lambda: lines)
    for number in range(30):
        handler.handle(record("opcua_onnx", "%s", number))
    unstuck.set()
    await until(lambda: len(lines) == 21)

    now = 61.0
    await until(lambda: len(lines) == 23)
    handler.close()
    assert lines[-2].endswith("19 lines were lost while stderr was not being read\n")
    assert lines[-1].endswith("Line1: 14 (4 lines like this were dropped)\n")


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
async def test_a_signal_ends_a_start_that_is_stuck_in_a_trial_run(tmp_path):
    inputs = [{"type": "constant", "name": "turns", "value": 10**15}, {"name": "x", "dataPoints": ["A", "B"]}]
    file = graphs.write_graph(
        tmp_path / "m.onnx",
        """g (int64 turns, float[2] x) => (float[2] y) <bool go = {1}> {
            y = Loop(turns, go, x) <body = turn (int64 i, bool on, float[2] a) => (bool again, float[2] b) {
                again = Identity(on)  b = Identity(a) }> }""",
    )
    path, _ = write_config(tmp_path, {"M": graphs.pair(file, inputs=inputs, timeout="1h")})
    async with running([*COMMAND, "serve", "-c", path], log := tmp_path / "server.log", "") as server:
        await until(lambda: any(tmp_path.glob("data/versions/.files/" + "?" * 64)), timeout=90)
        await asyncio.sleep(0.3)  # nothing shows from outside that the trial has begun
        server.terminate()
        assert await asyncio.wait_for(server.wait(), 30) == 0
    assert log.read_text().endswith("stopped during the start\n")
