"""Where a model's variables get their values. Each has one source: a link, another model, or else the clients."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from opcua_onnx.core.listeners import Undo
from opcua_onnx.core.quality import OK, Status, worse

# Brings a source's variables up to date, then calls back with what, if anything, is wrong with the collect.
Fetch = Callable[[Callable[[Status], None]], None]


class Source(NamedTuple):
    """Something other than a client that gives variables their values."""

    name: str
    fetch: Fetch | None = None  # None for one that passes on each value unasked


class Command(NamedTuple):
    """How a tag that a feature adds, such as `Commands.Acknowledge`, follows a PLC."""

    write: Callable[[Any], None]  # each value that is read, changed or not, while none has been missed
    find: Callable[[Any], None]  # the first value since the link or the tag came up, which may be of any age
    lose: Callable[[], None]  # the PLC's tag can no longer be seen


class Sources:
    """The sources of one model's variables, by path: `Inputs.Pressure`, `Commands.Request`."""

    def __init__(self) -> None:
        self._by_path: dict[str, Source] = {}
        self.fetches: list[Fetch] = []
        self.commands: dict[str, Command] = {}  # by path; the handshakes' own go through `Control.command`

    def __len__(self) -> int:
        return len(self._by_path)

    def attach(self, source: Source, paths: Iterable[str]) -> Undo:
        """From now on, clients cannot write these."""
        taken = dict.fromkeys(paths, source)
        for path in taken.keys() & self._by_path.keys():
            raise ValueError(f"{path} already follows {self._by_path[path].name}")
        self._by_path |= taken
        if source.fetch:
            self.fetches.append(source.fetch)

        def undo() -> None:
            for path in taken:
                del self._by_path[path]
            if source.fetch:
                self.fetches.remove(source.fetch)

        return undo

    def of(self, path: str) -> Source | None:
        """None for a variable that clients write."""
        return self._by_path.get(path)

    @property
    def asked(self) -> str | None:
        """The name of the first source that a collect must ask."""
        return next((source.name for source in self._by_path.values() if source.fetch), None)

    def fetch(self, then: Callable[[Status], None]) -> None:
        """Call back once every source that must be asked has answered."""
        waiting, fault = len(self.fetches), OK

        def arrived(status: Status) -> None:
            nonlocal waiting, fault
            waiting, fault = waiting - 1, worse(fault, status)
            if not waiting:
                then(fault)

        for fetch in self.fetches:
            fetch(arrived)
