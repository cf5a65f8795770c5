import pytest

from tests.support import graphs
from tests.support.plcs import NodePlc, QuickPlc


@pytest.fixture
async def plc():
    plc = QuickPlc()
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
async def node_plc(tmp_path):
    plc = NodePlc(tmp_path)
    yield plc
    await plc.kill()


@pytest.fixture
def doubler(tmp_path):
    """X = 2 A and Y = 2 B."""
    return lambda **settings: graphs.pair(graphs.times(tmp_path / "m.onnx"), **settings)
