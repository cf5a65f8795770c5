"""The real command, with a real inference server that is killed and started again."""

import asyncio
import contextlib
import signal

from tests.support import graphs
from tests.support.clients import visit
from tests.support.inference_servers import KIND, InferenceServer
from tests.support.servers import serve_as_command, write_config
from tests.support.waiting import until


async def test_a_killed_server_gives_no_connection_and_its_return_needs_no_help(tmp_path):
    server, double = InferenceServer(tmp_path), graphs.times(tmp_path / "double.onnx")
    timed = {"collect": {"every": "50ms"}, "run": {"everyCollects": 1}, "timeout": "1s"}
    local = graphs.pair(double)
    remote = {key: value for key, value in local.items() if key != "file"}
    models = {
        "M": remote | {"remote": server.remote("m")} | timed,
        "Other": remote | {"remote": server.remote("other")},
    }
    path, url = write_config(tmp_path, models | {"Local": local})

    async with contextlib.AsyncExitStack() as stack:
        stack.callback(server.kill)
        process = await stack.enter_async_context(serve_as_command(path))
        client = await stack.enter_async_context(visit(url))
        assert await client.cycle("Local", A=1.0, B=2.0) == ("Good", [1, 192])
        assert (await client.value("M.ErrorCode"), await client.status("M.Inputs.A")) == (4, "BadNodeIdUnknown")

        await asyncio.to_thread(server.start, {"m": double, "other": double})
        await client.wait_for("M.ErrorCode", 1)
        await client.wait_for("Other.ErrorCode", 1)
        await client.write({"M.Inputs.A": 1.0, "M.Inputs.B": 2.0})
        await client.wait_for("M.Outputs.Y", 4.0)
        assert await client.cycle("Other", A=1.0, B=2.0) == ("Good", [1, 192])
        provider = await client.value("M.Info.Provider")
        assert KIND in provider and provider.endswith("binary)" if KIND == "triton" else "JSON)")

        server.signal(signal.SIGSTOP)
        await client.wait_for("M.ErrorCode", 8)
        server.signal(signal.SIGCONT)
        await client.wait_for("M.Outputs.Y", 4.0)

        server.kill()
        for model in ("M", "Other"):  # the second makes no run that could tell it
            await client.wait_for(f"{model}.ErrorCode", 4)
            assert await client.status(f"{model}.Outputs.Y") == "BadNoCommunication"

        reshaped = graphs.times(tmp_path / "reshaped.onnx", shape="3")
        await asyncio.to_thread(server.start, {"m": graphs.times(tmp_path / "triple.onnx", 3), "other": reshaped})
        await client.wait_for("M.Outputs.Y", 6.0)

        async def names_the_misfit():
            return "this forms [2], but the input `x`" in await client.value("Other.Error")

        await until(names_the_misfit)
        assert await client.cycle("Other", A=1.0, B=2.0) == ("BadNoCommunication", [])

        server.signal(signal.SIGSTOP)  # a request that hangs must not hold up the shutdown
        await client.wait_for("M.ErrorCode", 8)
        process.terminate()
        assert await process.wait() == 0
    log = path.with_name("server.log").read_text()
    assert "Traceback" not in log and "left behind" not in log
