"""One served model: the core's state machine, given a back end, timers and a log folder."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Callable
from pathlib import Path

from opcua_onnx.config import schema
from opcua_onnx.config.versioned import version_settings, with_version_of
from opcua_onnx.core.alarms.watching import ACKNOWLEDGE
from opcua_onnx.core.candidates.shadow import Shadow
from opcua_onnx.core.control import Control
from opcua_onnx.core.listeners import Listeners
from opcua_onnx.core.model import Model
from opcua_onnx.core.quality import ErrorCode, Status
from opcua_onnx.core.run import Event, Failure, ModelChanged
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.engine.corrections.lab import Lab
from opcua_onnx.engine.corrections.sample_tags import SampleTags
from opcua_onnx.engine.history.model_history import ModelHistory
from opcua_onnx.engine.inference import BusyError, Inference
from opcua_onnx.engine.retained.alarms import ServedAlarms
from opcua_onnx.engine.retained.parameters import Parameters
from opcua_onnx.engine.schedule import scheduled
from opcua_onnx.engine.tags import Info, status_tags
from opcua_onnx.loading.models import Loaded
from opcua_onnx.loading.planning import make_policy
from opcua_onnx.loading.stand_in import StandIn
from opcua_onnx.storage.log_files import MAX_OPEN_LOGS, LogFolder
from opcua_onnx.system import crashes
from opcua_onnx.system.timers import Deadlines

log = logging.getLogger(__name__)


class Runner:
    """The parts of one model, and their life: it is started, stopped, and closed.

    No part refers back to it. So once `close` has undone what was attached, it is freed without the garbage
    collector, which never looks at what a start has built.
    """

    def __init__(self, name: str, settings: schema.Model, data_dir: Path, clock: Clock, heartbeat: Tag) -> None:
        self.name, self.settings, self.clock = name, settings, clock
        on_defect = functools.partial(_log_defect, name)
        self.inference = Inference(name, settings.timeout, on_defect)
        self.logs = LogFolder(data_dir / "logs" / name, settings.logger.max_bytes)
        self.model = Model(make_policy(settings), clock, self.inference, self.logs.open, on_defect)
        self.inference.is_delayed = self.model.policy.compute_delay > 0
        self.publisher, self.warnings = self.model.publisher, self.model.warnings
        self.control = Control(self.model)
        self.history = ModelHistory(name)
        if self.model.health:
            self.history.record("Health.Novelty", self.model.health.novelty)
        self.parameters = Parameters(name, settings.parameters, self.model)
        for parameter, tag in self.parameters.tags.items():
            self.history.record(f"Parameters.{parameter}", tag)
        self.shadow = Shadow(self.model.policy, clock, on_defect) if settings.deploy else None  # the Candidate's tags
        self.info = Info(clock.wall())
        self.tags = status_tags(self.model, self.info, heartbeat)
        self.served_alarms = ServedAlarms(name, self.model, self.history) if self.model.policy.alarms else None
        self.alarms = self.served_alarms.watch.alarms if self.served_alarms else []
        if self.served_alarms:
            self.tags |= self.served_alarms.watch.tags
            self.control.sources.commands[ACKNOWLEDGE] = self.served_alarms.watch.command
        self.lab = Lab(name, self.model, self.history) if self.model.corrections else None
        self.sample_tags = (
            {each: SampleTags(self.lab, each, clock) for each in self.lab.corrections} if self.lab else {}
        )
        for sample_tags in self.sample_tags.values():
            self.tags |= sample_tags.tags
            self.control.sources.commands |= sample_tags.commands
        self.on_load: Listeners[()] = Listeners(on_defect)
        self.until_stopped, self.until_closed = contextlib.ExitStack(), contextlib.ExitStack()
        self.until_closed.callback(self.publisher.on_event.subscribe(functools.partial(_log_failure, name)))
        self.until_closed.callback(self.warnings.tag.watch(functools.partial(_log_warning, name, self.warnings.tag)))
        self.until_closed.callback(self.model.handshake.reset_request.watch(self.inference.renew))

    @property
    def loaded(self) -> Loaded | None:
        """The version being served. A remote model has none until its server has once answered."""
        return self.inference.loaded

    def adopt(self, loaded: Loaded) -> None:
        """Serve this version from now on, with its settings. No run may be executing."""
        self.settings = with_version_of(self.settings, loaded.settings)
        self.inference.adopt(loaded)
        self.model.adopt(loaded.plan, loaded.version.digest)
        if self.lab and not isinstance(loaded.backend, StandIn):
            self.lab.biases.adopt(loaded.version, self.inference.predictor.outputs if self.inference.predictor else ())
        self.info.show(loaded, self.clock.wall())
        self.warnings.set("crash", "" if self.settings.isolate else crashes.warning(self.name, loaded.version.model))
        self.on_load.notify()

    async def switch(self, loaded: Loaded, resume: Callable[[], None] | None = None) -> None:
        """Adopt a version between two runs, and say so. `resume` ends an outage; the same version is then no news."""
        switched = asyncio.get_running_loop().create_future()

        def act() -> None:
            if switched.cancelled():
                return
            if resume and loaded.version.settings != version_settings(self.settings):  # a Reload came first
                switched.set_result(None)
                return
            old_digest, old = self.info.digest.value, self.info.version.value
            try:
                self.adopt(loaded)
                if resume:
                    resume()
            except Exception as error:
                switched.set_exception(error)
                return
            self._log_version("now serves")
            if old and (not resume or old != loaded.version.digest):
                change = ModelChanged(old_digest, self.info.digest.value, old, loaded.version.digest)
                self.publisher.on_event.notify(change)
            switched.set_result(None)

        self.model.between_runs(act)
        await switched

    def _log_version(self, verb: str) -> None:
        file, version = self.info.file.value, self.info.version.value
        log.info("%s: %s %s, version %.12s", self.name, verb, file, version, extra={"kind": version})

    def set_sample_count(self, count: int) -> None:
        """Raises BusyError."""
        if count and not self.model.logger.pending and len(self.logs.writers) >= MAX_OPEN_LOGS:
            raise BusyError
        self.model.set_sample_count(count)

    def start(self, deadlines: Deadlines) -> None:
        if self.publisher.status.code is ErrorCode.NOT_LOADED:
            log.error("%s: NotLoaded: %s", self.name, self.publisher.status.reason)
        elif self.settings.file:
            self._log_version("serves")
        self.logs.recover()
        self.parameters.start()
        if self.served_alarms:
            self.until_stopped.enter_context(self.served_alarms.running(deadlines))
        self.until_stopped.enter_context(scheduled(self.name, self.model, self.control, deadlines))

    def stop(self, status: Status) -> None:
        """End all work, and show this status. Nodes and links are still attached, to pass it on."""
        if not self.model.is_shut_down:
            self.until_stopped.close()
            self.model.shut_down(status)
            self.inference.close(status)

    def close(self) -> None:
        """After `stop`: undo all that was attached, the last first, and let go of the model file and the buffers."""
        self.until_closed.close()
        self.inference.loaded = self.inference.predictor = None
        self.model.release()


def _log_failure(name: str, event: Event) -> None:
    if isinstance(event, Failure):
        code, reason = event.status
        log.warning("%s: %s: %s", name, code.label, reason, extra={"kind": code})


def _log_warning(name: str, warning: Tag) -> None:
    if warning.value:
        log.warning("%s: %s", name, warning.value, extra={"kind": warning.value})


def _log_defect(name: str, error: Exception) -> Status:
    """Memory has run out, or this program is at fault. The run fails, and the model goes on."""
    log.error("%s: an internal error", name, exc_info=error)
    return Status(ErrorCode.RUN_FAILED, f"the server met a {type(error).__name__}: see its log")
