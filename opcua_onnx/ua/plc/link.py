"""One PLC link: it connects for as long as it takes, polls, watches the heartbeat, and writes."""

import asyncio
import contextlib
import logging
import math
import os
from collections.abc import Callable
from typing import Any

from opcua_onnx.config import schema
from opcua_onnx.core.quality import BAD, FINE, ErrorCode, Verdict
from opcua_onnx.core.tag import Tag
from opcua_onnx.engine.plant import Plant
from opcua_onnx.engine.timers import Alarm
from opcua_onnx.ua.plc.connection import NAMESPACE_ARRAY, Connection, PeerError, Target, connect
from opcua_onnx.ua.plc.inbound import Inbound
from opcua_onnx.ua.plc.outbound import Outbound, Steps, Writes
from opcua_onnx.ua.plc.remote_tag import RemoteTag, resolve
from opcua_onnx.ua.stack.audit import status_name
from opcua_onnx.ua.stack.security import Credentials

REFRESH_SECONDS = 0.5  # inputs that no collect has read for this long are read anyway, to be seen
RECONCILE_SECONDS = 1  # between looks at the namespaces, and for tags that are missing
FIRST_RETRY, LONGEST_RETRY, RETRY_AFTER_REFUSAL = 0.1, 2, 5
MAX_WAITING_COLLECTS = 1000
STOP_SECONDS = 1.5

log = logging.getLogger(__name__)


def _by_model(links: dict[str, str]) -> dict[str, dict[str, str]]:
    grouped: dict[str, dict[str, str]] = {}
    for path, address in links.items():
        model, _, member = path.partition(".")
        grouped.setdefault(model, {})[member] = address
    return grouped


def target_of(settings: schema.Plc) -> Target:
    security = settings.security
    return Target(
        settings.endpoint, security.mode, security.user, os.environ.get(security.password_env or ""), settings.timeout
    )


class Link:
    def __init__(
        self, name: str, settings: schema.Plc, plant: Plant, credentials: Credentials | None, writes: bool
    ) -> None:
        self.name, self.settings, self._credentials, self._clock = name, settings, credentials, plant.clock
        now = plant.clock.wall()
        self.connected, self.error, self.reconnect_count = Tag(False, now), Tag("", now), Tag(0, now)
        self.inbound = [Inbound(name, plant.runners[model], links) for model, links in _by_model(settings.read).items()]
        written = _by_model(settings.write) if writes else {}
        self._outbound = [
            Outbound(name, plant.runners[model], links, plant.heartbeat) for model, links in written.items()
        ]
        self._heartbeat = RemoteTag("the heartbeat", settings.heartbeat.node, None) if settings.heartbeat else None
        self._beat: Any = None
        self._beat_deadline = math.inf
        self._alarm = Alarm(lambda: self._beat_deadline, self._check_heartbeat, plant.clock)
        self._read_wanted, self._write_wanted = asyncio.Event(), asyncio.Event()
        self._was_up = self._stopping = False
        self._outage = ""
        self._task: asyncio.Task[None] | None = None

    @property
    def tags(self) -> list[RemoteTag]:
        read = [tag for each in self.inbound for tag in (*each.inputs, *each.commands)]
        return [*filter(None, [self._heartbeat]), *read, *(tag for each in self._outbound for tag in each.tags)]

    def start(self) -> None:
        for outbound in self._outbound:
            outbound.watch(self._write_wanted.set)
        self._go_down("has not been reached yet", quietly=True)
        self._task = asyncio.create_task(self._keep_connected())

    async def stop(self) -> None:
        """Write what the models last published, and close the session."""
        self._stopping = True
        self._alarm.cancel()
        self._read_wanted.set()
        self._write_wanted.set()
        if self._task:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._task, STOP_SECONDS)

    def fetch(self, inbound: Inbound, then: Callable[[Verdict], None]) -> None:
        """Call back after a Read that begins later than now."""
        if not self.connected.value:
            then(FINE)  # the inputs are bad, and say why
        elif len(inbound.waiters) >= MAX_WAITING_COLLECTS:
            then(Verdict(ErrorCode.BAD_INPUT, f"collects come faster than {self.name} answers"))
        else:
            inbound.waiters.append(then)
            self._read_wanted.set()

    async def _keep_connected(self) -> None:
        delay: float = FIRST_RETRY
        while not self._stopping:
            try:
                async with connect(target_of(self.settings), lambda: self._credentials) as connection:
                    await resolve(connection, self.tags)
                    delay = FIRST_RETRY
                    await self._serve(connection)
                return
            except PeerError as error:
                self._go_down(str(error))
                delay = RETRY_AFTER_REFUSAL if error.refused else min(2 * delay, LONGEST_RETRY)
            except Exception as error:  # the link must outlive whatever a PLC sends
                log.exception("%s: the link failed", self.name)
                self._go_down(f"could not be served: {error!r:.200}")
                delay = RETRY_AFTER_REFUSAL
            self._read_wanted.clear()
            await _wait(self._read_wanted, 0 if self._stopping else delay)

    async def _serve(self, connection: Connection) -> None:
        self._beat = None
        for outbound in self._outbound:
            outbound.forget_plc()
        await self._read(connection, polling=True)
        tasks = [asyncio.create_task(work(connection)) for work in (self._poll, self._deliver, self._reconcile)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            await tasks[1]  # we are stopping, and the last writes matter
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _poll(self, connection: Connection) -> None:
        due = self._clock.monotonic()
        while not self._stopping:
            await _wait(self._read_wanted, due - self._clock.monotonic())
            self._read_wanted.clear()
            if polling := self._clock.monotonic() >= due - 0.001:
                due = self._clock.monotonic() + self.settings.poll
            await self._read(connection, polling)

    async def _read(self, connection: Connection, polling: bool) -> None:
        now, was_up = self._clock.monotonic(), self.connected.value
        groups = [[self._heartbeat]] if self._heartbeat and polling else []
        served = {inbound: len(inbound.waiters) for inbound in self.inbound}
        for inbound, waiting in served.items():
            if waiting or (polling and (not was_up or now - inbound.read_at > REFRESH_SECONDS)):
                groups.append(inbound.inputs + inbound.commands * polling)
                inbound.read_at = now
            elif polling:
                groups.append(inbound.watched)
        results: dict[RemoteTag, Any] = {tag: None for group in groups for tag in group}
        for request in _pack([[tag for tag in group if tag.node is not None] for group in groups], connection.max_read):
            results.update(zip(request, await connection.read([tag.node for tag in request]), strict=True))
        if was_up != self.connected.value or self._stopping:
            return  # the heartbeat ran out meanwhile
        if not self._is_alive(results):
            return
        for inbound in self.inbound:
            inbound.take_data(results)
        if not was_up:
            self._come_up()
        for inbound, waiting in served.items():
            waiters, inbound.waiters = inbound.waiters[:waiting], inbound.waiters[waiting:]
            for then in waiters:
                then(FINE)
            inbound.take_commands(results)

    def _is_alive(self, results: dict[RemoteTag, Any]) -> bool:
        """With a heartbeat, the link is up only once that has been seen to change."""
        tag = self._heartbeat
        if tag is None or tag not in results:
            return tag is None or bool(self.connected.value)
        assert self.settings.heartbeat
        result = results[tag]
        if result is not None:
            tag.fault = f"answers {status_name(result.StatusCode.value)}" if result.StatusCode.value >= BAD else ""
        if tag.fault:
            self._beat = None
            self._go_down(f"has a heartbeat at {tag.address} that {tag.fault}")
            return False
        before, self._beat = self._beat, repr(result.Value.Value)  # as text, so that NaN equals NaN
        if before != self._beat:
            self._beat_deadline = self._clock.monotonic() + self.settings.heartbeat.max_age
            self._alarm.arm()
        return bool(self.connected.value) or before not in (None, self._beat)

    def _check_heartbeat(self) -> None:
        if self._clock.monotonic() >= self._beat_deadline:
            self._go_down("has a heartbeat that stands still: is it stopped?")

    def _come_up(self) -> None:
        now = self._clock.wall()
        log.info("%s: connected to %s", self.name, self.settings.endpoint.url)
        if self._was_up:
            self.reconnect_count.increment(now)
        self._was_up, self._outage = True, ""
        self.connected.update(True, now)
        for inbound in self.inbound:
            inbound.runner.model.set_outage(self.name, "")
        for outbound in self._outbound:
            outbound.set_online(True)
        self._write_wanted.set()
        self._show_error()

    def _go_down(self, why: str, quietly: bool = False) -> None:
        self._beat_deadline = math.inf
        if (outage := f"{self.name} ({self.settings.endpoint.url}) {why}") == self._outage:
            return
        self._outage = outage
        self.connected.update(False, self._clock.wall())
        self._show_error(quietly)
        for inbound in self.inbound:
            inbound.lose(outage)
        for outbound in self._outbound:
            outbound.set_online(False)
        for inbound in self.inbound:
            waiters, inbound.waiters = inbound.waiters, []
            for then in waiters:
                then(FINE)
        self._write_wanted.set()

    def _show_error(self, quietly: bool = False) -> None:
        complaints = [tag.complaint(self.name) for tag in self.tags if tag.fault]
        more = f" (and {len(complaints) - 1} more tags)" if len(complaints) > 1 else ""
        error = self._outage or "".join(complaints[:1]) + more
        if error and error != self.error.value and not quietly:
            log.warning("%s: %s", self.name, error.removeprefix(f"{self.name} "))
        self.error.update(error, self._clock.wall())

    async def _reconcile(self, connection: Connection) -> None:
        """Also what notices a dead connection when nothing is polled."""
        while True:
            await asyncio.sleep(RECONCILE_SECONDS)
            await connection.keep_channel()
            (namespaces,) = await connection.read([NAMESPACE_ARRAY])
            if (namespaces.Value.Value or []) != connection.namespaces:
                raise PeerError("has changed its namespaces")
            if missing := [tag for tag in self.tags if tag.node is None]:
                await resolve(connection, missing)
            for outbound in self._outbound:
                outbound.is_due = True  # whatever was refused is tried again
            self._write_wanted.set()
            self._show_error()

    async def _deliver(self, connection: Connection) -> None:
        """The models go through their steps side by side, sharing each step's request."""
        while (due := [outbound for outbound in self._outbound if outbound.is_due]) or not self._stopping:
            if not due:
                self._write_wanted.clear()
                await self._write_wanted.wait()
                continue
            passes: dict[Steps, Writes] = {steps: next(steps) for steps in (outbound.steps() for outbound in due)}
            while passes:
                statuses = iter(
                    await connection.write([(tag.node, value) for writes in passes.values() for tag, value in writes])
                )
                for steps, writes in list(passes.items()):
                    try:
                        passes[steps] = steps.send([next(statuses) for _ in writes])
                    except StopIteration:
                        del passes[steps]
            await asyncio.sleep(0)  # a pass with nothing to write has not let the loop run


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
