"""Fixtures that tests of several packages use."""

import sys
from pathlib import Path

import pytest

from opcua_onnx.backends.local import LocalBackend
from opcua_onnx.backends.model_file import read_model_file
from opcua_onnx.loading import models, probe
from opcua_onnx.loading.versions import version
from opcua_onnx.ua.links import link, polling
from tests.support import graphs
from tests.support.plcs import NodePlc, QuickPlc


@pytest.fixture
def file(tmp_path):
    return Path(graphs.times(tmp_path / "m.onnx", 2))


@pytest.fixture
def quick_probe(monkeypatch):
    """The trial process takes a second to start. Tests that are not about it start one that ends at once."""
    monkeypatch.setattr(probe, "COMMAND", [sys.executable, "-S", "-c", ""])


@pytest.fixture
def no_children(monkeypatch, quick_probe):
    """A Stage starts up to three Pythons. Tests that are not about isolation do without."""
    monkeypatch.setattr(models, "IsolatedBackend", LocalBackend)
    monkeypatch.setattr(version, "read_in_child", read_model_file)


@pytest.fixture
def _short_pauses(monkeypatch):
    for name in ("RECONCILE_SECONDS", "LONGEST_RETRY"):
        monkeypatch.setattr(link, name, 0.1)
    monkeypatch.setattr(polling, "REFRESH_SECONDS", 0.1)


@pytest.fixture(scope="session")
def two_plcs():
    return QuickPlc(), QuickPlc()


@pytest.fixture
async def plc(two_plcs, _short_pauses):
    plc = two_plcs[0]
    plc.clear()
    for name, kind, value in (("A", "Float", 1.5), ("B", "Int16", 4), ("X", "Double", 0.0), ("Y", "Int16", 0)):
        plc.add(name, kind, value)
    for name in ("Quality", "ErrorCode"):
        plc.add(name, "UInt16")
    for name in ("RunCount", "Request", "Ack"):
        plc.add(name, "UInt32")
    await plc.start()
    yield plc
    await plc.stop()


@pytest.fixture
async def other(two_plcs, _short_pauses):
    """A second PLC, with no tags and not started."""
    two_plcs[1].clear()
    yield two_plcs[1]
    await two_plcs[1].stop()


@pytest.fixture
async def node_plc(tmp_path_factory, _short_pauses):
    plc = NodePlc(tmp_path_factory.getbasetemp())  # its key is slow to make, and is shared
    yield plc
    await plc.kill()


@pytest.fixture
def doubler(tmp_path):
    """X = 2 A and Y = 2 B."""
    return lambda **settings: graphs.pair(graphs.times(tmp_path / "m.onnx"), **settings)
