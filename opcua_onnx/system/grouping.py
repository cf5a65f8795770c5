"""Lets models that are due together go through each step of a run side by side.

All their collects, then their inferences, then their results take a tenth less time than whole runs in turn, since
each step's code stays in the processor's nearest caches. In larger groups the models' own data pushes it out.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

GROUP_SIZE = 16

_T = TypeVar("_T")
_Values = tuple[Any, ...]
_Held = tuple[Callable[..., _Values], _Values, Callable[..., None], _Values]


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
            _finish(held)


def with_group(work: Callable[..., _Values], arguments: _Values, then: Callable[..., None], failed: _Values) -> None:
    """Pass the results of `work` to `then`: at once, or at the end of the present group.

    There its caller cannot catch what `work` raises, so `then` gets `failed`.
    """
    if (held := _group.held) is None:
        then(*work(*arguments))
    else:
        held.append((work, arguments, then, failed))


@contextlib.contextmanager
def outside_group() -> Iterator[None]:
    """Within the block, nothing waits for the end of a group."""
    outer, _group.held = _group.held, None
    try:
        yield
    finally:
        _group.held = outer


def report(error: Exception) -> None:
    """As the loop would for a callback of its own."""
    asyncio.get_running_loop().call_exception_handler({"message": "a callback failed", "exception": error})


def _finish(held: list[_Held]) -> None:
    """No failure may drop the others' results: they would stay Busy, with their old values."""
    results = []
    for work, arguments, then, failed in held:
        try:
            results.append((then, work(*arguments)))
        except Exception as error:
            results.append((then, failed))
            report(error)
    for then, values in results:
        try:
            then(*values)
        except Exception as error:
            report(error)
