"""Lets models that are due together go through each step of a run side by side.

Eight collects, then eight inferences, then eight results take a tenth less time than eight whole runs, since each
step's code and weights stay in the processor's nearest caches. In larger groups the models' own data pushes them out.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

GROUP_SIZE = 8

_T = TypeVar("_T")
_Held = tuple[Callable[..., Any], tuple[Any, ...], Callable[..., None]]


class _Group(threading.local):
    held: list[_Held] | None = None


_group = _Group()


def in_groups(act: Callable[[_T], None], items: Sequence[_T]) -> None:
    """Act on each item. All that this hands to `with_group` is done before it returns, even if it raises."""
    outer = _group.held
    for start in range(0, len(items), GROUP_SIZE):
        held: list[_Held] = []
        _group.held = held if len(items) > 1 else None
        try:
            for item in items[start : start + GROUP_SIZE]:
                act(item)
        finally:
            _group.held = outer
            for then, results in [(then, work(*arguments)) for work, arguments, then in held]:
                then(*results)


def with_group(work: Callable[..., tuple[Any, ...]], arguments: tuple[Any, ...], then: Callable[..., None]) -> None:
    """Pass the results of `work` to `then`: at once, or at the end of the present group. Neither may raise."""
    if (held := _group.held) is None:
        then(*work(*arguments))
    else:
        held.append((work, arguments, then))
