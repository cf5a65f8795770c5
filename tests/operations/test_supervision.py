import asyncio
import json
import logging
import os
import signal
import socket
import time

from opcua_onnx.core.tag import Clock
from opcua_onnx.logs import LineFormat, RateLimit
from tests.support import graphs
from tests.support.servers import serve_as_command, write_config
from tests.support.waiting import until


async def test_systemd_hears_ready_alive_and_stopping_and_the_log_is_json(tmp_path):
    path, url = write_config(tmp_path, {"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))})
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
    assert [(line["level"], line["message"][:8]) for line in lines] == [("INFO", "serving "), ("INFO", "stopping")]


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
    assert sum(limit.filter(record("engine", "%s: %s", "Pump", number)) for number in range(1000)) == 10
    assert limit.filter(record("engine", "%s: %s", "Fan", 0))

    now = 61.0
    assert limit.filter(later := record("engine", "%s: %s", "Pump", "two\nlines"))
    assert LineFormat(as_json=False).format(later).endswith("Pump: two\\nlines (990 lines like this were dropped)")
    assert json.loads(LineFormat(as_json=True).format(later))["dropped"] == 990


def test_a_client_cannot_buy_more_audit_lines_by_varying_its_text():
    limit = RateLimit(lambda: 0.0)
    assert sum(limit.filter(record("opcua_onnx.audit", "refused %s", number)) for number in range(5000)) == 1000
