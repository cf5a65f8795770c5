import pytest

from opcua_onnx.backends.local import LocalBackend
from opcua_onnx.backends.model_file import read_model_file
from opcua_onnx.loading import models
from opcua_onnx.loading.versions import version


@pytest.fixture
def no_children(monkeypatch, quick_probe):
    """A Stage starts up to three Pythons. Tests that are not about isolation do without."""
    monkeypatch.setattr(models, "IsolatedBackend", LocalBackend)
    monkeypatch.setattr(version, "read_in_child", read_model_file)
