"""A candidate, for Swaps to stage and promote. While it is a shadow, the one rule holds for its output too."""

import itertools
import json

from opcua_onnx.core.quality import BAD, GOOD, ErrorCode
from opcua_onnx.engine.deploying.candidate import Candidate
from tests.simulation import fakes
from tests.support.deploying import zipped


class Deployment:
    def __init__(self, model):
        self._model, self._world, self._weights = model, model.world, itertools.count(100)
        model.settings["deploy"] = True

    def start(self):
        runner = self._model.runner
        self.candidate = Candidate(runner, self._world.swapper, self._world.plant.deadlines)
        runner.until_stopped.callback(self.candidate.close)
        self._shadow, self._judged = runner.shadow, None

    @property
    def staged(self):
        return self._version if self._shadow.version.value else None

    def stage(self, then):
        self._version = self._model.on_disk._replace(weight=next(self._weights))
        self._world.note("  the candidate is %s", self._version)
        files = {"new.onnx": fakes.model_file(self._version.weight)}
        if "files" in self._model.settings:
            files[self._model.settings["files"]["fit"]] = json.dumps({"mean": self._version.weight}).encode()

        def done(error):
            if error and self._world.is_up:
                self._world.fail(f"a Stage of {self._model.name} was refused: {error}")
            then()

        async def upload():
            receiver = self.candidate.receiver
            receiver.begin()
            await receiver.write(0, zipped(files))
            await receiver.complete()
            self.candidate.stage(done)

        self._task = self._world.loop.create_task(upload())

    def check(self):
        model, outputs = self._model, self._shadow.publisher.outputs
        if not outputs or (output := outputs[0]).status_code != GOOD:
            return
        live, why = model.oracle.output.status_code, ""
        if live == ErrorCode.OVERDUE.status_code or (live >= BAD and live != ErrorCode.OUTPUT_RANGE.status_code):
            why = "the live model has no result"
        elif output.source_time not in model.oracle.by_stamp:
            why = "its collect is from before a Reset"
        elif self._judged != output.source_time and self._is_plain():
            self._judged, served, model.version = output.source_time, model.version, self._version
            right, model.version = model.oracle.network_results(output.source_time), served
            why = "" if output.value in right else f"the true samples give {right}"
            self._world.count("Good candidate results")
        if why:
            self._world.fail(f"the candidate of {model.name} is Good with {output.value}, though {why}")

    def _is_plain(self):
        """Whether the output is the network's result, and that depends on the samples alone."""
        settings = self._model.settings
        has_state = any(block["type"] == "state" for block in settings["inputs"])
        return not has_state and settings["outputs"][0].keys() == {"name", "tensor"}
