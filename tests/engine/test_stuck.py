"""An inference that cannot be stopped, and a thread that cannot be started."""

import asyncio
import threading

import pytest
from asyncua import ua

from opcua_onnx.backends.local import LocalBackend
from tests.support import graphs
from tests.support.waiting import until

STUCK = 13.0

pytestmark = pytest.mark.usefixtures("quick_probe")


@pytest.fixture
def gate(monkeypatch):
    """An inference on STUCK ends only when this is set. A real endless Loop would take a core until the suite ends."""
    gate, run = threading.Event(), LocalBackend.run

    def deaf(self, feeds, fetched, attempt=None):
        if feeds["x"].flat[0] == STUCK:
            gate.wait()
        return run(self, feeds, fetched, attempt)

    monkeypatch.setattr(LocalBackend, "run", deaf)
    yield gate
    gate.set()


@pytest.fixture
async def served(serve, tmp_path, gate):
    yield await serve({"M": graphs.pair(graphs.slow(tmp_path / "m.onnx"), timeout="200ms")})
    gate.set()


async def run(served, value):
    return (await served.cycle("M", A=value, B=0.0))[0]


async def predict(served, value):
    return (await served.call("M.Predict", *(ua.Variant(each, ua.VariantType.Float) for each in (value, 0.0))))[0]


@pytest.mark.parametrize(
    ("infer", "cure"), [(run, "Reset"), (run, "Reload"), (run, "ResetRequest"), (predict, "Reset"), (predict, "Reload")]
)
async def test_a_reset_or_a_reload_gives_a_working_model_again(served, infer, cure):
    assert [await infer(served, STUCK), await infer(served, 1.0)] == ["BadTimeout"] * 2
    if cure == "ResetRequest":
        assert await served.write({"M.Commands.ResetRequest": 1}) == ["Good"]
    else:
        assert await served.call(f"M.{cure}") == ("Good", [])
    assert await infer(served, 1.0) == "Good"


@pytest.mark.parametrize("infer", [run, predict])
async def test_two_threads_are_left_behind_at_most(served, gate, infer):
    for answer in ("Good", "Good", "BadResourceUnavailable"):
        assert await infer(served, STUCK) == "BadTimeout"
        assert (await served.call("M.Reset"))[0] == answer
    assert (await served.call("M.Reload"))[0] == "BadResourceUnavailable"
    assert await infer(served, 1.0) == "BadDeviceFailure"
    if infer is run:
        assert "cannot be stopped: restart the server" in await served.value("M.Error")
    assert [thread.name for thread in threading.enumerate()].count("M") == 3

    gate.set()
    await until(lambda: [thread.name for thread in threading.enumerate()].count("M") == 1)
    assert await infer(served, 1.0) == "Good"


async def test_a_run_that_is_held_up_names_the_remedy(served):
    assert [await run(served, STUCK), await run(served, 1.0)] == ["BadTimeout"] * 2
    assert "call Reset" in await served.value("M.Error")


async def test_whatever_gets_no_thread_is_still_answered(served, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        async with asyncio.timeout(3):
            assert (await served.call("M.Reload"))[0] == "BadConfigurationError"
            assert await predict(served, 1.0) == "BadInternalError"
            assert await run(served, 1.0) == "BadDeviceFailure"
    assert await served.call("M.Reload") == ("Good", [])
    assert [await run(served, 1.0), await predict(served, 1.0)] == ["Good"] * 2
