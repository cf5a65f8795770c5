"""Reads the configuration again, prepares all that differs, and only then applies it, one model at a time."""

import asyncio
import contextlib
import graphlib
import logging
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, TypeVar

from opcua_onnx.config import schema
from opcua_onnx.config.differences import Differences, Digests, Lines, digest, read_differences, with_lines
from opcua_onnx.config.faults import Fault, FaultError, Report, messages
from opcua_onnx.config.loader import Config
from opcua_onnx.config.signals import signals_of
from opcua_onnx.config.versioned import version_paths, version_settings, with_version_of
from opcua_onnx.core.listeners import Listeners
from opcua_onnx.engine.plant import Plant
from opcua_onnx.engine.reconfiguring.preparing import Change, Preparation, Prepared
from opcua_onnx.engine.swapping import StateError, Swapper, return_memory
from opcua_onnx.loading.sources import check_sources
from opcua_onnx.system.child import Child, EndedError
from opcua_onnx.system.off_loop import off_loop

READ_SECONDS = 300
SLICE_SECONDS = 0.004  # of work on the loop, before the models' timers get at least as long
MAX_NAMED = 20  # in one line of the report

_T = TypeVar("_T")

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Outcome:
    """What one ReloadConfiguration has done. Its `str` is the report."""

    added: list[str]
    changed: list[str]
    removed: list[str]
    unchanged: int
    plcs: dict[str, list[str]]  # by what has happened to them
    warnings: list[Fault] = field(default_factory=list)

    def __str__(self) -> str:
        groups = {"Added": self.added, "Changed": self.changed, "Removed": self.removed}
        groups |= {f"PLCs {verb}": names for verb, names in self.plcs.items()}
        lines = [f"{title}: {_listed(names)}." for title, names in groups.items() if names]
        rest = f"{self.unchanged} model{'s' * (self.unchanged != 1)} unchanged." if lines else "Nothing has changed."
        return "\n".join([*lines, rest, *(f"Warning: {text}" for text in messages(self.warnings)[:MAX_NAMED])])


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MAX_NAMED]) + f" and {len(names) - MAX_NAMED} more" * (len(names) > MAX_NAMED)


Done = Callable[[Outcome | FaultError | StateError], None]


class PlcLinks(Protocol):
    """The plant's links, which lie above the engine."""

    async def prepare(self, config: Config) -> None:
        """Raises FaultError."""

    def begin_change(self, plcs: Mapping[str, schema.Plc]) -> None:
        """Models that are added from now on get these lines."""

    async def end_change(self) -> None:
        """No model has the old lines any more."""


class Reconfigurer:
    """One ReloadConfiguration runs at a time. All that are asked for meanwhile share the next."""

    def __init__(self, plant: Plant, swapper: Swapper, links: PlcLinks) -> None:
        self._plant, self._swapper, self._links = plant, swapper, links
        self.on_applied: Listeners[Outcome] = Listeners()
        # Around each step that takes nodes away and may bring the same ones back.
        self.step: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
        self._digests: Digests | None = None  # of `plant.config`; taken when first needed
        self._waiting: list[Done] = []
        self._task: asyncio.Task[None] | None = None
        self._stopped = False

    def reload(self, done: Done | None = None) -> None:
        """It goes on even if its caller does not."""
        if self._stopped:
            if done:
                done(_shutting_down())
            return
        if done or not self._waiting:
            self._waiting.append(done or (lambda _: None))
        self._task = self._task or asyncio.create_task(self._work())

    async def stop(self) -> None:
        self._stopped = True
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)
        while self._waiting:
            self._waiting.pop()(_shutting_down())

    async def _work(self) -> None:
        while self._waiting:
            callers, self._waiting = self._waiting, []
            result: Outcome | FaultError | StateError = _shutting_down()
            try:
                result = await self._attempt()
                return_memory()
            finally:
                for done in callers:
                    done(result)
        self._task = None

    async def _attempt(self) -> Outcome | FaultError:
        path = self._plant.config.path
        try:
            async with self._swapper.held():
                outcome = await self._reload()
        except FaultError as error:
            log.error("%s is refused, and nothing has changed:\n%s", path, error, extra={"kind": str(error)})
            return FaultError(*error.faults)  # without its traceback, which holds the refused models
        except Exception as error:
            log.exception("ReloadConfiguration failed")
            return FaultError(Fault(str(path), None, f"the server met {error!r}", "See its log, and restart it."))
        log.info("%s has been read again. %s", path, str(outcome).replace("\n", " "), extra={"kind": str(outcome)})
        return outcome

    async def _reload(self) -> Outcome:
        plant, old = self._plant, self._plant.config
        known = await self._known()
        unswapped = {name: each for name, each in known.models.items() if name not in self._swapper.swapped}
        found = await read_apart(old.path, replace(known, models=unswapped))
        entries = {name: found.unpack(name) async for name in self._paced(found.models)}
        new = self._merged(found, entries)
        changes = {
            name: change
            async for name in self._paced(entries)
            if any(change := self._change(name, new.models[name])) or found.digests.links[name] != known.links[name]
        }
        preparation = Preparation(new, self._swapper, plant.runners)
        try:
            prepared = {name: await preparation.prepare(name, changes[name]) async for name in self._paced(changes)}
            self._check_sources(new, prepared, found.follows)
            new.report.raise_faults()
            await self._links.prepare(new)
        except Exception:  # not on a cancellation, which leaves a thread at work in the store
            await preparation.undo()
            raise
        outcome = Outcome(
            added=[name for name in changes if name not in old.models],
            changed=[name for name in changes if name in old.models],
            removed=[name for name in old.models if name not in new.models],
            unchanged=len(new.models) - len(changes),
            plcs={
                "added": [name for name in found.plcs if name not in old.plcs],
                "changed": [name for name in found.plcs if name in old.plcs],
                "removed": [name for name in old.plcs if name not in new.plcs],
            },
            warnings=[each for each in found.warnings if not each.model or each.model in changes] + new.report.warnings,
        )
        plant.config, self._digests = new, found.digests
        self._swapper.swapped.clear()
        await self._apply(old, outcome.removed, prepared, found.follows, entries)
        self.on_applied.notify(outcome)
        await asyncio.gather(self._links.end_change(), preparation.commit())
        return outcome

    async def _known(self) -> Digests:
        if not self._digests:
            digests = Digests()
            async for _ in self._paced(digests.take(self._plant.config)):
                pass
            self._digests = digests
        return self._digests

    def _merged(self, found: Differences, entries: dict[str, tuple[schema.Model, Lines]]) -> Config:
        old = self._plant.config
        models = {name: entries[name][0] if name in entries else old.models[name] for name in found.digests.models}
        lines = {name: Lines() for name in old.models.keys() - models.keys()}
        lines |= {name: own for name, (_, own) in entries.items()}
        # All the models of a PLC that has changed are among the entries.
        plcs = with_lines({name: found.plcs.get(name) or old.plcs[name] for name in found.digests.plcs}, lines)
        return replace(old, report=Report(old.path), models=models, plcs=plcs, document=None)

    def _change(self, name: str, new: schema.Model) -> Change:
        """A Reload or a Rollback has already acted on the version that the file had at its time."""
        if (old := self._plant.config.models.get(name)) is None:
            return Change(version=True, settings=True)
        swapped = self._swapper.swapped.get(name)
        before, after = (digest([version_paths(each), version_settings(each)]) for each in (swapped or old, new))
        if swapped:
            old, new = with_version_of(old, swapped), with_version_of(new, swapped)
        return Change(before != after, digest(old) != digest(new))

    def _check_sources(self, new: Config, prepared: dict[str, Prepared], follows: dict[str, set[str]]) -> None:
        runners = self._plant.runners
        followers = [name for name, others in follows.items() if not prepared.keys().isdisjoint({name, *others})]
        names = {each for name in followers for each in (name, *follows[name]) if new.models[each].file}
        loaded = {name: prepared[name].loaded if name in prepared else runners[name].loaded for name in sorted(names)}
        check_sources(new, {name: each.plan for name, each in loaded.items() if each})

    async def _apply(
        self,
        old: Config,
        removed: list[str],
        prepared: dict[str, Prepared],
        follows: dict[str, set[str]],
        entries: dict[str, tuple[schema.Model, Lines]],
    ) -> None:
        """Removed models go first, since others may get their PLC tags. Upstream first, no step makes a cycle."""
        plant, new = self._plant, self._plant.config
        with self.step():
            self._links.begin_change(new.plcs)
        async for name in self._paced(removed):
            with self.step():
                plant.remove(name)
        chained = [name for name in graphlib.TopologicalSorter(follows).static_order() if name in prepared]
        async for name in self._paced(dict.fromkeys([*chained, *prepared])):
            (loaded, trouble), (settings, lines) = prepared[name], entries[name]
            self._swapper.expect(name, settings, trouble)
            with self.step():
                if name not in plant.runners:
                    plant.add(name, settings, loaded)
                    continue
                linked = {path.partition(".")[2] for key, table in lines.items() if key[1] == "read" for path in table}
                plant.replace(name, settings, loaded, signals_of(old, name) == signals_of(new, name), linked)

    async def _paced(self, items: Iterable[_T]) -> AsyncIterator[_T]:
        """Leaves the models that run at least half of the time, be the work on the loop or on a thread."""
        now = self._plant.clock.monotonic
        since = now()
        for item in items:
            if (spent := now() - since) > SLICE_SECONDS:
                await asyncio.sleep(min(spent, 5 * SLICE_SECONDS))
                since = now()
            yield item


def _shutting_down() -> StateError:
    return StateError("the server is shutting down", "It reads the configuration at its next start.")


async def read_apart(path: Path, known: Digests) -> Differences:
    """In a child process: a thread would hold the interpreter lock for seconds. Raises FaultError."""
    children: list[Child] = []

    def ask() -> Differences | list[Fault]:
        children.append(child := Child())
        with contextlib.closing(child), child.within(READ_SECONDS):
            if sys.platform != "win32":
                child.call(os.nice, 5)  # the models may have no other core
            return child.call(read_differences, path, known)

    try:
        found = await off_loop(ask)
    except (EndedError, OSError) as error:
        cause = f"the process that reads it has failed ({error})"
        raise FaultError(Fault(str(path), None, cause, "Run `opcua-onnx check`, and try again.")) from None
    finally:
        for child in children:
            child.kill()
    if isinstance(found, list):
        raise FaultError(*found)
    return found
