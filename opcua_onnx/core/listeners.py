"""Callbacks that can be taken back: every subscription gives its own undo."""

from collections.abc import Callable
from typing import Generic, TypeVarTuple

Undo = Callable[[], None]

_Arguments = TypeVarTuple("_Arguments")


class Listeners(Generic[*_Arguments]):
    """Those who want to hear of one thing, in the order that they asked."""

    __slots__ = ("_by_key", "_listeners", "_on_error")

    def __init__(self, on_error: Callable[[Exception], object] | None = None) -> None:
        """With `on_error`, a listener that raises keeps neither the others nor the caller from going on."""
        self._on_error = on_error
        self._by_key: dict[object, Callable[[*_Arguments], object]] = {}
        self._listeners: tuple[Callable[[*_Arguments], object], ...] = ()  # a copy, which `notify` may be going through

    def __len__(self) -> int:
        return len(self._listeners)

    def subscribe(self, listener: Callable[[*_Arguments], object]) -> Undo:
        key = object()
        self._by_key[key] = listener
        self._listeners += (listener,)

        def undo() -> None:
            self._by_key.pop(key, None)
            self._listeners = tuple(self._by_key.values())

        return undo

    def notify(self, *arguments: *_Arguments) -> None:
        for listener in self._listeners:
            try:
                listener(*arguments)
            except Exception as error:
                if self._on_error is None:
                    raise
                self._on_error(error)
