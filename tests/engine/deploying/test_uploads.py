"""An upload is untrusted: whatever it holds and however it ends, the live model stays and no file is left."""

import asyncio
import logging
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from asyncua import ua
from click.testing import CliRunner

from opcua_onnx.backends.model_file import read_model_file
from opcua_onnx.cli import main
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.engine.deploying import receiving
from opcua_onnx.loading.versions.archive import unpack
from tests.support import graphs
from tests.support.clients import visit
from tests.support.deploying import FILE, open_file, stage, until_clean, upload, write, zipped
from tests.support.needs import node_script
from tests.support.secured import PASSWORD, login, secure

GOOD = ("Good", [])


def with_external_data(path, location, factor=5):
    model = onnx.load(graphs.times(path))
    model.graph.initializer[0].CopyFrom(onnx.TensorProto(name="k", data_type=1, data_location=1))
    model.graph.initializer[0].external_data.add(key="location", value=location)
    path.write_bytes(model.SerializeToString())
    return np.float32(factor).tobytes()


async def test_broken_uploads_are_refused_with_their_cause(serve, tmp_path, doubler, no_children):
    served = await serve({"M": doubler(deploy=True)})
    good, version = Path(graphs.times(tmp_path / "new.onnx", 3)).read_bytes(), await served.value("M.Info.Version")
    (tmp_path / "w.bin").write_bytes(with_external_data(tmp_path / "beside.onnx", "w.bin"))
    with_external_data(tmp_path / "above.onnx", "../../../../../w.bin")
    assert await served.call("M.Candidate.Stage") == ("BadInvalidState", [])
    for content, cause in (
        (good[:-9], "is not an ONNX model, or is truncated"),
        (zipped({"a.onnx": good})[:-30], "cut off, corrupt or encrypted"),
        (zipped({"a.onnx": good, "b.onnx": good}), "2 .onnx files"),
        (zipped({"a.onnx": good, "notes.txt": b""}), "'notes.txt', which is neither"),
        (tmp_path / "beside.onnx", "w.bin, which is missing"),
        (tmp_path / "above.onnx", "outside its own folder"),
        (graphs.identity(tmp_path / "other.onnx", element="double"), "would change"),
    ):
        status, error = await stage(served, content)
        assert (status, cause in error) == ("BadConfigurationError", True), error
        await until_clean(tmp_path)
    await served.cycle("M", A=1.0, B=1.0)
    assert await served.values("M.Info.Version", "M.Outputs.X", "M.Candidate.Version") == [version, 2, ""]


@pytest.mark.parametrize(
    "place",
    [
        lambda model: model.graph.sparse_initializer.add().values,
        lambda model: model.graph.sparse_initializer.add().indices,
        lambda model: model.graph.node[0].attribute.add().sparse_tensor.values,
        lambda model: model.functions.add().attribute_proto.add().t,
    ],
)
def test_no_kind_of_tensor_may_name_a_file_outside_the_folder(tmp_path, place):
    model = onnx.load(graphs.times(path := tmp_path / "m.onnx"))
    tensor = place(model)
    tensor.data_location = tensor.EXTERNAL
    tensor.external_data.add(key="location", value="../w.bin")
    path.write_bytes(model.SerializeToString())
    with pytest.raises(UnusableError, match="outside its own folder"):
        read_model_file(path)


@pytest.mark.parametrize(
    "names",
    [["../a"], ["/a"], ["d/a"], ["..\\a"], ["c:a"], [".."], ["a."], ["NUL.json"], ["a\n"], ["a", "A"]],
    ids=repr,
)
def test_a_zip_has_only_plain_names(tmp_path, names):
    (archive := tmp_path / "upload").write_bytes(zipped(dict.fromkeys(["fine.onnx", *names], b"x")))
    (folder := tmp_path / "files").mkdir()
    with pytest.raises(UnusableError, match=r"plain file name|2 times"):
        unpack(archive, folder, 1000)
    assert set(tmp_path.rglob("*")) == {archive, folder}


def test_a_zip_unpacks_to_no_more_than_the_limit_whatever_it_declares(tmp_path):
    data = zipped({"a": bytes(10**6)})
    (archive := tmp_path / "upload").write_bytes(data)
    with pytest.raises(UnusableError, match="unpacks to 1,000,000 bytes"):
        unpack(archive, tmp_path, 1000)
    archive.write_bytes(data.replace((10**6).to_bytes(4, "little"), (10).to_bytes(4, "little")))
    assert zipfile.ZipFile(archive).getinfo("a").file_size == 10
    with pytest.raises(UnusableError, match="corrupt"):
        unpack(archive, tmp_path, 1000)
    assert (tmp_path / "a").stat().st_size <= 10


async def test_an_upload_that_is_too_large_abandoned_or_left_by_a_kill_is_deleted(
    serve, tmp_path, doubler, monkeypatch
):
    (left := tmp_path / "data" / "uploads" / "M" / "tmp1").mkdir(parents=True)
    (left / "upload").write_bytes(b"half")
    served = await serve({"M": doubler(deploy=True), "Plain": doubler()})
    assert not left.exists()
    assert await served.status("Plain.Candidate.Version") == "BadNodeIdUnknown"
    assert [(await open_file(served, mode))[0] for mode in (1, 4, 10)] == [
        "BadNotReadable",
        *["BadInvalidArgument"] * 2,
    ]

    async with visit(served.url) as other:
        _, handle = await open_file(other)
        assert await write(other, handle, b"abc") == "Good"
        assert (await open_file(served))[0] == "BadNotWritable"
        assert await write(served, handle, b"d") == "BadInvalidArgument"
        assert await served.call("M.Candidate.Stage") == ("BadInvalidState", [])
        await other.call(f"{FILE}.SetPosition", handle, ua.Variant(2**40, ua.VariantType.UInt64))
        assert await other.call(f"{FILE}.GetPosition", handle) == ("Good", [3])
        assert await served.values(f"{FILE}.Size", f"{FILE}.OpenCount") == [3, 1]
    await until_clean(tmp_path)

    monkeypatch.setattr(receiving, "MAX_UPLOAD_BYTES", 100)
    _, handle = await open_file(served)
    assert [await write(served, handle, bytes(60)) for _ in range(3)] == ["Good", "BadOutOfRange", "BadInvalidArgument"]
    await until_clean(tmp_path)

    monkeypatch.setattr(receiving, "IDLE_SECONDS", 0.5)
    await upload(served, bytes(60))
    await until_clean(tmp_path)
    assert await served.values(f"{FILE}.Size", f"{FILE}.OpenCount") == [0, 0]


async def test_only_an_engineer_deploys_and_the_command_logs_in(
    serve, tmp_path, doubler, no_children, caplog, monkeypatch
):
    caplog.set_level(logging.INFO, "opcua_onnx")
    monkeypatch.setattr("opcua_onnx.cli.peers.start_logging", lambda: None)
    served = await serve({"M": doubler(deploy=True), "Plain": doubler()}, server=secure(tmp_path))
    new, data = tmp_path / "new" / "new.onnx", tmp_path / "new" / "w.bin"
    weights = with_external_data(new, "w.bin")
    data.write_bytes(weights)

    async def deploy(*arguments, user="engineer", model="M"):
        arguments = ["deploy", *arguments, "--model", model, "--user", user, "-c", served.config_path]
        runner = CliRunner(env={"OPCUA_ONNX_PASSWORD": PASSWORD})
        result = await asyncio.to_thread(runner.invoke, main, list(map(str, arguments)))
        return result.exit_code, result.output

    async with login(served.url, "operator") as operator:
        assert (await open_file(operator))[0] == "BadUserAccessDenied"
        for method in ("Stage", "Promote", "Discard"):
            assert (await operator.call(f"M.Candidate.{method}"))[0] == "BadUserAccessDenied"
        assert "takes an engineer" in (await deploy(new, user="operator"))[1]
        assert "`deploy: true`" in (await deploy(new, model="Plain"))[1]
        code, text = await deploy(new, data, "--shadow")
        assert (code, "Uploading" in text, "runs as a shadow" in text) == (0, True, True)
        await operator.cycle("M", A=1.0, B=1.0)
        await operator.wait_for("M.Candidate.Differences.X", 3)
        assert (await deploy("--promote"))[0] == 0
        await operator.cycle("M", A=1.0, B=1.0)
        assert await operator.value("M.Outputs.X") == 5
        code, text = await deploy(new)
        assert (code, "w.bin, which is missing" in text) == (2, True)
    audit = [record.getMessage() for record in caplog.records if record.name == "opcua_onnx.audit"]
    for method in ("File.Open", "File.Close", "Stage", "Promote"):
        assert any(line.startswith("'engineer'") and line.endswith(f"M.Candidate.{method}: Good") for line in audit)


async def test_node_opcua_uploads_byte_for_byte(serve, tmp_path, doubler):
    served = await serve({"M": doubler(deploy=True)})
    (file := tmp_path / "new.onnx").write_bytes(content := np.random.default_rng(0).bytes(700_000))
    command = [*node_script("upload.js"), served.url, "M", file]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    (stored,) = (tmp_path / "data" / "uploads").glob("M/*/upload")
    assert stored.read_bytes() == content
    assert await served.value(f"{FILE}.OpenCount") == 0
