"""Which thread runs an inference, and what becomes of one that is late. The durations are made up, not measured."""

import asyncio
import threading
import types

import onnx
import pytest

from opcua_onnx.backends.steadiness import is_steady
from opcua_onnx.core.quality import ErrorCode, Status
from opcua_onnx.engine import worker as workers
from opcua_onnx.engine.worker import FAST_NS, FAST_RUNS_TO_RETURN, InferenceWorker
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
    monkeypatch.setattr(workers, "time", types.SimpleNamespace(perf_counter_ns=lambda: backend.now))
    monkeypatch.setattr(workers, "_effort_ns", lambda: backend.now)
    return backend


@pytest.fixture
def worker():
    worker = InferenceWorker("M", timeout=60)
    yield worker
    worker.close()


def submit(worker, backend, feeds):
    outcome = asyncio.get_running_loop().create_future()
    worker.submit(backend, feeds, ["y"], lambda result, _: outcome.set_result(result))
    return outcome


@pytest.mark.parametrize(
    ("steady", "trial", "takes", "thread"), [(True, 0, 1, "loop"), (False, 0, 1, "worker"), (True, 1, 10**9, "worker")]
)
async def test_only_a_steady_and_fast_model_runs_on_the_loop(worker, backend, steady, trial, takes, thread):
    backend.steady, backend.takes = steady, takes
    worker.expect(trial)
    for value in range(2 * FAST_RUNS_TO_RETURN):
        assert await submit(worker, backend, {"x": value}) == {"y": value}
    assert set(backend.threads) == {thread}


async def test_two_slow_runs_in_a_row_leave_the_loop_and_a_few_fast_ones_return(worker, backend):
    worker.expect(0)
    for backend.takes in [FAST_NS, 1, FAST_NS, FAST_NS] + [1] * (FAST_RUNS_TO_RETURN + 1):
        await submit(worker, backend, {"x": 0})
    assert backend.threads == [*["loop"] * 4, *["worker"] * FAST_RUNS_TO_RETURN, "loop"]


async def test_a_run_that_only_waited_for_the_processor_stays_on_the_loop(worker, backend, monkeypatch):
    monkeypatch.setattr(workers, "_effort_ns", lambda: 0)
    worker.expect(0)
    backend.takes = 10 * FAST_NS
    for _ in range(3):
        await submit(worker, backend, {"x": 0})
    assert backend.threads == ["loop"] * 3


async def test_a_result_after_its_timeout_is_not_given_to_the_next_run(worker, backend):
    backend.gate.clear()
    worker._timeout = 0.01
    assert (await submit(worker, backend, {"x": "late"})).code is ErrorCode.TIMEOUT
    worker._timeout = 60
    following = submit(worker, backend, {"x": "own"})
    backend.gate.set()
    assert await following == {"y": "own"}


async def test_a_run_on_the_loop_is_held_to_the_timeout_too(worker, backend):
    worker.expect(0)
    backend.takes = 61 * 10**9
    assert (await submit(worker, backend, {"x": 0})).code is ErrorCode.TIMEOUT


async def test_a_back_end_that_raises_does_not_end_the_worker(worker, backend):
    failure = await submit(worker, backend, {})
    assert isinstance(failure, Status)
    assert failure.code is ErrorCode.RUN_FAILED
    assert await submit(worker, backend, {"x": 1}) == {"y": 1}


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
    monkeypatch.setattr(workers, "FAST_NS", 10**12)  # every run counts as fast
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
