import asyncio
import csv
import errno
import io
import subprocess
import types

import numpy as np
import pytest
from asyncua import ua
from asyncua.client.ua_file_transfer import UaFile

from opcua_onnx.storage import log_files
from opcua_onnx.ua.stack.files import MAX_READ
from opcua_onnx.ua.stack.limits import Limits
from tests.support import graphs
from tests.support.clients import visit
from tests.support.needs import node_script
from tests.support.servers import serve_as_command, serve_in_process, write_config
from tests.support.waiting import until


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data" / "logs" / "M"


@pytest.fixture
def pair(tmp_path):
    return lambda **settings: graphs.pair(graphs.times(tmp_path / "m.onnx"), **settings)


def rows(path):
    return list(csv.reader(io.StringIO(path.read_bytes().decode(), newline="")))


async def record(served, *samples):
    assert await served.write({"M.SampleCount": len(samples)}) == ["Good"]
    for sample in samples:
        await served.cycle("M", **sample)
    await served.wait_for("M.SampleCount", 0)


async def test_node_opcua_downloads_a_log_byte_for_byte(serve, tmp_path, folder):
    inputs = [{"type": "array", "size": 4000, "dataPoints": ["Wärme"]}]
    served = await serve(
        {"M": {"file": graphs.times(tmp_path / "m.onnx", shape="4000"), "inputs": inputs, "outputs": ["X"]}}
    )
    waves = np.random.default_rng(0).standard_normal((8, 4000), np.float32)
    await record(served, *({"Wärme": wave.tolist()} for wave in waves))
    (copies := tmp_path / "copies").mkdir()
    await asyncio.to_thread(
        subprocess.run, [*node_script("download.js"), served.url, "M", copies], check=True, capture_output=True
    )
    (log,) = folder.iterdir()
    assert np.array_equal(np.array([row[2:] for row in rows(log)[1:]], np.float32), waves)
    assert (copies / log.name).read_bytes() == log.read_bytes()


async def test_a_log_is_a_read_only_file_with_handles_that_are_the_sessions_own(serve, pair, folder):
    served = await serve({"M": pair()}, limits=Limits(open_files=2))
    await served.write({"M.SampleCount": 2})
    await served.cycle("M", A=1.0, B=2.0)
    assert await served.node("M.Logs").get_children() == []
    await served.write({"M.SampleCount": 0})
    await served.wait_for("M.SampleCount", 0)
    (log,) = folder.iterdir()
    file, mode, content = f"M.Logs.{log.name}", ua.Variant(1, ua.VariantType.Byte), log.read_bytes()
    assert await served.values(f"{file}.Size", f"{file}.Writable") == [len(content), False]
    assert await served.call(f"{file}.Open", ua.Variant(6, ua.VariantType.Byte)) == ("BadNotWritable", [])

    handle = ua.Variant((await served.call(f"{file}.Open", mode))[1][0], ua.VariantType.UInt32)
    length = ua.Variant(1000, ua.VariantType.Int32)
    await served.call(f"{file}.SetPosition", handle, ua.Variant(10, ua.VariantType.UInt64))
    assert await served.call(f"{file}.Read", handle, length) == ("Good", [content[10:]])
    assert await served.call(f"{file}.Read", handle, length) == ("Good", [b""])
    assert await served.call(f"{file}.GetPosition", handle) == ("Good", [len(content)])
    assert await served.call(f"{file}.Write", handle, ua.Variant(b"x")) == ("BadNotWritable", [])
    async with visit(served.url) as other:
        assert await other.call(f"{file}.Read", handle, length) == ("BadInvalidArgument", [])
        assert [(await other.call(f"{file}.Open", mode))[0] for _ in range(3)] == [
            "Good",
            "Good",
            "BadResourceUnavailable",
        ]
    await served.wait_for(f"{file}.OpenCount", 1)

    log.unlink()
    await until(lambda: not any(session.on_close for session in served.app.server.sessions.values()))
    assert await served.node("M.Logs").get_children() == []


async def test_after_a_kill_the_next_start_completes_the_whole_rows(pair, tmp_path, folder):
    path, url = write_config(tmp_path, {"M": pair()})
    async with serve_as_command(path), visit(url) as visitor:
        await visitor.write({"M.SampleCount": 100})
        for a in (1.0, 2.0):
            await visitor.cycle("M", A=a, B=0.5)
        (unfinished,) = await until(lambda: [part for part in folder.glob("*.part") if len(rows(part)) == 3])
    with unfinished.open("ab") as file:
        file.write(b'2026-01-01T00:00:00.000000Z,192,"half of a\r\ntext')

    async with serve_in_process(tmp_path, {"M": pair()}) as served:
        (log,) = folder.iterdir()
        assert (log.suffix, [row[2:] for row in rows(log)]) == (".csv", [["A", "B"], ["1.0", "0.5"], ["2.0", "0.5"]])
        assert await served.value(f"M.Logs.{log.name}.Size") == log.stat().st_size


class FillingDisk(io.FileIO):
    def write(self, data):
        if self.tell() >= 130:
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().write(data[: 130 - self.tell()])


@pytest.mark.parametrize("cause", ["maxBytes", "No space left"])
async def test_a_log_that_cannot_go_on_ends_with_an_event_and_inference_resumes(
    serve, pair, folder, monkeypatch, cause
):
    if cause != "maxBytes":
        monkeypatch.setattr(log_files, "FileIO", FillingDisk)
    folder.mkdir(parents=True)
    (older := folder / "older.csv").write_bytes(b"x" * 1000)
    served = await serve({"M": pair(logger={"maxBytes": 1130} if cause == "maxBytes" else {})})
    events = await served.events("M")
    await served.write({"M.SampleCount": 100})
    for a in (1.0, 2.0, 3.0):
        assert await served.cycle("M", A=a, B=0.5) == ("BadOutOfService", [])

    await served.wait_for("M.SampleCount", 0)
    (event,) = await until(lambda: events)
    assert (event.ErrorCode, "after 2 rows" in event.Message.Text, cause in event.Message.Text) == (12, True, True)
    (log,) = set(folder.iterdir()) - {older}
    assert (log.suffix, [row[2] for row in rows(log)], older.stat().st_size) == (".csv", ["A", "1.0", "2.0"], 1000)
    assert await served.cycle("M", A=1.0, B=1.0) == ("Good", [4, 192])


async def test_rows_that_a_stalled_disk_cannot_take_end_the_log_loudly(serve, pair, folder, monkeypatch):
    monkeypatch.setattr(log_files, "MAX_QUEUED_ROWS", 2)
    served, stalled = await serve({"M": pair()}), log_files.threading.Event()
    logs, events = served.app.plant.runners["M"].logs, await served.events("M")
    logs.writers.append(types.SimpleNamespace(thread=types.SimpleNamespace(join=stalled.wait)))
    await served.write({"M.SampleCount": 3})
    del logs.writers[0]
    for a in (1.0, 2.0, 3.0):
        await served.cycle("M", A=a, B=0.5)
    stalled.set()
    (event,) = await until(lambda: events)
    assert event.Message.Text.endswith("ended after 2 rows: the disk could not keep up with the rows")


async def test_names_and_texts_that_begin_like_a_formula_stay_text(serve, tmp_path, folder):
    file = graphs.identity(tmp_path / "m.onnx", element="string")
    served = await serve({"M": {"file": file, "inputs": [{"dataPoints": ["=A1+1", "B"]}], "outputs": ["X"]}})
    await record(served, {"=A1+1": "@SUM(1)", "B": '-2,"x"\ny'}, {"=A1+1": "plain", "B": "+1"})
    (log,) = folder.iterdir()
    assert [row[2:] for row in rows(log)] == [["'=A1+1", "B"], ["'@SUM(1)", '\'-2,"x"\ny'], ["plain", "'+1"]]


def test_a_kill_between_the_files_of_a_log_leaves_them_with_the_same_rows(tmp_path):
    left = {"1_x": "h\n1\n2\n3\n", "1_y": "h\n1\n2\n3", "2_x": "h\n1\n", "2_y": "h\n", "3_x": "h\n1\n", "3_y": ""}
    left["4_x"] = "\0" * 9
    for name, text in left.items():
        (tmp_path / f"{name}.csv.part").write_bytes(text.encode())
    log_files.LogFolder(tmp_path, 1000).recover()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "1_x.csv": "h\n1\n2\n",
        "1_y.csv": "h\n1\n2\n",
        "2_x.csv": "h\n",
        "2_y.csv": "h\n",
        "3_x.csv": "h\n1\n",
        "4_x.csv.damaged": "\0" * 9,
    }


async def test_odd_entries_stop_no_log_and_an_edited_one_downloads_whole(serve, pair, folder):
    (folder / "folder.csv").mkdir(parents=True)
    (folder / "moved.csv").symlink_to(folder / "gone")
    served = await serve({"M": pair()})
    await record(served, {"A": 1.0, "B": 2.0})
    (log,) = folder.glob("*_x.csv")
    assert len(await served.node("M.Logs").get_children()) == 1
    log.write_bytes(content := log.read_bytes() + b"\n" * MAX_READ)
    file = f"M.Logs.{log.name}"
    async with UaFile(served.node(file), ua.OpenFileMode.Read) as opened:
        assert await opened.read() == content  # one Read of Size bytes


async def test_a_log_larger_than_a_message_comes_in_bounded_reads(serve, tmp_path, folder):
    folder.mkdir(parents=True)
    (folder / "large.csv").write_bytes(content := np.random.default_rng(0).bytes(Limits().message_size + 1))
    served, pieces = await serve({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))}), []
    async with UaFile(served.node("M.Logs.large.csv"), ua.OpenFileMode.Read) as opened:
        while piece := await opened.read():
            pieces.append(piece)
    assert (max(map(len, pieces)), b"".join(pieces) == content) == (MAX_READ, True)
