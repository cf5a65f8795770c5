"""Runs inferences one after another, each within the timeout, without ever holding up the event loop for long."""

import asyncio
import contextlib
import logging
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from opcua_onnx.backends.backend import Attempt, Backend
from opcua_onnx.core.quality import ErrorCode, RefusedError, Status
from opcua_onnx.core.tensors.operand import Tensors

# A hop to a thread and back costs several times what a small model does. So a steady model runs on the loop while
# it takes less than this. One slower run sends it to the thread, and a few fast ones there bring it back.
FAST_NS = 500_000
FAST_RUNS_TO_RETURN = 3

# CPU time, since a thread's wall time includes waiting for the interpreter lock. Windows counts CPU time in steps of
# 15.6 ms, by which a slow model would often seem to take none.
_effort_ns = time.perf_counter_ns if sys.platform == "win32" else time.thread_time_ns

log = logging.getLogger(__name__)

Done = Callable[[Tensors | Status, int], None]  # the results or why there are none, and the nanoseconds taken


@dataclass(slots=True)
class _Job:
    backend: Backend
    feeds: Tensors
    fetched: list[str]
    done: Done
    attempt: Attempt = field(default_factory=Attempt)
    current: bool = True  # False once its model has been replaced


class InferenceWorker:
    """Runs one model's inferences, on its own thread or, if they are short, on the event loop."""

    def __init__(self, name: str, timeout: float) -> None:
        self.jobs: deque[_Job] = deque()  # the first is with the thread; callers keep the rest within a bound
        self._name, self._timeout = name, timeout
        self._timed_out = Status(ErrorCode.TIMEOUT, f"the inference took longer than its timeout of {timeout:g} s")
        self._fast_runs = 0
        self._timer: asyncio.TimerHandle | None = None
        self._handoff: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def expect(self, seconds: float) -> None:
        """Start from what a warm run of a newly loaded model took."""
        self._fast_runs = FAST_RUNS_TO_RETURN if seconds * 1e9 < FAST_NS else 0
        for job in self.jobs:
            job.current = False

    def submit(self, backend: Backend, feeds: Tensors, fetched: list[str], done: Done) -> None:
        """`done` is called on the loop, perhaps before this returns."""
        if backend.steady and self._fast_runs >= FAST_RUNS_TO_RETURN and not self.jobs:
            outcome, duration = self._infer(backend, feeds, fetched, None)
            if duration >= FAST_NS:
                self._fast_runs = 0
            done(outcome, duration)
            return
        if self._thread is None:
            thread = threading.Thread(
                target=self._work, args=[asyncio.get_running_loop()], name=self._name, daemon=True
            )
            thread.start()  # before there is a job to be left waiting, since it may raise
            self._thread = thread
        self.jobs.append(_Job(backend, feeds, fetched, done))
        if len(self.jobs) == 1:
            self._hand_over()

    def abandon(self, status: Status) -> None:
        """End every job with this status."""
        jobs = list(self.jobs)
        self.jobs.clear()
        if self._timer:
            self._timer.cancel()
        for job in jobs:
            job.attempt.abandon()
            job.done(status, 0)

    def close(self) -> None:
        self._handoff.put(None)

    def join(self, deadline: float) -> bool:
        """Whether the thread has ended by this monotonic time. An operator in progress cannot be interrupted."""
        if self._thread:
            self._thread.join(max(0, deadline - time.monotonic()))
        return not (self._thread and self._thread.is_alive())

    def _hand_over(self) -> None:
        loop, job = asyncio.get_running_loop(), self.jobs[0]
        with contextlib.suppress(queue.Empty):
            self._handoff.get_nowait()  # given up while the thread was stuck in an earlier one
        self._handoff.put(job)
        self._timer = loop.call_later(self._timeout, self._end, job, self._timed_out, 0, FAST_NS)

    def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        while job := self._handoff.get():
            start = _effort_ns()
            outcome, duration = self._infer(job.backend, job.feeds, job.fetched, job.attempt)
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._end, job, outcome, duration, _effort_ns() - start)
            del job, outcome  # or an idle thread would keep a replaced model in memory

    def _infer(
        self, backend: Backend, feeds: Tensors, fetched: list[str], attempt: Attempt | None
    ) -> tuple[Tensors | Status, int]:
        start = time.perf_counter_ns()
        outcome: Tensors | Status
        try:
            outcome = backend.run(feeds, fetched, attempt)
        except RefusedError as refusal:
            outcome = refusal.status
        except Exception as error:  # a worker that died would leave its model Busy permanently
            log.exception("%s: the back end failed", self._name)
            outcome = RefusedError(ErrorCode.RUN_FAILED, f"the back end failed: {error!r}").status
        duration = time.perf_counter_ns() - start
        return self._timed_out if duration > self._timeout * 1e9 else outcome, duration

    def _end(self, job: _Job, outcome: Tensors | Status, duration: int, cpu_time: int) -> None:
        if not self.jobs or self.jobs[0] is not job:
            return  # it came after its timeout
        assert self._timer
        self._timer.cancel()
        if outcome is self._timed_out:
            job.attempt.abandon()
        # A slow model can fail fast, on an index that is out of range for one. Only a whole run tells its time.
        fast = cpu_time < FAST_NS and job.current and not isinstance(outcome, Status)
        self._fast_runs = self._fast_runs + 1 if fast else 0
        self.jobs.popleft()
        if self.jobs:
            self._hand_over()
        job.done(outcome, duration)
