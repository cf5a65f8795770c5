"""A second Python process that calls functions for this one. It may crash, hang or eat memory, and dies with us."""

import contextlib
import ctypes
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

COMMAND = [sys.executable, "-P", "-m", __name__]  # -P: nothing is imported from the working directory

_PR_SET_PDEATHSIG = 1
_T = TypeVar("_T")


class EndedError(Exception):
    """The child ended before it had answered."""

    def __init__(self, status: int) -> None:
        super().__init__(describe_exit(status))
        self.status = status


def describe_exit(status: int) -> str:
    with contextlib.suppress(ValueError):
        return signal.Signals(-status).name
    return f"status {status:#x}" if status > 255 else f"status {status}"


class Child:
    """One such process. Linux ends it with the thread that made it, so that thread must stay until `close`."""

    def __init__(self, max_memory: int | None = None, command: Sequence[str] = COMMAND) -> None:
        """Raises OSError."""
        self.is_late = False  # it was killed by `within`
        # numpy's pool of threads would only take memory.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        self._process = process = subprocess.Popen(
            [*command, str(os.getpid()), str(max_memory or 0)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            # Ctrl-C is for the server, which ends its children when it has no more use for them.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert process.stdin and process.stdout
        self.pid, self._requests, self._answers = process.pid, process.stdin, process.stdout
        self.kill, self.wait = process.kill, process.wait
        if sys.platform == "win32":
            from opcua_onnx.system import windows_jobs

            windows_jobs.end_with_this_process(process.pid)

    def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """For one thread at a time. Raises what the function raises, or EndedError."""
        request = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        try:
            self._requests.write(request)
            self._requests.flush()
            result, failure = pickle.load(self._answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait(1)  # for its own exit status
            self.kill()
            raise EndedError(self.wait()) from None
        except BaseException:  # the rest of this answer must not be taken for the next one
            self.kill()
            raise
        if failure:
            raise _rebuilt(*failure)
        return result  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Kill it if the block takes longer."""

        def expire() -> None:
            self.is_late = True
            self.kill()

        timer = threading.Timer(seconds, expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def close(self) -> None:
        self.kill()
        self.wait()
        self._answers.close()
        with contextlib.suppress(OSError):  # a request that it never read
            self._requests.close()


def _rebuilt(kind: type[Exception], arguments: tuple[Any, ...], fields: dict[str, Any]) -> Exception:
    """Pickle would call the exception's constructor with its message, and ours take other arguments."""
    error = kind.__new__(kind)
    error.args = arguments
    vars(error).update(fields)
    return error


def _confine(parent: int, max_memory: int) -> None:
    if sys.platform == "win32":
        from opcua_onnx.system import windows_jobs

        if max_memory:
            windows_jobs.limit_memory(max_memory)
        return
    import resource

    if sys.platform == "linux":
        # By the kernel, since a thread of ours would wait for ever on a library that hangs with the interpreter lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        with contextlib.suppress(OSError):  # if memory runs out, Linux is to end this process and not the server
            Path("/proc/self/oom_score_adj").write_text("1000")
    if os.getppid() != parent:
        sys.exit()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash every minute would fill the disk
    if max_memory:  # not RLIMIT_AS: a GPU's driver reserves far more addresses than it uses
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        limit = max_memory if hard == resource.RLIM_INFINITY else min(max_memory, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _answer() -> None:
    requests, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # some libraries print
    while requests.peek(1):
        function, arguments = pickle.load(requests)
        try:
            answer = pickle.dumps((function(*arguments), None), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            answer = pickle.dumps((None, (type(error), error.args, vars(error))))
        answers.write(answer)
        answers.flush()
        del arguments, answer


if __name__ == "__main__":
    _confine(*map(int, sys.argv[1:]))
    _answer()
