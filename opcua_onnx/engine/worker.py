"""Runs inferences one after another, each within the timeout, without ever holding up the event loop for long."""

import asyncio
import contextlib
import logging
import math
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from opcua_onnx.backends.backend import Attempt, Backend
from opcua_onnx.core.collect.feeding import Feeds, Preparation, tensors_of
from opcua_onnx.core.quality import ErrorCode, RefusedError, Status
from opcua_onnx.core.tensors.operand import Tensors
from opcua_onnx.system.grouping import with_group

# A hop to a thread and back costs several times what a small model does. So a steady model runs on the loop while
# it takes less than this. Two slower runs in a row send it to the thread, and a few fast ones there bring it back.
FAST_NS = 500_000
FAST_RUNS_TO_RETURN = 3

MAX_LEFT_BEHIND = 2  # threads of one worker, in inferences that would not stop. Each may keep a core and a model

# CPU time, since wall time includes waiting for a core or the interpreter lock: a model sent to its thread for that
# would make the next one wait. Windows counts CPU time in steps of 15.6 ms, in which a slow model could take none.
_effort_ns = time.perf_counter_ns if sys.platform == "win32" else time.thread_time_ns

_DEFECT = Status(ErrorCode.RUN_FAILED, "the server met an internal error: see its log")
_HELD_UP = Status(ErrorCode.TIMEOUT, "an earlier inference has not stopped: if that lasts, call Reset")
_NO_MORE_THREADS = Status(
    ErrorCode.RUN_FAILED, f"{MAX_LEFT_BEHIND + 1} inferences of this model cannot be stopped: restart the server"
)

log = logging.getLogger(__name__)

Done = Callable[[Tensors | Status, int], None]  # the results or why there are none, and the nanoseconds taken


@dataclass(slots=True)
class _Job:
    backend: Backend
    feeds: Feeds
    fetched: list[str]
    done: Done
    attempt: Attempt = field(default_factory=Attempt)
    current: bool = True  # False once its model has been replaced
    is_written_off: bool = False  # True once a Reset or a new version has met it
    deadline: float = math.inf  # by the loop's clock, once it has been handed over


class _Thread(threading.Thread):
    """Works on the jobs that it is handed, until it is handed None."""

    def __init__(self, name: str, work: Callable[["_Thread", asyncio.AbstractEventLoop], None]) -> None:
        super().__init__(target=work, args=[self, asyncio.get_running_loop()], name=name, daemon=True)
        self.handoff: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self.job: _Job | None = None  # the one that it is in
        self.start()


class InferenceWorker:
    """Runs one model's inferences, on its own thread or, if they are short, on the event loop."""

    def __init__(self, name: str, timeout: float) -> None:
        self.jobs: deque[_Job] = deque()  # the first is with the thread; callers keep the rest within a bound
        self._name, self._timeout = name, timeout
        self._timed_out = Status(ErrorCode.TIMEOUT, f"the inference took longer than its timeout of {timeout:g} s")
        self._fast_runs = 0
        self._seemed_slow = False  # its last run on the loop, by the wall clock
        self._timer: asyncio.TimerHandle | None = None
        self._thread: _Thread | None = None
        self._left_behind: list[_Thread] = []

    @property
    def obstacle(self) -> Status | None:
        """Why not even `renew` would help: the thread is past its timeout, and no further one may be left behind."""
        job = self._thread and self._thread.job
        is_stuck = job and asyncio.get_running_loop().time() >= job.deadline
        return _NO_MORE_THREADS if is_stuck and not self._has_room() else None

    def renew(self) -> None:
        """If the thread is still in its present job when the next one is due, that goes to a new thread."""
        if self._thread and (job := self._thread.job):
            job.is_written_off = True

    def expect(self, seconds: float) -> None:
        """Start from what a warm run of a newly loaded model took."""
        self._fast_runs = FAST_RUNS_TO_RETURN if seconds * 1e9 < FAST_NS else 0
        for job in self.jobs:
            job.current = False
        self.renew()

    def submit(self, backend: Backend, feeds: Feeds, fetched: list[str], done: Done) -> None:
        """`done` is called on the loop, perhaps before this returns."""
        is_slow = isinstance(feeds, Preparation) and feeds.is_slow
        if backend.steady and not is_slow and self._fast_runs >= FAST_RUNS_TO_RETURN and not self.jobs:
            with_group(self._infer_on_loop, (backend, feeds, fetched), done, (_DEFECT, 0))
            return
        if self._left_behind and (obstacle := self.obstacle):
            done(obstacle, 0)
            return
        if self._thread is None:
            self._thread = _Thread(self._name, self._work)  # before there is a job to be left waiting: it may raise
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
        if self._thread:
            self._thread.handoff.put(None)

    def join(self, deadline: float) -> bool:
        """Whether the threads have ended by this monotonic time. An operator in progress cannot be interrupted."""
        threads = [*self._left_behind, self._thread] if self._thread else []
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in threads)

    def _has_room(self) -> bool:
        self._left_behind = [thread for thread in self._left_behind if thread.is_alive()]
        return len(self._left_behind) < MAX_LEFT_BEHIND

    def _hand_over(self) -> None:
        loop, job = asyncio.get_running_loop(), self.jobs[0]
        assert self._thread
        thread = self._thread
        with contextlib.suppress(queue.Empty):
            thread.handoff.get_nowait()  # given up while the thread was stuck in an earlier one
        if (earlier := thread.job) and earlier.is_written_off and self._has_room():
            with contextlib.suppress(RuntimeError):  # with no thread to be had, this job waits for the old one
                self._thread = _Thread(self._name, self._work)
                thread.handoff.put(None)
                self._left_behind.append(thread)
        self._thread.handoff.put(job)
        job.deadline = loop.time() + self._timeout
        self._timer = loop.call_at(job.deadline, self._end, job, self._timed_out, 0, FAST_NS)

    def _work(self, thread: _Thread, loop: asyncio.AbstractEventLoop) -> None:
        while job := thread.handoff.get():
            start, thread.job = _effort_ns(), job
            outcome, duration = self._infer(job.backend, job.feeds, job.fetched, job.attempt)
            thread.job = None
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._end, job, outcome, duration, _effort_ns() - start)
            del job, outcome  # or an idle thread would keep a replaced model in memory

    def _infer_on_loop(self, backend: Backend, feeds: Feeds, fetched: list[str]) -> tuple[Tensors | Status, int]:
        start = _effort_ns() if self._seemed_slow else None  # asking costs a system call
        outcome, duration = self._infer(backend, feeds, fetched, None)
        self._seemed_slow = duration >= FAST_NS
        if start is not None and _effort_ns() - start >= FAST_NS:
            self._fast_runs = 0
        return outcome, duration

    def _infer(
        self, backend: Backend, feeds: Feeds, fetched: list[str], attempt: Attempt | None
    ) -> tuple[Tensors | Status, int]:
        start = time.perf_counter_ns()
        outcome: Tensors | Status
        try:
            outcome = backend.run(tensors_of(feeds), fetched, attempt)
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
            if self._thread and (other := self._thread.job) and other.deadline < job.deadline:
                outcome = _HELD_UP
        # A slow model can fail fast, on an index that is out of range for one. Only a whole run tells its time.
        fast = cpu_time < FAST_NS and job.current and not isinstance(outcome, Status)
        self._fast_runs = self._fast_runs + 1 if fast else 0
        self.jobs.popleft()
        if self.jobs:
            self._hand_over()
        job.done(outcome, duration)
