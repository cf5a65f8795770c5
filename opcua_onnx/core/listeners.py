"""Callbacks that can be taken back: every subscription gives its own undo."""

from collections.abc import Callable
from typing import Generic, TypeVarTuple

Undo = Callable[[], None]

_Arguments = TypeVarTuple("_Arguments")


class Listeners(Generic[*_Arguments]):
    """Those who want to hear of one thing, in the order that they asked."""

    __slots__ = ("_listeners", "_on_error")

    def __init__(self, on_error: Callable[[Exception], object] | None = None) -> None:
        """With `on_error`, a listener that raises keeps neither the others nor the caller from going on."""
        self._on_error = on_error
        self._listeners: dict[object, Callable[[*_Arguments], object]] = {}

    def __len__(self) -> int:
        return len(self._listeners)

    def subscribe(self, listener: Callable[[*_Arguments], object]) -> Undo:
        key = object()
        self._listeners = self._listeners | {key: listener}  # a new one, since `notify` may be going through the old

        def undo() -> None:
            self._listeners = {other: each for other, each in self._listeners.items() if other is not key}

        return undo

    def notify(self, *arguments: *_Arguments) -> None:
        for listener in self._listeners.values():
            try:
                listener(*arguments)
            except Exception as error:
                if self._on_error is None:
                    raise
                self._on_error(error)
