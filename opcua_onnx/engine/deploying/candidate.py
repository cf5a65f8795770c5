"""Stage, Promote and Discard. Until Promote, nothing here takes a lock or a thread that the live model needs."""

import asyncio
import contextlib
import functools
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

from opcua_onnx.backends.isolated import IsolatedBackend
from opcua_onnx.config.faults import Report, UnusableError
from opcua_onnx.core.candidates.shadow import NOT_STAGED
from opcua_onnx.core.collect.feeding import Feeds
from opcua_onnx.core.quality import ErrorCode, Status
from opcua_onnx.core.run import Run
from opcua_onnx.core.text import printable
from opcua_onnx.engine.deploying.receiving import Receiver, delete_folder
from opcua_onnx.engine.inference import BusyError
from opcua_onnx.engine.runner import Runner
from opcua_onnx.engine.swapping import StateError, Swapper, Upload, explained, fitting, require_speed
from opcua_onnx.engine.worker import Done, InferenceWorker
from opcua_onnx.loading.models import Loaded
from opcua_onnx.loading.probe import probe
from opcua_onnx.loading.stored import Stored
from opcua_onnx.loading.versions.shared import SharedFiles
from opcua_onnx.loading.versions.store import uploads_of
from opcua_onnx.loading.versions.upload import open_upload
from opcua_onnx.loading.versions.version import Reader
from opcua_onnx.system.off_loop import off_loop
from opcua_onnx.system.timers import Deadlines, DeadlineTimer

NICENESS = 10  # of its process

Answer = Callable[[UnusableError | None], None]

log = logging.getLogger(__name__)


class _Process:
    """Runs a candidate's inferences, in its child process."""

    def __init__(self, name: str, loaded: Loaded) -> None:
        self._backend, self._fetched = loaded.backend, loaded.plan.fetched
        self._worker = InferenceWorker(f"{name}.Candidate", loaded.settings.timeout)
        self._pid: int | None = None

    def start(self, feeds: Feeds, done: Done) -> None:
        if sys.platform != "win32" and (pid := getattr(self._backend, "pid", None)) and pid != self._pid:
            self._pid = pid
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, pid, NICENESS)
        self._worker.submit(self._backend, feeds, self._fetched, done)

    def abandon(self) -> None:
        """For good."""
        self._worker.abandon(NOT_STAGED)
        self._worker.close()
        if isinstance(self._backend, IsolatedBackend):
            self._backend.close()


class Candidate:
    """The upload of one model and the version that has been staged from it, until `close`."""

    def __init__(self, runner: Runner, swapper: Swapper, deadlines: Deadlines) -> None:
        assert runner.shadow
        self._runner, self._swapper, self._shadow = runner, swapper, runner.shadow
        self.receiver = Receiver(runner.name, uploads_of(swapper.config.data_dir, runner.name), runner.clock)
        self._staged: Upload | None = None
        self._staging: asyncio.Task[None] | None = None
        self._is_promoting = self._is_discarded = False
        expiry = DeadlineTimer(lambda: self._shadow.deadline, self._shadow.expire, deadlines)
        self._undo = contextlib.ExitStack()
        for undo in (
            expiry.cancel,
            self._shadow.on_deadline.subscribe(expiry.arm),
            runner.publisher.on_publish.subscribe(self._follow),
            runner.on_load.subscribe(
                lambda: self._end(_because("the live version has changed")) if self._staged else 0
            ),
        ):
            self._undo.callback(undo)

    def close(self) -> None:
        self._undo.close()
        self.receiver.drop("the model has stopped")
        self._end(_because("the model has stopped"))
        if self._staging:
            self._staging.cancel()

    def stage(self, done: Answer) -> None:
        """It takes the place of an earlier candidate, and goes on even if its caller does not. Raises BusyError."""
        if self._staging or self._is_promoting:
            raise BusyError
        if not (upload := self.receiver.take()):
            done(StateError("nothing has been uploaded", "Open File with mode 6, Write, and Close it."))
            return
        self._end(Status(ErrorCode.NO_DATA, "an upload is being staged"))
        self._is_discarded = False
        self._staging = asyncio.create_task(self._stage(upload))
        self._staging.add_done_callback(lambda task: done(self._conclude(task, upload.parent)))

    def promote(self, done: Answer) -> None:
        """Raises BusyError."""
        if self._staging or self._is_promoting:
            raise BusyError
        if not (staged := self._staged):
            done(StateError("no candidate is staged", "Upload one, and call Stage."))
            return

        def ended(failure: UnusableError | None) -> None:
            self._is_promoting = False
            if self._staged is not staged:
                delete_folder(staged.folder)
            done(failure)

        self._is_promoting = True
        try:
            self._swapper.swap(self._runner, False, ended, staged)
        except BusyError:
            self._is_promoting = False
            raise

    def discard(self) -> None:
        """Also an upload that has not been staged, and a Stage that is under way. Raises BusyError."""
        if self._is_promoting:
            raise BusyError
        self._is_discarded = True
        self.receiver.drop("Discard was called")
        self._end(NOT_STAGED)

    def _require_harmless(self) -> None:
        if harm := self._shadow.harm:
            cause = f"the candidate has failed where the live model did not: {harm}"
            raise StateError(cause, "Have it checked. If it was not at fault, upload and stage it again.")

    def _follow(self, run: Run | None) -> None:
        if self._staged:
            self._shadow.follow(run, self._runner.publisher.status, self._runner.model.inputs.parameters)
            if run:  # once the live run's caller has had its answer
                asyncio.get_running_loop().call_soon(self._shadow.proceed)

    def _end(self, why: Status) -> None:
        self._shadow.end(why)
        self._runner.model.inputs.keeps_own = False
        if (staged := self._staged) and not self._is_promoting:  # which may be copying its files
            delete_folder(staged.folder)
        self._staged = None

    async def _stage(self, upload: Path) -> None:
        runner, config, reader = self._runner, self._swapper.config, Reader()
        settings, shared = await self._swapper.next_settings(runner), SharedFiles(config.data_dir / "versions")
        served = {key: shared.side(each) for key, each in runner.loaded.version.files.items()} if runner.loaded else {}
        files = await off_loop(lambda: open_upload(upload, settings, served, reader))
        isolated, report = settings.model_copy(update={"isolate": True}), Report(config.path)
        stored = Stored(isolated, files, Path(files.model.name), config.server.max_tensor_bytes)
        if files.side:  # even an isolated model's are read in this process, so another tries them first
            await probe(stored._replace(settings=settings.model_copy(update={"isolate": False})), report)
        loaded = None if report.faults else await off_loop(lambda: stored.load(report, reader))
        if loaded and loaded.seconds > settings.timeout:
            await off_loop(functools.partial(require_speed, loaded))
        loaded = fitting(runner, loaded, report)
        if self._is_discarded:
            raise StateError("Discard was called meanwhile", "Upload it again.")
        version = loaded.version.model_copy(update={"origin": "upload"})
        self._staged = Upload(upload.parent, files, settings, version, self._require_harmless)
        live = runner.loaded.plan if runner.loaded else loaded.plan
        self._shadow.begin(loaded.plan, version.digest, live, _Process(runner.name, loaded))
        runner.model.inputs.keeps_own = self._shadow.is_rescaled
        log.info("%s: version %.12s is staged", runner.name, version.digest, extra={"kind": version.digest})

    def _conclude(self, task: asyncio.Task[None], folder: Path) -> UnusableError | None:
        self._staging, name = None, self._runner.name
        if task.cancelled():
            delete_folder(folder)
            return StateError("the model has stopped", "Upload it again.")
        if not isinstance(error := task.exception(), Exception):
            return None
        delete_folder(folder)
        failure = explained(error, name, folder)
        log.error("%s: Stage failed: %s", name, failure, extra={"kind": failure.cause})
        self._end(NOT_STAGED if self._is_discarded else Status(ErrorCode.NOT_LOADED, printable(str(failure), 1000)))
        return failure


def _because(what: str) -> Status:
    return Status(ErrorCode.NO_DATA, f"no candidate is staged, since {what}")
