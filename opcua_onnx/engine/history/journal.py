"""One model's journal of faults, alarms and swaps. Whatever flaps is counted in a line that is already there."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable

from opcua_onnx.core.history import Entry
from opcua_onnx.core.quality import OK, ErrorCode, Status
from opcua_onnx.core.tag import Clock
from opcua_onnx.core.text import printable

BURST = 30  # lines of one kind; after them, one more each REFILL_SECONDS
REFILL_SECONDS = 60
MAX_TEXT = 500
BRIEF_WAIT = 5  # seconds. Datapoints get their first values one by one, which must not use up the lines

_NUMBER = re.compile(r"(?<![\w\[.-])\d+(\.\d+)?(?!\w)")


def same_cause(first: str, second: str, names: Callable[[], Iterable[str]]) -> bool:
    """A cause stays the same while it counts, as in "3 of 60 rows", but "Zone 1" and "Zone 2" are two causes."""
    if first == second:
        return True
    if _NUMBER.sub("", first) != _NUMBER.sub("", second):
        return False
    return all((name in first) == (name in second) for name in names())


class Journal:
    """Gives `store` each entry when it is new, and again whenever it changes."""

    def __init__(self, clock: Clock, store: Callable[[Entry], None], names: Callable[[], Iterable[str]]) -> None:
        """`names` gives the model's datapoints and outputs."""
        self._clock, self._store, self._names = clock, store, names
        self._recent: defaultdict[str, deque[Entry]] = defaultdict(lambda: deque(maxlen=BURST))
        self._refilled: dict[str, float] = {}  # by kind: when all its lines will be available again
        self._status = OK
        self._fault: Entry | None = None
        self._cause_since = 0.0

    def note(self, kind: str, text: str) -> None:
        now = self._clock.wall()
        self._add(Entry(kind, now, now, 0, printable(text, MAX_TEXT)))

    def show(self, status: Status) -> None:
        """The model has this status from now on. Another code or another cause is another fault."""
        before, self._status = self._status, status
        if status.code is before.code and same_cause(status.reason, before.reason, self._names):
            return
        now, moment = self._clock.wall(), self._clock.monotonic()
        brief, self._cause_since = moment - self._cause_since < BRIEF_WAIT, moment
        if self._fault and brief and self._fault.code == status.code is ErrorCode.NO_DATA and not self._fault.repeats:
            self._fault = self._change(self._fault, self._fault._replace(text=printable(status.reason, MAX_TEXT)))
            return
        if self._fault:
            self._change(self._fault, self._fault._replace(end=max(now, self._fault.start)))
            self._fault = None
        if status.code:
            self._fault = self._add(Entry("fault", now, None, int(status.code), printable(status.reason, MAX_TEXT)))

    def _add(self, entry: Entry) -> Entry:
        recent, moment = self._recent[entry.kind], self._clock.monotonic()
        refilled = max(self._refilled.get(entry.kind, moment), moment)
        if refilled - moment > (BURST - 1) * REFILL_SECONDS:
            like = next((old for old in reversed(recent) if old[3:5] == entry[3:5]), None)
            if like is None:
                like = recent[-1]
                entry = entry._replace(text=like.text.removesuffix(", and others") + ", and others")
            end = entry.end and max(entry.end, like.start)
            return self._change(like, like._replace(end=end, text=entry.text, repeats=like.repeats + 1))
        self._refilled[entry.kind] = refilled + REFILL_SECONDS
        while any(old.start // 1000 == entry.start // 1000 for old in recent):  # its start is its key in the store
            entry = entry._replace(start=entry.start + 1000, end=entry.end and entry.end + 1000)
        recent.append(entry)
        self._store(entry)
        return entry

    def _change(self, old: Entry, new: Entry) -> Entry:
        recent = self._recent[old.kind]
        recent[recent.index(old)] = new
        self._store(new)
        return new
