"""A model's inferences: those of its runs and those of Predict, each kind on a worker of its own."""

from collections.abc import Callable, Sequence
from typing import Any

from opcua_onnx.core.collect.feeding import Feeds, names_of, tensors_of
from opcua_onnx.core.formulas.scope import Values
from opcua_onnx.core.outputs import evaluate
from opcua_onnx.core.predict import Predictor
from opcua_onnx.core.quality import OK, ErrorCode, RefusedError, Status, worse
from opcua_onnx.core.tensors.operand import Tensors
from opcua_onnx.engine.worker import Done, InferenceWorker
from opcua_onnx.loading.models import Loaded
from opcua_onnx.system.grouping import outside_group

MAX_QUEUED_PREDICTS = 64

_DISCARDED = Status(ErrorCode.INTERRUPTED, "the run was given up")


class BusyError(Exception):
    """A bounded queue is full."""


class Inference:
    """Runs whichever version of one model is loaded."""

    def __init__(self, name: str, timeout: float, on_defect: Callable[[Exception], Status]) -> None:
        self.loaded: Loaded | None = None
        self.predictor: Predictor | None = None  # None for a model that has no Predict
        self._run_worker, self._predict_worker = InferenceWorker(name, timeout), InferenceWorker(name, timeout)
        self.workers = self._run_worker, self._predict_worker
        # Such runs join no group. A follower would collect before its source has published, and the delayed runs that
        # missed ticks release together would replace each other.
        self.is_chained = self.is_delayed = False
        self._on_defect = on_defect
        self._closed: Status | None = None

    def adopt(self, loaded: Loaded) -> None:
        self.loaded, self._fetched = loaded, loaded.plan.fetched
        self.predictor = Predictor(loaded.plan) if loaded.plan.has_predict else None
        for worker in self.workers:
            worker.expect(loaded.seconds)

    def start(self, feeds: Feeds, done: Done) -> None:
        """The inference of a run."""
        assert self.loaded
        if self.is_chained or self.is_delayed:
            with outside_group():
                self._run_worker.submit(self.loaded.backend, feeds, self._fetched, done)
        else:
            self._run_worker.submit(self.loaded.backend, feeds, self._fetched, done)

    def abandon(self) -> None:
        """The run has ended otherwise."""
        self._run_worker.abandon(_DISCARDED)

    def renew(self) -> None:
        """Let no inference that is under way now hold up a later one, even if it cannot be stopped."""
        for worker in self.workers:
            worker.renew()

    @property
    def obstacle(self) -> Status | None:
        """Why neither a Reset nor another version would give a working model."""
        return self._run_worker.obstacle or self._predict_worker.obstacle

    def predict(
        self, arguments: Sequence[Any], answer: Callable[[list[Any], Status], None], doubt: Status, parameters: Values
    ) -> None:
        """Raises BusyError."""
        if self._closed:
            answer([], self._closed)
            return
        assert self.loaded and self.predictor
        if len(self._predict_worker.jobs) >= MAX_QUEUED_PREDICTS:
            raise BusyError
        try:
            feeds, status = self.predictor.feed(arguments, parameters)
        except RefusedError as refusal:
            answer([], refusal.status)
            return
        outputs = self.predictor.outputs  # of this version, even if another is swapped in meanwhile

        def done(outcome: Tensors | Status, _: int) -> None:
            if isinstance(outcome, Status):
                answer([], outcome)
                return
            try:
                values, out_of_range = evaluate(outputs, outcome, tensors_of(feeds), False, names_of(feeds))
            except Exception as error:
                values, out_of_range = [], self._on_defect(error)
            answer(values, worse(status, doubt) if out_of_range is OK else out_of_range)

        self._predict_worker.submit(self.loaded.backend, feeds, self._fetched, done)

    def close(self, status: Status) -> None:
        """End every inference, and answer any further Predict with this status."""
        self._closed = status
        for worker in self.workers:
            worker.abandon(status)
            worker.close()
