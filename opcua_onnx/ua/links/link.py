"""One PLC link: it connects for as long as it takes, polls, watches the heartbeat, and writes."""

import asyncio
import contextlib
import functools
import logging
import math
import os
from collections.abc import Mapping
from typing import Any

from opcua_onnx.config import schema
from opcua_onnx.core.listeners import Undo
from opcua_onnx.core.tag import Tag
from opcua_onnx.engine.plant import Plant
from opcua_onnx.engine.runner import Runner
from opcua_onnx.ua.client.connection import Connection, PeerError, Target, batches, connect
from opcua_onnx.ua.links.claims import Claims
from opcua_onnx.ua.links.confirmation import confirm
from opcua_onnx.ua.links.heartbeat import Heartbeat
from opcua_onnx.ua.links.inbound import Inbound
from opcua_onnx.ua.links.outbound import Outbound, Steps, Writes
from opcua_onnx.ua.links.remote_tag import RemoteTag, resolve
from opcua_onnx.ua.stack.transport.security import Credentials

REFRESH_SECONDS = 0.5  # inputs that no collect has read for this long are read anyway, to be seen
RECONCILE_SECONDS = 1  # between looks at the namespaces, and for tags that are missing
FIRST_RETRY, LONGEST_RETRY, RETRY_AFTER_REFUSAL = 0.1, 2, 5
STOP_SECONDS = 1.5

log = logging.getLogger(__name__)


def _by_model(links: Mapping[str, str]) -> dict[str, dict[str, str]]:
    grouped: dict[str, dict[str, str]] = {}
    for path, address in links.items():
        model, _, member = path.partition(".")
        grouped.setdefault(model, {})[member] = address
    return grouped


def target_of(settings: schema.Plc) -> Target:
    security = settings.security
    return Target(
        settings.endpoint,
        security.mode,
        security.user,
        os.environ.get(security.password_env or ""),
        settings.timeout,
        security.accept_expired,
    )


class Link:
    """The connection to one PLC, and the models that it feeds or reports on."""

    def __init__(
        self,
        name: str,
        settings: schema.Plc,
        plant: Plant,
        credentials: Credentials | None,
        writes: bool,
        claims: Claims | None = None,
    ) -> None:
        self._claims = claims or Claims()
        self.name, self.settings, self._credentials, self._clock = name, settings, credentials, plant.clock
        now = plant.clock.wall()
        self.connected, self.error, self.reconnect_count = Tag(False, now), Tag("", now), Tag(0, now)
        self._read_links, self._write_links = _by_model(settings.read), _by_model(settings.write) if writes else {}
        self.inbound: list[Inbound] = []
        self._outbound: list[Outbound] = []
        self._joining: list[Inbound | Outbound] = []  # of models that came later, until their tags are found
        self._leaving: dict[str, Outbound] = {}  # by removed model, until its PLC has been told, however late
        self._heartbeat = settings.heartbeat and Heartbeat(settings.heartbeat, plant.deadlines, self._go_down)
        self._join_wanted = asyncio.Event()
        self._read_wanted, self._write_wanted = asyncio.Event(), asyncio.Event()
        self._was_up = self._stopping = self._told_of_stop = False
        self._outage = ""
        self._changes = 0  # of Connected. A Read or a pass of Writes that spans one is dropped
        self._task: asyncio.Task[None] | None = None
        self._detach = plant.attach(self._attach)

    @property
    def tags(self) -> list[RemoteTag]:
        read = [tag for each in self.inbound for tag in each.tags]
        written = [tag for each in self._outbound for tag in each.tags]
        return ([self._heartbeat.tag] if self._heartbeat else []) + read + written

    def start(self) -> None:
        self._go_down("has not been reached yet", quietly=True)
        self._task = asyncio.create_task(self._keep_connected())

    async def stop(self) -> None:
        """Write what the models last published, and close the session."""
        self._stopping = True
        self._detach()
        self._read_wanted.set()
        self._write_wanted.set()
        if self._task:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._task, STOP_SECONDS)
        self._claims.release(self.tags)
        if self._outbound and self._was_up and not self._told_of_stop:
            log.warning("%s could not be told of the stop, and may still hold a good Quality", self.name)

    async def resolve(self, connection: Connection, tags: list[RemoteTag]) -> None:
        server = connection.identity or (self.settings.endpoint.host.lower(), self.settings.endpoint.port)

        try:
            await resolve(connection, tags, lambda tag: self._claims.claim(tag, self.name, server))
        finally:  # a model may have gone meanwhile
            self._claims.release(set(tags).difference(self.tags, *(part.tags for part in self._joining)))

    def _attach(self, runner: Runner) -> Undo:
        parts: list[Inbound | Outbound] = []
        if links := self._read_links.get(runner.name):
            parts.append(inbound := Inbound(self.name, runner, links, self._read_wanted.set))
            if self._task:
                inbound.lose(self._outage or f"{self.name} ({self.settings.endpoint.url}) has not been read yet")
        if links := self._write_links.get(runner.name):
            parts.append(Outbound(self.name, runner, links, self._write_wanted.set))
        self._joining += parts
        if not self._task:
            self._admit(parts)
        elif parts:
            self._join_wanted.set()
        return functools.partial(self._dismiss, runner.name, parts)

    def _admit(self, parts: list[Inbound | Outbound]) -> None:
        for part in [part for part in parts if part in self._joining]:
            self._joining.remove(part)
            if isinstance(part, Inbound):
                self.inbound.append(part)
            else:
                self._outbound.append(part)
                part.start_over(self.connected.value)

    def _dismiss(self, model: str, parts: list[Inbound | Outbound]) -> None:
        for part in parts:
            part.close()
            self._claims.release(part.tags)
            if part in self._joining:
                self._joining.remove(part)
            elif isinstance(part, Inbound):
                self.inbound.remove(part)
            else:
                self._outbound.remove(part)
                self._leaving[model] = part
                self._write_wanted.set()

    async def _keep_connected(self) -> None:
        delay: float = FIRST_RETRY
        while not self._stopping:
            changes = self._changes
            try:
                async with connect(target_of(self.settings), lambda: self._credentials) as connection:
                    await self._serve(connection)
                return
            except PeerError as error:
                self._go_down(str(error))
                delay = min(2 * delay, LONGEST_RETRY) if changes == self._changes else FIRST_RETRY
                delay = RETRY_AFTER_REFUSAL if error.refused else delay
            except Exception as error:  # the link must outlive whatever a PLC sends
                log.exception("%s: the link failed", self.name)
                self._go_down(f"could not be served: {error!r:.200}")
                delay = RETRY_AFTER_REFUSAL
            self._read_wanted.clear()
            await _wait(self._read_wanted, 0 if self._stopping else delay)

    async def _serve(self, connection: Connection) -> None:
        self._admit(self._joining)
        left = [tag for outbound in self._leaving.values() for tag in outbound.tags]
        for tag in (tags := self.tags) + left:
            tag.forget()
        await self.resolve(connection, tags)
        if left:  # these claim nothing, since another model may have taken them over
            await resolve(connection, left, lambda tag: None)
        self._start_over(online=False)
        tasks: list[asyncio.Task[None]] = []
        try:
            await self._read(connection, polling=True)
            tasks += [asyncio.create_task(work(connection)) for work in (self._deliver, self._poll, self._reconcile)]
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            await tasks[0]  # we are stopping, and the last writes matter
            self._told_of_stop = True
        finally:
            if self._heartbeat:
                self._heartbeat.forget()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _poll(self, connection: Connection) -> None:
        due = self._clock.monotonic()
        while not self._stopping:
            await _wait(self._read_wanted, due - self._clock.monotonic())
            self._read_wanted.clear()
            if polling := self._clock.monotonic() >= due - 0.001:
                due = self._clock.monotonic() + self._poll_interval()
            await self._read(connection, polling)

    def _poll_interval(self) -> float:
        if self._heartbeat or any(inbound.watched for inbound in self.inbound):
            return self.settings.poll
        return max(self.settings.poll, min([REFRESH_SECONDS, *(each.longest_gap for each in self.inbound)]) / 2)

    async def _read(self, connection: Connection, polling: bool) -> None:
        """Read for the collects that wait, and on a poll also whatever is watched or has not been seen for long."""
        now, changes, heartbeat = self._clock.monotonic(), self._changes, self._heartbeat
        groups = [[heartbeat.tag]] if heartbeat and polling else []
        served = {inbound: len(inbound.waiters) for inbound in self.inbound}
        interval = self._poll_interval()
        for inbound, waiting in served.items():
            refresh = min(REFRESH_SECONDS, inbound.longest_gap - interval)  # or the next poll would come too late
            if waiting or (polling and (inbound.is_lost or now - inbound.read_at > refresh)):
                groups.append(inbound.tags)
                inbound.read_at = now
            elif polling:
                groups.append(inbound.watched)
        results = await _read_groups(connection, groups)
        if changes != self._changes or self._stopping:
            return
        if heartbeat and polling:
            heartbeat.take(results[heartbeat.tag])
        if (heartbeat and not heartbeat.is_alive) or not (polling or self.connected.value):
            return
        # A model may have gone meanwhile. One that is lost has been read only by a poll.
        served = {each: served[each] for each in self.inbound if each in served and (polling or not each.is_lost)}
        for inbound in served:
            inbound.take_data(results)
        for inbound in served:
            if inbound.is_lost:
                inbound.regain()
        if not self.connected.value:
            self._come_up()
        for inbound, waiting in served.items():
            inbound.take_commands(results, waiting)

    def _come_up(self) -> None:
        log.info("%s: connected to %s", self.name, self.settings.endpoint.url)
        if self._was_up:
            self.reconnect_count.increment(self._clock.wall())
        self._was_up, self._outage = True, ""
        self._set_connected(True)
        self._show_error()

    def _go_down(self, why: str, quietly: bool = False) -> None:
        if (outage := f"{self.name} ({self.settings.endpoint.url}) {why}") == self._outage:
            return
        self._outage, was_up = outage, self.connected.value
        self._show_error(quietly)
        self.connected.update(False, self._clock.wall())
        for inbound in self.inbound:
            inbound.is_lost = True  # first, so that no further collect waits for a Read
        for inbound in self.inbound:
            inbound.lose(outage, self._heartbeat.still_since if self._heartbeat else math.inf)
        if was_up:
            self._set_connected(False)
        for inbound in self.inbound:
            inbound.release(len(inbound.waiters))

    def _set_connected(self, connected: bool) -> None:
        self._changes += 1
        self.connected.update(connected, self._clock.wall())
        self._start_over(connected)
        self._write_wanted.set()

    def _start_over(self, online: bool) -> None:
        for outbound in (*self._outbound, *self._leaving.values()):
            outbound.start_over(online)

    def _show_error(self, quietly: bool = False) -> None:
        complaints = [tag.complaint(self.name) for tag in self.tags if tag.fault]
        more = f" (and {len(complaints) - 1} more tags)" if len(complaints) > 1 else ""
        error = self._outage or "".join(complaints[:1]) + more
        if error and error != self.error.value and not quietly:
            log.warning("%s%s", self.name, error.removeprefix(self.name) if self._outage else f": {error}")
        self.error.update(error, self._clock.wall())

    async def _reconcile(self, connection: Connection) -> None:
        """Also what notices a dead connection when nothing is polled."""
        while True:
            await _wait(self._join_wanted, RECONCILE_SECONDS)
            self._join_wanted.clear()
            await connection.keep_channel()
            await connection.check_namespaces()
            await self._find_tags(connection)

    async def _find_tags(self, connection: Connection) -> None:
        if joining := self._joining.copy():
            await self.resolve(connection, [tag for part in joining for tag in part.tags])
            self._admit(joining)
        # A tag that could not take a value may have been given another type or length since.
        if unresolved := [tag for tag in self.tags if tag.node is None or (tag.written and tag.fault)]:
            await self.resolve(connection, unresolved)
        for outbound in self._outbound:
            outbound.retry()
        self._write_wanted.set()
        self._show_error()

    async def _deliver(self, connection: Connection) -> None:
        while self._leaving or any(outbound.is_due for outbound in self._outbound) or not self._stopping:
            if await self._write_what_is_due(connection):
                await asyncio.sleep(0)  # a pass with nothing to write has not let the loop run
            else:
                self._write_wanted.clear()
                await self._write_wanted.wait()

    async def _write_what_is_due(self, connection: Connection) -> bool:
        """A removed model goes first and apart, since another may have taken over its tags."""
        if self._leaving or any(outbound.is_due for outbound in self._outbound):
            await connection.check_namespaces()  # a Write cannot be made to depend on them, so look just before
        due = list(self._leaving.values()) or [outbound for outbound in self._outbound if outbound.is_due]
        await self._write_pass(connection, due)
        if self._leaving:  # a change of the link has made a pass due again
            self._leaving = {model: outbound for model, outbound in self._leaving.items() if outbound.is_due}
        return bool(due)

    async def _write_pass(self, connection: Connection, due: list[Outbound]) -> None:
        """The models go through their steps side by side, sharing each step's request."""
        changes = self._changes
        passes: dict[Steps, Writes] = {steps: next(steps) for steps in (outbound.steps() for outbound in due)}
        while passes:
            statuses: list[int] = []
            step = [write for writes in passes.values() for write in writes]
            for batch in batches(step, connection.max_write):
                statuses += await connection.write(batch)
                if changes != self._changes:
                    return
            await confirm(connection, step, statuses, self._clock, self.settings.poll, self.settings.timeout)
            if changes != self._changes:
                return
            unclaimed = iter(statuses)
            for steps, writes in list(passes.items()):
                try:
                    passes[steps] = steps.send([next(unclaimed) for _ in writes])
                except StopIteration:
                    del passes[steps]


async def _read_groups(connection: Connection, groups: list[list[RemoteTag]]) -> dict[RemoteTag, Any]:
    """A DataValue for each tag, or None if it has not been found."""
    results: dict[RemoteTag, Any] = {tag: None for group in groups for tag in group}
    nodes = {tag: tag.node for tag in results if tag.node is not None}
    for request in _pack([[tag for tag in group if tag in nodes] for group in groups], connection.max_read):
        results.update(zip(request, await connection.read([nodes[tag] for tag in request]), strict=True))
    return results


def _pack(groups: list[list[RemoteTag]], limit: int) -> list[list[RemoteTag]]:
    """Fill requests up to the limit, without parting a group that fits into one."""
    requests: list[list[RemoteTag]] = []
    for group in filter(None, groups):
        if not requests or len(requests[-1]) + len(group) > limit:
            requests.append([])
        requests[-1] += group
    return requests


async def _wait(event: asyncio.Event, seconds: float) -> None:
    if seconds > 0 and not event.is_set():
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
    else:
        await asyncio.sleep(0)
