import pytest

from opcua_onnx.engine import remote_watch as watch
from tests.backends.remote.stand_in import StandIn


@pytest.fixture
def stand_in(monkeypatch):
    """Not yet started. The watch pauses less, to keep the tests short."""
    monkeypatch.setattr(watch, "SHORTEST_PAUSE", 0.01)
    monkeypatch.setattr(watch, "LONGEST_PAUSE", 0.05)
    server = StandIn()
    yield server
    server.stop()
