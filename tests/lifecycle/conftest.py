import sys
from pathlib import Path

import pytest

from opcua_onnx.engine import probe
from tests.support import graphs


@pytest.fixture
def file(tmp_path):
    return Path(graphs.times(tmp_path / "m.onnx", 2))


@pytest.fixture
def quick_probe(monkeypatch):
    """The trial process takes a second to start. Tests that are not about it start one that ends at once."""
    monkeypatch.setattr(probe, "COMMAND", [sys.executable, "-S", "-c", ""])
