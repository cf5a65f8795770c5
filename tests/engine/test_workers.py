"""Which thread runs an inference, and what becomes of one that is late. The durations are made up, not measured."""

import asyncio
import threading
import types

import onnx
import pytest

from opcua_onnx.backends.steadiness import is_steady
from opcua_onnx.core.quality import ErrorCode, Verdict
from opcua_onnx.engine import worker as lanes
from opcua_onnx.engine.worker import FAST_NS, FAST_RUNS_TO_RETURN, Lane
from tests.support import graphs


class Scripted:
    """A back end, and the clock that its runs advance."""

    def __init__(self):
        self.steady, self.now, self.takes, self.threads = True, 0, 1, []
        self.gate = threading.Event()
        self.gate.set()

    def run(self, feeds, fetched, attempt=None):
        self.threads.append("loop" if threading.current_thread() is threading.main_thread() else "worker")
        self.gate.wait()
        self.now += self.takes
        return {"y": feeds["x"]}


@pytest.fixture
def backend(monkeypatch):
    backend = Scripted()
    monkeypatch.setattr(lanes, "time", types.SimpleNamespace(perf_counter_ns=lambda: backend.now))
    monkeypatch.setattr(lanes, "_effort_ns", lambda: backend.now)
    return backend


@pytest.fixture
def lane():
    lane = Lane("M", timeout=60)
    yield lane
    lane.close()


def submit(lane, backend, feeds):
    outcome = asyncio.get_running_loop().create_future()
    lane.submit(backend, feeds, ["y"], lambda result, _: outcome.set_result(result))
    return outcome


@pytest.mark.parametrize(
    ("steady", "trial", "takes", "thread"), [(True, 0, 1, "loop"), (False, 0, 1, "worker"), (True, 1, 10**9, "worker")]
)
async def test_only_a_steady_and_fast_model_runs_on_the_loop(lane, backend, steady, trial, takes, thread):
    backend.steady, backend.takes = steady, takes
    lane.expect(trial)
    for value in range(2 * FAST_RUNS_TO_RETURN):
        assert await submit(lane, backend, {"x": value}) == {"y": value}
    assert set(backend.threads) == {thread}


async def test_one_slow_run_leaves_the_loop_and_a_few_fast_ones_return(lane, backend):
    lane.expect(0)
    for backend.takes in [FAST_NS] + [1] * (FAST_RUNS_TO_RETURN + 1):
        await submit(lane, backend, {"x": 0})
    assert backend.threads == ["loop", *["worker"] * FAST_RUNS_TO_RETURN, "loop"]


async def test_a_result_after_its_timeout_is_not_given_to_the_next_run(lane, backend):
    backend.gate.clear()
    lane._timeout = 0.01
    assert (await submit(lane, backend, {"x": "late"})).code is ErrorCode.TIMEOUT
    lane._timeout = 60
    following = submit(lane, backend, {"x": "own"})
    backend.gate.set()
    assert await following == {"y": "own"}


async def test_a_run_on_the_loop_is_held_to_the_timeout_too(lane, backend):
    lane.expect(0)
    backend.takes = 61 * 10**9
    assert (await submit(lane, backend, {"x": 0})).code is ErrorCode.TIMEOUT


async def test_a_back_end_that_raises_does_not_end_the_lane(lane, backend):
    failure = await submit(lane, backend, {})
    assert isinstance(failure, Verdict)
    assert failure.code is ErrorCode.RUN_FAILED
    assert await submit(lane, backend, {"x": 1}) == {"y": 1}


@pytest.mark.parametrize(
    ("body", "steady"),
    [
        ("y = Relu(x)", True),
        ("y = Expand(x, k)", True),
        ("s = Shape(x)\n y = Reshape(x, s)", True),
        ("s = Cast <to = 7> (x)\n y = Expand(x, s)", False),
        ("s = Cast <to = 7> (x)\n y = ConstantOfShape(s)", False),
        ("s = NonZero(x)\n y = Cast <to = 1> (s)", False),
        ("y = com.example.Relu(x)", False),
    ],
)
def test_a_graph_is_steady_only_if_its_data_cannot_set_its_work(body, steady):
    graph = onnx.parser.parse_graph(f"g (float[2] x) => (float[n] y) <int64[1] k = {{2}}> {{ {body} }}")
    assert is_steady(graph) is steady


async def test_a_served_model_with_a_loop_or_several_threads_stays_off_the_loop(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(lanes, "FAST_NS", 10**12)  # every run counts as fast
    plain = graphs.times(tmp_path / "plain.onnx")
    models = {
        "Plain": graphs.pair(plain),
        "Threaded": graphs.pair(plain, threads=2),
        "Looping": graphs.pair(graphs.slow(tmp_path / "loop.onnx")),
    }
    served, threads = await serve(models), []
    for name, runner in served.app.plant.runners.items():

        def spy(*arguments, run=runner.loaded.backend.run):
            threads.append(threading.current_thread().name)
            return run(*arguments)

        runner.loaded.backend.run = spy
        assert await served.cycle(name, A=1.0, B=0.0) == ("Good", [1, 192])
    assert threads == [threading.current_thread().name, "Threaded", "Looping"]
