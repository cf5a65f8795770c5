"""A link's Reads. Each one serves all the collects that wait, and counts as a poll."""

import math
from collections.abc import Callable

from opcua_onnx.core.tag import Clock
from opcua_onnx.engine.runner import Runner
from opcua_onnx.system.grouping import in_groups
from opcua_onnx.ua.client.connection import Connection
from opcua_onnx.ua.links.heartbeat import Heartbeat
from opcua_onnx.ua.links.inbound import Inbound
from opcua_onnx.ua.links.remote_tag import RemoteTag
from opcua_onnx.ua.links.tables import Tables
from opcua_onnx.ua.links.waiting import wait

REFRESH_SECONDS = 0.5  # inputs that no collect has read for this long are read anyway, to be seen
REFRESH_SHARE = 0.25  # of a slow PLC's time, at most


class Polling:
    """`served` is told of each Read that shows the PLC to be well, with the models whose collects then go ahead."""

    def __init__(
        self,
        tables: Tables,
        poll: float,
        heartbeat: Heartbeat | None,
        clock: Clock,
        served: Callable[[list[Runner]], None],
    ) -> None:
        self._tables, self._poll, self._heartbeat, self._clock, self._served = tables, poll, heartbeat, clock, served
        self._changes = 0  # of the link. A Read that spans one is dropped
        self._refresh_took = 0.0
        self.answered_at = -math.inf
        self.stopping = False

    def start_over(self) -> None:
        self._changes += 1

    async def run(self, connection: Connection) -> None:
        wanted, due = self._tables.read_wanted, self._clock.monotonic()
        while not self.stopping:
            await wait(wanted, due - self._clock.monotonic())
            wanted.clear()
            start = self._clock.monotonic()
            await self.read(connection)
            due = start + self._interval()

    async def read(self, connection: Connection) -> None:
        """Read for the collects that wait, and whatever is watched or has not been seen for long."""
        now, changes, heartbeat = self._clock.monotonic(), self._changes, self._heartbeat
        served: dict[Inbound, int] = {}  # with the number of its collects that wait
        interval, refresh = self._interval(), max(REFRESH_SECONDS, self._refresh_took / REFRESH_SHARE)
        groups: dict[Inbound | None, list[RemoteTag]] = {None: [heartbeat.tag] if heartbeat else []}
        refreshing = False
        for inbound in self._tables.inbound:
            waiting = len(inbound.waiters)
            # Within `longest_gap`, and so now if the next poll would come too late.
            if waiting or inbound.is_lost or now - inbound.read_at > min(refresh, inbound.longest_gap - interval):
                groups[inbound], inbound.read_at = inbound.tags, now
                refreshing |= not waiting
            elif inbound.watched:
                groups[inbound] = inbound.watched
            else:
                continue
            served[inbound] = waiting
        items = [[item for tag in tags for item in tag.items] for tags in groups.values()]
        found = [{} for _ in items] if not any(items) else await connection.read_items(items)
        if any(items):
            self.answered_at = self._clock.monotonic()
        if refreshing:
            self._refresh_took = self._clock.monotonic() - now
        if changes != self._changes or self.stopping:
            return
        readings = dict(zip(groups, found, strict=True))
        if heartbeat:
            heartbeat.take(readings[None])
            if not heartbeat.is_alive:
                return
        served = {each: served[each] for each in self._tables.inbound if each in served}  # one may have gone
        for inbound in served:
            inbound.take_data(groups[inbound], readings[inbound])
        for inbound in served:
            if inbound.is_lost:
                inbound.regain()
        self._served([inbound.runner for inbound, waiting in served.items() if waiting])
        in_groups(lambda inbound: inbound.take_commands(readings[inbound], served[inbound]), list(served))
        for inbound in served:
            if groups[inbound] is not inbound.watched:
                inbound.runner.model.explain_wait()

    def _interval(self) -> float:
        inbound = self._tables.inbound
        if any(each.watched for each in inbound):
            return self._poll
        for_inputs = max(self._poll, min([REFRESH_SECONDS, *(each.longest_gap for each in inbound)]) / 2)
        return min(for_inputs, self._heartbeat.interval) if self._heartbeat else for_inputs
