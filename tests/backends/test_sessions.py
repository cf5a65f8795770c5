"""Models share a session exactly where that cannot change a result, and a session keeps no memory from a run."""

import gc
import re
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import onnx
import pytest

from opcua_onnx.config.loader import load_config
from opcua_onnx.loading.models import load_models
from opcua_onnx.loading.versions import version
from tests.support import graphs
from tests.support.servers import write_config


def load(folder, **models):
    config = load_config(write_config(folder, models)[0])
    loaded = load_models(config)
    assert config.report.faults == []
    return loaded


def doubled(loaded):
    return loaded.backend.run({"x": np.float32([1, 2])}, ["y"])["y"].tolist()


def test_a_session_is_shared_where_file_and_options_agree_and_freed_with_its_last_model(file, tmp_path):
    same = graphs.pair(str(file))
    options = {"sessionOptions": {"session.disable_prepacking": 1}}
    loaded = load(tmp_path, A=same, B=same | {"timeout": "1s"}, C=same | {"threads": 2}, D=same | options)
    assert [name for name in loaded if loaded[name].backend.session is loaded["A"].backend.session] == ["A", "B"]

    session = weakref.ref(loaded["A"].backend.session)
    del loaded["A"]
    assert doubled(loaded["B"]) == [2, 4]
    del loaded["B"]
    gc.collect()
    assert session() is None


@pytest.mark.parametrize("external", [False, True])
def test_new_weights_at_the_same_path_get_a_session_of_their_own(tmp_path, external):
    def save(factor):
        model = onnx.load(graphs.times(tmp_path / "m.onnx"))
        model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32(factor), "k"))
        (tmp_path / "m.data").unlink(missing_ok=True)
        onnx.save(model, tmp_path / "m.onnx", save_as_external_data=external, location="m.data", size_threshold=0)
        return load(tmp_path, M=graphs.pair("m.onnx"))["M"]

    old, new = save(2), save(3)
    assert (doubled(old), doubled(new)) == ([2, 4], [3, 6])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_large_run_leaves_no_memory_behind(tmp_path):
    def resident():
        return int(re.search(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024

    graph = """g (float[2] x) => (float[2] y) <int64[1] first = {0}> {
        whole = Cast <to = 7> (x)
        size = Gather(whole, first)
        ones = ConstantOfShape <value = float[1] {1}> (size)
        most = ReduceMax <keepdims = 0> (ones)
        y = Mul(x, most)
    }"""
    backend = load(tmp_path, M=graphs.pair(graphs.write_graph(tmp_path / "m.onnx", graph)))["M"].backend
    before = resident()
    assert backend.run({"x": np.float32([2e7, 1])}, ["y"])["y"].tolist() == [2e7, 1]
    assert resident() - before < 20e6


def test_a_large_file_is_parsed_once_and_not_in_a_process_that_serves(file, tmp_path, monkeypatch):
    apart, copy = [], tmp_path / "copy.onnx"
    copy.write_bytes(file.read_bytes())
    monkeypatch.setattr(version, "_QUICK_BYTES", 10)
    monkeypatch.setattr(
        version, "read_in_child", lambda *given: apart.append(given[0]) or version.read_model_file(*given)
    )

    reader = version.Reader()
    assert [reader.model(path).path for path in (file, copy)] == [file, copy]
    version.Reader(may_hold_up=True).model(copy)
    assert apart == [file]


def test_a_file_is_read_without_importing_onnx_which_still_works_afterwards(tmp_path):
    graphs.times(tmp_path / "m.onnx")
    script = """
import pathlib, sys
from opcua_onnx.backends.model_file import read_model_file
path = pathlib.Path("m.onnx")
first = read_model_file(path)
assert "onnx" not in sys.modules
import onnx
onnx.checker.check_model(onnx.load(path))
assert read_model_file(path) == first
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
