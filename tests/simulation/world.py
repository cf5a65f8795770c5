"""One seed: draw a plant, start the server's engine and links, inflict faults, and wait for Good to return."""

import asyncio
import collections
import contextlib
import json
import logging
import random
import shutil
import tempfile
import traceback
from pathlib import Path

from opcua_onnx.config.loader import load_config
from opcua_onnx.engine.plant import Plant
from opcua_onnx.engine.swapping import Swapper
from opcua_onnx.loading.models import load_models
from opcua_onnx.ua.links.links import Links
from tests.simulation import fakes
from tests.simulation.features import FEATURES
from tests.simulation.loop import VirtualLoop
from tests.simulation.model import Model

RECOVERY_SECONDS = 60


class World:
    def __init__(self, seed, folder):
        self.seed, self.folder, self.random = seed, folder, random.Random(seed)
        self.loop = VirtualLoop(self._check, self.defect)
        self.loop.next_inference = lambda name: self.models[name].next_inference()
        self.failure, self.trace, self.counts = "", [], collections.Counter()
        self.document = {"models": {}}
        self.models = {}
        self.keeps_versions = self.is_up = self.is_calm = False
        self.swapper, self._lasting = None, {}
        for name in "ABC"[: self.random.choice((1, 1, 1, 2, 2, 3))]:
            self.models[name] = model = Model(name, self, FEATURES)
            self.document["models"][name] = model.settings
        self._checks = [
            check for model in self.models.values() for check in (model.oracle.check, *model.hooks("check"))
        ]
        drawn = [feature for model in self.models.values() for feature in model.features]
        faults = [(getattr(each, name), each.share**-0.7) for each in drawn for name in each.faults()]
        # A few kinds at a time go deeper than all at once. Those of a rare feature are the likelier where it is drawn.
        self._faults = self.random.choices(*zip(*faults, strict=True), k=self.random.randint(1, 5))

    @property
    def kinds(self):
        """What has been drawn, of settings and of faults."""
        settings = {kind for model in self.models.values() for kind in model.kinds}
        return settings | {fault.__name__ for fault in self._faults}

    def note(self, text, *arguments):
        if not self.failure:
            self.trace.append((self.loop.now, text, arguments))

    def count(self, what):
        self.counts[what] += 1

    def fail(self, why):
        """It does not raise, since the engine would catch that."""
        self.note("FAILED: %s", why)
        self.failure = self.failure or why

    def defect(self, message, error):
        self.fail(f"{message}: {''.join(traceback.format_exception(error)) if error else ''}")

    def begin(self, *fault):
        """Let a fault last for a while."""
        seconds = self.random.choice((0.3, 1, 2, 5)) * self.random.uniform(0.5, 1)
        self._lasting[fault] = self.loop.now + seconds
        self.note("  %s for %.2f s", fault, seconds)

    def lasts(self, *fault):
        return self._lasting.get(fault, 0) > self.loop.now

    def has_begun(self, *fault):
        return fault in self._lasting

    def save(self, *models):
        """Write the configuration, and the files of these models."""
        for model in models:
            model.points["a"]["scale"] = model.on_disk.scale
            (self.folder / model.settings["file"]).write_bytes(fakes.model_file(model.on_disk.weight))
            for save in model.hooks("save"):
                save()
        (self.folder / "config.yaml").write_text(json.dumps(self.document))

    def start(self):
        """As `app.serving` does, without the OPC UA server."""
        config = load_config(self.folder / "config.yaml")
        self.swapper = Swapper(config) if self.keeps_versions else None
        loaded = self.swapper.load_models() if self.swapper else load_models(config)
        config.report.raise_faults()
        self.plant = Plant(config, loaded, self.loop.clock)
        if self.swapper:
            self.plant.attach(self.swapper.attach)
        self.links = Links(self.plant, None)
        for model in self.models.values():
            model.runner = self.plant.runners[model.name]
            model.oracle.start()
            for start in model.hooks("start"):
                start()
        for link in self.links:
            link.start()
        self.plant.start()
        self.is_up = True

    def stop(self):
        self.is_up = False
        self.plant.interrupt()
        for model in self.models.values():
            model.oracle.check()
        tasks = [self.loop.create_task(part.stop()) for part in (self.swapper, *self.links) if part]
        if not self.loop.advance(5, until=lambda: all(task.done() for task in tasks)):
            self.fail("the server does not stop")
        if self.swapper:
            self.swapper.close()

    def play(self):
        self.save(*self.models.values())
        asyncio._set_running_loop(self.loop)
        try:
            self.start()
            self._inflict_faults()
            self._await_recovery()
            self.stop()
        except Exception as error:
            self.defect("a step raised", error)
            if self.swapper:
                self.swapper.close()
        finally:
            asyncio._set_running_loop(None)
            shutil.rmtree(self.folder / "data", ignore_errors=True)
        return self

    def report(self, lines=60):
        steps = [f"{time:8.3f}  {text % arguments}" for time, text, arguments in self.trace[-lines:]]
        return "\n".join([f"seed {self.seed}: {self.failure}", json.dumps(self.document), *steps])

    def _inflict_faults(self):
        draw = self.random
        self.loop.advance(draw.uniform(0, 2.5))
        for _ in range(draw.randint(2, 6)):
            if self.failure:
                return
            fault = draw.choice(self._faults)
            self.note("fault: %s of %s", fault.__name__, fault.__self__.model.name)
            self.count(f"fault {fault.__name__}")
            fault()
            self.loop.advance(draw.choice((0.05, 0.5, 1, 2.5)) * draw.random())

    def _await_recovery(self):
        self.loop.advance(min(2, max(self._lasting.values(), default=0) - self.loop.now))
        self._lasting = dict.fromkeys(self._lasting, 0)
        self.is_calm = True
        self.note("the faults stop")
        waiting, calm_at = list(self.models.values()), self.loop.now

        def is_over():
            for model in waiting:
                is_good = model.oracle.good_at > calm_at and model.runner.tags["Quality"].value == 192
                if is_good and all(hook() for hook in model.hooks("has_recovered")):
                    waiting.remove(model)
            return self.failure or not waiting

        if not self.loop.advance(RECOVERY_SECONDS, until=is_over):
            self.fail(f"{waiting[0].name} is not Good again: {waiting[0].runner.tags['Error'].value}")

    def _check(self):
        if self.is_up:
            self.plant.deadlines.catch_up()  # as the OPC UA server does before each request
            for check in self._checks:
                check()


class _Defects(logging.Handler):
    """An exception that the server has caught and logged fails the seed."""

    def emit(self, record):
        if record.exc_info:
            asyncio.get_running_loop().call_exception_handler(
                {"message": record.getMessage(), "exception": record.exc_info[1]}
            )


@contextlib.contextmanager
def simulator():
    """Gives a function that draws the World of a seed, ready to `play`."""
    log = logging.getLogger("opcua_onnx")
    before = log.level, log.propagate, log.handlers
    memory = "/dev/shm" if Path("/dev/shm").is_dir() else None
    with fakes.installed(), tempfile.TemporaryDirectory(dir=memory) as folder:
        log.setLevel(logging.ERROR)
        log.propagate, log.handlers = False, [_Defects()]
        try:
            yield lambda seed: World(seed, Path(folder))
        finally:
            log.setLevel(before[0])
            log.propagate, log.handlers = before[1:]
