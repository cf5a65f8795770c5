"""A model's recurrent state, and what it remembers of skipped collects and Uncertain inputs."""

from collections import deque
from typing import NamedTuple

from opcua_onnx.core.plan import InputPlan, Policy
from opcua_onnx.core.quality import OK, ErrorCode, RefusedError, Status
from opcua_onnx.core.tensors.casts import CastError, require_finite
from opcua_onnx.core.tensors.operand import Tensors

MAX_SAVED_GAPS = 16  # older ones are joined, which keeps them in memory a little longer


class SavedState(NamedTuple):
    """A state, with its collects counted back from its newest."""

    tensors: Tensors
    gaps: list[tuple[int, int]]  # how many collects ago each ended, and its length; the oldest first
    uncertain_for: int
    pending: int  # collects since its newest


class State:
    """The tensors that pass from run to run. They count as a window of their last `memory` collects."""

    def __init__(self, plans: tuple[InputPlan, ...], policy: Policy) -> None:
        self.plans = [plan for plan in plans if plan.state_from]
        self._memory = max((plan.memory for plan in self.plans), default=0)
        self._tolerated = round(policy.tolerate_missed * self._memory, 6)
        self.reset()

    def reset(self) -> None:
        self.tensors: Tensors = {plan.name: plan.fed.filled(0) for plan in self.plans}
        self._has_begun = False
        self._collects = 0
        self._gaps: deque[tuple[int, int]] = deque()  # where each ended and how long it was; at most `memory` of them
        self._skipped = 0  # in all of those
        self._uncertain_until = 0  # the first collect that no longer remembers an Uncertain input

    def advance(self, results: Tensors, collects: int, skipped: int, fed: Status, at_miss: bool = False) -> Status:
        """Take all of the new state, or raise and keep all of the old. Gives the status of a run that was `fed` so."""
        tensors = {}
        for plan in self.plans:
            assert plan.state_from
            tensor = results[plan.state_from]
            if tensor.size != plan.fed.size:
                raise RefusedError(ErrorCode.RUN_FAILED, f"the state {plan.state_from} has changed its size")
            try:
                require_finite(tensor)
            except CastError as error:
                raise RefusedError(ErrorCode.OUTPUT_RANGE, f"the state {plan.state_from} {error}") from None
            tensors[plan.name] = tensor.reshape(plan.fed.shape)
        # The gap is taken to end as late as it can: with this run's own collect, if a delayed run fell due `at_miss`.
        own = 0 if at_miss else 1
        self._collects += collects - own
        if not self._has_begun:  # what came before does not matter, but its own collect may
            self._has_begun, skipped = True, min(skipped, 1 - own)
        self._note_gap(skipped)
        self._collects += own
        self.tensors = tensors
        self._forget()
        if fed is not OK:
            self._uncertain_until = self._collects + self._memory
            return fed
        if self._collects < self._uncertain_until:
            reason = f"the state {self.plans[0].name} had an Uncertain input in its last {self._memory} collects"
            return Status(ErrorCode.UNCERTAIN_INPUT, reason)
        if not self._gaps:
            return OK
        end, length = self._gaps[0]
        forgotten = max(0, self._collects - self._memory - (end - length))
        if self._skipped - forgotten <= self._tolerated:
            return OK
        reason = f"the state {self.plans[0].name} has skipped some of its last {self._memory} collects"
        return Status(ErrorCode.UNCERTAIN_INPUT, reason)

    def skip(self, collects: int) -> None:
        """A run over this many collects has left the state as it was."""
        self._collects += collects
        self._note_gap(collects)
        self._forget()

    def save(self, pending: int) -> SavedState | None:
        if not self._has_begun:
            return None
        gaps = [(self._collects - end, length) for end, length in self._gaps]
        if older := gaps[:-MAX_SAVED_GAPS]:
            gaps[:-MAX_SAVED_GAPS] = [(older[-1][0], sum(length for _, length in older))]
        return SavedState(self.tensors, gaps, max(0, self._uncertain_until - self._collects), pending)

    def restore(self, saved: SavedState, doubt: Status) -> None:
        self.reset()
        self.tensors, self._has_begun = saved.tensors, True
        self._gaps += [(-ago, length) for ago, length in saved.gaps]
        self._skipped = sum(length for _, length in saved.gaps)
        self._uncertain_until = saved.uncertain_for if doubt is OK else self._memory + saved.pending + 1
        self.skip(saved.pending)

    def _note_gap(self, length: int) -> None:
        if length and self._has_begun:  # zeros are as good a beginning now as they were before
            self._gaps.append((self._collects, length))
            self._skipped += length

    def _forget(self) -> None:
        while self._gaps and self._gaps[0][0] <= self._collects - self._memory:
            self._skipped -= self._gaps.popleft()[1]
