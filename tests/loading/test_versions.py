"""Which version is served after a full disk, a crash of the loader, or a stop in the middle of a swap."""

import asyncio
import contextlib
import errno
import os
import sys
import threading

import numpy as np
import onnx
import pytest

from opcua_onnx.config.faults import FaultError
from opcua_onnx.loading import probe, stored
from opcua_onnx.loading.versions import history
from opcua_onnx.loading.versions.version import Reader
from tests.engine.test_swapping import GOOD, REFUSED, factor, refusal
from tests.support import graphs
from tests.support.clients import visit
from tests.support.servers import serve_in_process
from tests.support.waiting import until


@pytest.fixture
def start(file, tmp_path, quick_probe):
    return lambda: serve_in_process(tmp_path, {"M": graphs.pair(str(file))})


@pytest.fixture
async def two_versions(start, file):
    """The factors 2 and 3, of which 3 is the configured file."""
    async with start() as served:
        graphs.times(file, 3)
        assert await served.call("M.Reload") == GOOD


def no_space(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("failing", ["shared.shutil.copyfileobj", "history.write_atomically"])
async def test_a_full_disk_stops_no_start_and_a_later_rollback_skips_no_version(
    start, file, two_versions, failing, tmp_path, monkeypatch
):
    graphs.times(file, 4)
    with monkeypatch.context() as full:
        full.setattr(f"opcua_onnx.loading.versions.{failing}", no_space)
        async with start() as served:
            assert await factor(served) == 4
            graphs.times(file, 5)
            assert f"{tmp_path / 'data'}: No space left" in (await refusal(served, "Reload"))[1]
            full.undo()
            assert (await served.call("M.Rollback"), await factor(served)) == (GOOD, 3)
    async with start() as served:
        assert await factor(served) == 3


async def test_a_rollback_makes_room_for_itself_on_a_full_disk(start, two_versions, monkeypatch):
    def write_if_room(path, data, write=history.write_atomically):
        return no_space() if path.with_name("reserve").exists() else write(path, data)

    monkeypatch.setattr(history, "write_atomically", write_if_room)
    async with start() as served:
        assert (await served.call("M.Rollback"), await factor(served)) == (GOOD, 2)


async def test_an_unreadable_copy_does_not_bring_back_what_was_rolled_back(start, two_versions, monkeypatch):
    async with start() as served:
        assert await served.call("M.Rollback") == GOOD
    for name, read in (("model", Reader.model), ("sha256", Reader.sha256)):
        monkeypatch.setattr(Reader, name, lambda *a, read=read: no_space() if a[1].name == "model.onnx" else read(*a))
    async with start() as served:
        assert await served.cycle("M", A=1, B=1) == ("BadConfigurationError", [])
        assert "is missing or damaged" in await served.value("M.Error")


async def test_a_start_that_fails_on_a_rolled_back_version_names_the_way_out(start, two_versions, file, tmp_path):
    async with start() as served:
        assert await served.call("M.Rollback") == GOOD
    with pytest.raises(FaultError, match=r"To serve the file itself, delete .*history\.json"):
        async with serve_in_process(tmp_path, {"M": graphs.pair(str(file))}, {"maxTensorBytes": 4}):
            pass


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(("name", "then"), [("SIGKILL", 2), ("SIGTERM", 3)])
async def test_a_start_passes_over_a_file_that_crashed_the_loader(start, file, monkeypatch, name, then):
    with monkeypatch.context() as crashing:
        ending = f"import signal; signal.raise_signal(signal.{name})"
        crashing.setattr(probe, "COMMAND", [sys.executable, "-S", "-c", ending])
        async with start() as served:
            graphs.times(file, 3)
            assert await served.call("M.Reload") == REFUSED
    async with start() as served:
        assert await factor(served) == then
        assert (await served.call("M.Reload"), await factor(served)) == (GOOD, 3)


async def test_what_fails_in_the_trial_process_is_never_loaded_by_the_server(serve, file, monkeypatch):
    served, loads = await serve({"M": graphs.pair(str(file))}), []
    monkeypatch.setattr(stored, "load_file", lambda *arguments: loads.append(arguments))
    graphs.write_graph(file, "g (float[2] x) => (float[2] y) { y = Unheard(x) }")
    assert f"cannot load {file}" in (await refusal(served, "Reload"))[1]
    assert (loads, await factor(served)) == ([], 2)


async def test_a_stop_while_the_history_is_written_loses_no_version(start, file, monkeypatch):
    writing, stopped, write = threading.Event(), threading.Event(), history.write_atomically

    def write_slowly(*arguments):
        writing.set()
        stopped.wait()
        write(*arguments)

    async with contextlib.AsyncExitStack() as outlasting, start() as served:
        monkeypatch.setattr(history, "write_atomically", write_slowly)
        graphs.times(file, 3)
        engineer = await outlasting.enter_async_context(visit(served.url))
        outlasting.push_async_callback(asyncio.wait, [reload := asyncio.create_task(engineer.call("M.Reload"))])
        await until(writing.is_set)
        config = served.app.config
    stopped.set()
    assert reload.result() == ("BadInvalidState", [])
    await until(lambda: len(history.History(config.data_dir, "M", config.models["M"]).versions) == 2)
    graphs.times(file, 4)
    async with start() as served:
        assert (await served.call("M.Rollback"), await factor(served)) == (GOOD, 3)


@pytest.mark.skipif(sys.platform == "win32", reason="makes a link and a sparse file")
async def test_linked_external_data_is_copied_and_a_huge_file_is_not_read(start, file, tmp_path):
    async with start() as served:
        model = onnx.load(graphs.write_graph(file, "g (float[2] x) => (float[4096] y) { y = MatMul(x, w) }"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((2, 4096), 3, np.float32), "w"))
        onnx.save(model, file, save_as_external_data=True, location="weights.bin")
        (tmp_path / "weights.bin").symlink_to(target := (tmp_path / "weights.bin").rename(tmp_path / "blob"))
        assert (await served.call("M.Reload"), await factor(served)) == (GOOD, 6)
        target.write_bytes(bytes(target.stat().st_size))
        assert "weights.bin holds only zeros" in (await refusal(served, "Reload"))[1]
        target.unlink()
        graphs.times(file, 4)
        assert [await served.call(f"M.{step}") for step in ("Reload", "Rollback")] == [GOOD, GOOD]
        os.truncate(file, 2**31 + 1)
        assert "larger than 2 GiB" in (await refusal(served, "Reload"))[1]
        assert await factor(served) == 6
