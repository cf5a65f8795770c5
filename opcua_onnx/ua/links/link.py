"""One PLC link: it connects for as long as it takes, finds its tags, and says whether it is up."""

import asyncio
import contextlib
import logging
import math
import os

from opcua_onnx.config import schema
from opcua_onnx.core.listeners import Undo
from opcua_onnx.core.tag import Tag
from opcua_onnx.engine.plant import Plant
from opcua_onnx.engine.runner import Runner
from opcua_onnx.ua.client.connection import Account, Connection, connect
from opcua_onnx.ua.client.peer import PeerError, ServiceFaultError, Target
from opcua_onnx.ua.links.claims import Claims
from opcua_onnx.ua.links.delivery import Delivery
from opcua_onnx.ua.links.heartbeat import Heartbeat
from opcua_onnx.ua.links.polling import Polling
from opcua_onnx.ua.links.remote_tag import RemoteTag
from opcua_onnx.ua.links.resolving import resolve
from opcua_onnx.ua.links.tables import Tables
from opcua_onnx.ua.links.waiting import wait
from opcua_onnx.ua.stack.transport.security import Credentials

RECONCILE_SECONDS = 1  # between looks for tags that are missing, and the longest that the PLC is asked nothing
FIRST_RETRY, LONGEST_RETRY, RETRY_AFTER_REFUSAL = 0.1, 2, 5
TRIES_IN_A_SESSION = 20  # while the PLC refuses requests. Then the session itself may be the cause
STOP_SECONDS = 1.5

log = logging.getLogger(__name__)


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
        self._writes = writes
        now = plant.clock.wall()
        self.connected, self.error, self.reconnect_count = Tag(False, now), Tag("", now), Tag(0, now)
        self.tables = Tables(name, settings.read, settings.write if writes else {}, self._claims)
        beat = settings.heartbeat
        self._heartbeat = Heartbeat(beat, settings.poll, plant.deadlines, self._go_down) if beat else None
        self._polling = Polling(self.tables, settings.poll, self._heartbeat, self._clock, self._served)
        self._delivery = Delivery(self.tables, settings, self._clock)
        self._was_up = self._stopping = self._told_of_stop = False
        self._outage = ""
        self._delay: float = FIRST_RETRY  # before the next try
        self._task: asyncio.Task[None] | None = None
        self._detach = plant.attach(self._attach)

    @property
    def tags(self) -> list[RemoteTag]:
        return ([self._heartbeat.tag] if self._heartbeat else []) + self.tables.tags

    def set_tables(self, settings: schema.Plc) -> None:
        """For the models that are added from now on. The session stays, so nothing else in the settings may differ."""
        self.settings, self.tables.read = settings, settings.read
        self.tables.write = settings.write if self._writes else {}

    def start(self, after: asyncio.Event | None = None) -> None:
        self._go_down("has not been reached yet", quietly=True)
        self._task = asyncio.create_task(self._keep_connected(after))

    async def stop(self) -> None:
        """Write what the models last published, and close the session."""
        self._stopping = self._polling.stopping = self._delivery.stopping = True
        self._detach()
        self.tables.read_wanted.set()
        self.tables.write_wanted.set()
        if self._task:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._task, STOP_SECONDS)
        self._claims.release(self.tags)
        if (self.tables.outbound or self.tables.leaving) and self._was_up and not self._told_of_stop:
            log.warning("%s could not be told of the stop, and may still hold a good Quality", self.name)

    async def resolve(self, connection: Connection, tags: list[RemoteTag]) -> None:
        server = connection.identity or (self.settings.endpoint.host.lower(), self.settings.endpoint.port)
        try:
            await resolve(connection, tags, lambda tag: self._claims.claim(tag, self.name, server))
        finally:  # a model may have gone meanwhile
            self._claims.release(set(tags).difference(self.tags, *(part.tags for part in self.tables.joining)))

    def _attach(self, runner: Runner) -> Undo:
        undo = self.tables.attach(runner, self.connected.value, self._outage)
        if not self._task:
            self.tables.admit(self.tables.joining, online=False)
        elif self.tables.joining:
            self.tables.join_wanted.set()
        return undo

    async def _keep_connected(self, after: asyncio.Event | None) -> None:
        if after:
            await after.wait()
        target = target_of(self.settings)
        account = Account(target)
        while not self._stopping:
            try:
                async with connect(target, lambda: self._credentials, account) as connection:
                    await self._outlast_faults(connection)
            except PeerError as error:
                self._go_down(str(error))
                await self._pause(error.refused)
            except Exception as error:  # the link must outlive whatever a PLC sends
                log.exception("%s: the link failed", self.name)
                self._go_down(f"could not be served: {error!r:.200}")
                await self._pause(refused=True)

    async def _outlast_faults(self, connection: Connection) -> None:
        """A PLC that keeps refusing requests takes the link down, but a new connection would only cost it more."""
        tries = 0
        while True:
            try:
                return await self._serve(connection)
            except ServiceFaultError as error:
                tries = 0 if self.connected.value else tries + 1
                self._go_down(str(error))
            await connection.settle()
            if self._stopping or tries >= TRIES_IN_A_SESSION:
                return
            await self._pause(refused=False)
            await connection.keep_channel()

    async def _pause(self, refused: bool) -> None:
        delay, self._delay = self._delay, min(2 * self._delay, LONGEST_RETRY)
        self.tables.read_wanted.clear()
        await wait(self.tables.read_wanted, 0 if self._stopping else RETRY_AFTER_REFUSAL if refused else delay)

    async def _serve(self, connection: Connection) -> None:
        self.tables.admit(self.tables.joining, online=False)
        left = [tag for outbound in self.tables.leaving.values() for tag in outbound.tags]
        for tag in (tags := self.tags) + left:
            tag.forget()
        await self.resolve(connection, tags)
        await resolve(connection, left, lambda tag: None)  # no claims, since another model may have taken them over
        self._delivery.start_over(online=False)
        tasks: list[asyncio.Task[None]] = []
        try:
            await self._polling.read(connection)
            jobs = self._delivery.run, self._polling.run, self._reconcile
            tasks += [asyncio.create_task(job(connection)) for job in jobs]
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

    def _served(self, collected: list[Runner]) -> None:
        if not self.connected.value:
            self._come_up()
        self._delivery.expect(collected)

    def _come_up(self) -> None:
        log.info("%s: connected to %s", self.name, self.settings.endpoint.url)
        if self._was_up:
            self.reconnect_count.increment(self._clock.wall())
        self._was_up, self._outage, self._delay = True, "", FIRST_RETRY
        self._set_connected(True)
        self._show_error()

    def _go_down(self, why: str, quietly: bool = False) -> None:
        if (outage := f"{self.name} ({self.settings.endpoint.url}) {why}") == self._outage:
            return
        self._outage, was_up = outage, self.connected.value
        self._show_error(quietly)
        self.tables.admit(self.tables.joining, online=False)
        self.connected.update(False, self._clock.wall())
        for inbound in self.tables.inbound:
            inbound.is_lost = True  # first, so that no further collect waits for a Read
        for inbound in self.tables.inbound:
            inbound.lose(outage, self._heartbeat.still_since if self._heartbeat else math.inf)
        if was_up:
            self._set_connected(False)
        for inbound in self.tables.inbound:
            inbound.release(len(inbound.waiters))

    def _set_connected(self, connected: bool) -> None:
        self._polling.start_over()
        self.connected.update(connected, self._clock.wall())
        self._delivery.start_over(connected)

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
            await wait(self.tables.join_wanted, RECONCILE_SECONDS)
            self.tables.join_wanted.clear()
            await connection.keep_channel()
            if self._clock.monotonic() - self._polling.answered_at > RECONCILE_SECONDS:
                await connection.check_namespaces()
            await self._find_tags(connection)

    async def _find_tags(self, connection: Connection) -> None:
        tables = self.tables
        if joining := tables.joining.copy():
            await self.resolve(connection, [tag for part in joining for tag in part.tags])
            tables.admit(joining, self.connected.value)
        # A tag that could not take a value may have been given another type or length since.
        if unresolved := [tag for tag in self.tags if tag.item is None or (tag.written and tag.fault)]:
            await self.resolve(connection, unresolved)
        for outbound in tables.outbound:
            outbound.retry()
        tables.write_wanted.set()
        self._show_error()
