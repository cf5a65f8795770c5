import asyncio
import signal
import sys

import pytest

from tests.support import graphs
from tests.support.clients import visit
from tests.support.servers import serve_as_command, write_config


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
async def test_a_signal_interrupts_the_run_completes_the_log_and_exits_cleanly(tmp_path, number):
    model = graphs.pair(graphs.slow(tmp_path / "m.onnx"), timeout="1h", logger={"keepRunning": True})
    path, url = write_config(tmp_path, {"M": model})
    async with serve_as_command(path) as process, visit(url) as client:
        await client.write({"M.SampleCount": 100})
        run = asyncio.create_task(client.cycle("M", A=1e12, B=0.0))
        await client.wait_for("M.Busy", True)

        process.send_signal(number)

        assert await run == ("BadInvalidState", [])
        assert await process.wait() == 0
    (log,) = (tmp_path / "data" / "logs" / "M").iterdir()
    assert (log.suffix, len(log.read_text().splitlines())) == (".csv", 2)
    assert "Traceback" not in (tmp_path / "server.log").read_text()
