"""A model that crashes, hangs or eats memory harms no other, if it is isolated or has crashed the server before."""

import asyncio
import gc
import os
import signal
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from opcua_onnx.backends import isolated
from opcua_onnx.backends.isolated import IsolatedBackend
from opcua_onnx.backends.model_file import read_model_file
from opcua_onnx.config import schema
from opcua_onnx.core.quality import RefusedError
from opcua_onnx.system import crashes
from tests.support import graphs
from tests.support.clients import visit
from tests.support.servers import serve_as_command, write_config
from tests.support.waiting import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and sends POSIX signals")

# y = x. With A negative it reads A as a count of turns that cannot be stopped, and with A large as one of floats.
HARMFUL = """g (float[2] x) => (float[2] y) <int64[1] first = {0}, bool go = {1}, float zero = {0}> {
    whole = Cast <to = 7> (x)
    size = Gather(whole, first)
    floats = Max(size, first)
    ones = ConstantOfShape <value = float[1] {1}> (floats)
    sum = ReduceSum <keepdims = 0> (ones)
    nothing = Mul(sum, zero)
    start = Add(x, nothing)
    turns = Neg(size)
    y = Loop(turns, go, start) <body = turn (int64 i, bool on, float[2] a) => (bool on, float[2] a) {}>
}"""
DIVIDING = """g (int32[2] x) => (int32[2] y) <int64[2] swapped = {1, 0}> {
    other = Gather(x, swapped)
    y = Div(x, other)
}"""
TRAPS = {"A": -(2**31), "B": -1}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def children(pid):
    return [
        int(each) for task in Path(f"/proc/{pid}/task").iterdir() for each in (task / "children").read_text().split()
    ]


async def test_crashing_hanging_and_hungry_models_recover_and_leave_their_neighbour_good(
    serve, file, tmp_path, monkeypatch
):
    harmful, opened = graphs.write_graph(tmp_path / "harmful.onnx", HARMFUL), []
    session, parse = onnxruntime.InferenceSession, onnx.ModelProto.FromString
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *a, **k: opened.append(a[0]) or session(*a, **k))
    monkeypatch.setattr(onnx.ModelProto, "FromString", lambda data: opened.append(data) or parse(data))
    monkeypatch.setattr(isolated, "RESTART_DELAYS", (0, 0.5, 60))
    settings = graphs.pair(harmful, isolate=True, maxMemory=400_000_000, timeout="500ms")
    served = await serve({"M": settings, "Next": graphs.pair(str(file))})
    backend = served.app.plant.runners["M"].loaded.backend
    assert [each if isinstance(each, bytes) else each.read_bytes() for each in opened] == [file.read_bytes()] * 2

    async def recovers():
        assert (await served.cycle("Next", A=1.0, B=2.0))[0] == "Good"
        return backend.pid and (await served.cycle("M", A=3.0, B=4.0))[0] == "Good"

    first = backend.pid
    assert await served.cycle("M", A=2e8, B=0.0) == ("BadDeviceFailure", [])
    assert "`maxMemory` is 400,000,000 bytes" in await served.value("M.Error")
    await until(recovers)
    assert backend.pid == first

    assert await served.cycle("M", A=-1e15, B=0.0) == ("BadTimeout", [])
    await until(lambda: not is_running(first))
    await until(recovers, timeout=90, pause=0.1)

    async def is_refused():
        return (await served.cycle("M", A=3.0, B=4.0))[0] == "BadDeviceFailure"

    os.kill(backend.pid, signal.SIGSEGV)
    await until(is_refused)
    assert "the model's process ended (SIGSEGV)" in await served.value("M.Error")
    assert await served.value("M.Outputs.X") is None
    await until(recovers, timeout=90, pause=0.1)
    assert await served.values("M.Outputs.X", "M.Outputs.Y") == [3.0, 4.0]

    last = backend.pid
    served.app.plant.remove("M")
    backend = None
    gc.collect()
    await until(lambda: not is_running(last))


async def test_a_new_child_refuses_a_file_that_has_changed_and_the_delay_grows(file):
    backend = IsolatedBackend(read_model_file(file), schema.Model.model_construct(inputs=[], outputs=[]), "m.onnx")
    feeds = {"x": np.float32([1, 2])}
    assert backend.run(feeds, ["y"])["y"].tolist() == [2, 4]

    graphs.times(file, 3)
    os.kill(backend.pid, signal.SIGKILL)
    await until(lambda: not backend.pid)

    with pytest.raises(RefusedError, match="has changed since it was first loaded; it is started again after 1 s"):
        backend.run(feeds, ["y"])
    backend.close()


@pytest.mark.skipif(os.uname().machine != "x86_64" if sys.platform == "linux" else True, reason="needs x86's trap")
async def test_a_model_that_crashed_the_server_is_named_and_isolated_and_its_child_dies_with_the_server(tmp_path):
    dividing = graphs.write_graph(tmp_path / "div.onnx", DIVIDING)
    path, url = write_config(tmp_path, {"Größe": graphs.pair(dividing), "Twin": graphs.pair(dividing)})
    log, record = tmp_path / "server.log", tmp_path / "data" / crashes.FILE

    async with serve_as_command(path) as server:

        async def crash():
            async with visit(url) as client:
                await client.cycle("Twin", A=6, B=3)
                await client.cycle("Größe", **TRAPS)

        calling = asyncio.create_task(crash())
        assert await asyncio.wait_for(server.wait(), 60) == -signal.SIGFPE
        while not calling.done():  # the client would wait for the dead server, even as it closes
            calling.cancel()
            await asyncio.wait([calling], timeout=0.05)
        await asyncio.gather(calling, return_exceptions=True)
    assert "the server has crashed (SIGFPE) in the model Größe" in log.read_text()

    async with serve_as_command(path) as server:
        async with visit(url) as client:
            assert "(Floating point exception), in the model Größe;" in log.read_text()
            assert "it has crashed the server, and so runs isolated" in await client.value("Größe.Warning")
            assert (await client.value("Twin.Warning"), len(children(server.pid))) == ("", 1)
            assert await client.cycle("Größe", **TRAPS) == ("BadDeviceFailure", [])
            assert "SIGFPE" in await client.value("Größe.Error")
            assert (await client.cycle("Twin", A=6, B=3))[0] == "Good"
        (child,), before = await until(lambda: children(server.pid)), record.read_bytes()
        await until(lambda: Path(f"/proc/{child}/oom_score_adj").read_text() == "1000\n", timeout=60)
        os.kill(child, signal.SIGSTOP)  # so it cannot leave of its own accord
        server.kill()
        await until(lambda: not is_running(child))
    assert record.read_bytes() == before


def frames(*models):
    return "".join(f'  File "crashes.py", line 1 in model-format-1 {"a" * 16} {model}\n' for model in models)


@pytest.mark.parametrize(
    ("dump", "blamed"),
    [
        (f"Stack (most recent call first):\n{frames('A')}", {"A"}),
        (f"Thread 0x1 (most recent call first):\n{frames('B')}\nCurrent thread 0x2 (...):\n{frames('A')}", {"A"}),
        (f"Current thread 0x2 (...):\n  File 'x', line 1 in f\n\nThread 0x1 (...):\n{frames('B')}", set()),
        (f"Thread 0x1 (...):\n{frames('B')}\nThread 0x2 (...):\n{frames('A')}", {"A", "B"}),
        ("\0" * 100, set()),
    ],
)
def test_only_a_model_that_may_have_crashed_is_blamed_and_only_with_that_file(
    tmp_path, monkeypatch, caplog, dump, blamed
):
    record = tmp_path / crashes.FILE
    for name, value in {"_blamed": set(), "_is_damaged": False, "_file": (record, -1)}.items():
        monkeypatch.setattr(crashes, name, value)
    record.write_text("old\n" * crashes.MAX_BYTES + f"Fatal Python error: Segmentation fault\n\n{dump}")

    for _ in range(2):
        crashes._blamed.clear()
        with record.open("ab+") as file:
            crashes._recall(record, file.fileno())
        assert {model for model in "ABC" if crashes.is_blamed(model, "a" * 64)} == blamed

    assert not crashes.is_blamed("A", "b" * 64)
    assert (f"{record} is damaged" in crashes.warning("C", "a" * 64)) == ("\0" in dump)
    assert (caplog.text.count("the server crashed"), record.stat().st_size < crashes.MAX_BYTES) == (1, True)


async def test_a_reload_replaces_the_child_and_a_file_that_crashed_nothing_ends_the_isolation(
    serve, file, quick_probe, tmp_path, monkeypatch
):
    monkeypatch.setattr(crashes, "_blamed", {crashes._label("M", read_model_file(file).digest)})
    monkeypatch.setattr(crashes, "_file", (tmp_path / crashes.FILE, -1))
    served = await serve({"M": graphs.pair(str(file))})
    runner = served.app.plant.runners["M"]
    child = runner.loaded.backend.pid
    assert "runs isolated" in await served.value("M.Warning")

    graphs.times(file, 3)
    assert (await served.call("M.Reload"))[0] == "Good"

    await until(lambda: not is_running(child))
    assert (await served.cycle("M", A=1.0, B=2.0))[0] == "Good"
    assert await served.values("M.Outputs.X", "M.Warning") == [3.0, ""]
    assert not isinstance(runner.loaded.backend, IsolatedBackend)
