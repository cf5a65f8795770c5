"""A link's Writes. The models that are due go through their steps side by side, sharing each step's request."""

import asyncio
import math

from opcua_onnx.config import schema
from opcua_onnx.core.tag import Clock
from opcua_onnx.engine.runner import Runner
from opcua_onnx.ua.client.batch_size import batches
from opcua_onnx.ua.client.connection import Connection
from opcua_onnx.ua.links.confirmation import confirm
from opcua_onnx.ua.links.outbound import Outbound, Steps, Writes
from opcua_onnx.ua.links.tables import Tables
from opcua_onnx.ua.links.waiting import wait

GATHER_SECONDS = 0.04  # that a result may wait for those of the quick models that were collected with it
CHECK_HOLDS_SECONDS = 0.1  # for this long, the NamespaceArray that came with a run's inputs serves its Writes too


class Delivery:
    """Writes whatever the link's Outbounds have, until it is stopped and they have no more."""

    def __init__(self, tables: Tables, settings: schema.Plc, clock: Clock) -> None:
        self._tables, self._settings, self._clock = tables, settings, clock
        self._changes = 0  # of the link. A pass that spans one is dropped
        self._collected: dict[Runner, float] = {}  # when a Read served each, until its next pass
        self.stopping = False

    def start_over(self, online: bool) -> None:
        self._changes += 1
        self._collected.clear()
        for outbound in (*self._tables.outbound, *self._tables.leaving.values()):
            outbound.start_over(online)
        self._tables.write_wanted.set()

    def expect(self, runners: list[Runner]) -> None:
        """One Read has just served collects of these models."""
        now = self._clock.monotonic()
        self._collected = {runner: at for runner, at in self._collected.items() if now - at < CHECK_HOLDS_SECONDS}
        self._collected |= {runner: now for runner in runners if runner.model.policy.collects_per_run}

    async def run(self, connection: Connection) -> None:
        tables = self._tables
        while True:
            tables.write_wanted.clear()
            if tables.leaving or self._due():
                await self._write_what_is_due(connection)
                await asyncio.sleep(0)  # a pass with nothing to write has not let the loop run
            elif self.stopping:
                return
            else:
                await tables.write_wanted.wait()

    def _due(self) -> list[Outbound]:
        return [outbound for outbound in self._tables.outbound if outbound.is_due]

    async def _write_what_is_due(self, connection: Connection) -> None:
        """A removed model goes first and apart, since another may have taken over its tags."""
        tables = self._tables
        await self._gather()
        since = self._clock.monotonic() - CHECK_HOLDS_SECONDS
        if tables.leaving or any(self._collected.get(each.runner, -math.inf) < since for each in self._due()):
            await connection.check_namespaces()  # a Write cannot be made to depend on them, so look just before
        due = list(tables.leaving.values()) or self._due()
        for outbound in due:
            self._collected.pop(outbound.runner, None)
        await self._write_pass(connection, due)
        if tables.leaving:  # a change of the link has made a pass due again
            tables.leaving = {model: outbound for model, outbound in tables.leaving.items() if outbound.is_due}

    async def _gather(self) -> None:
        """Only good results wait: a Quality that has got worse goes out at once."""
        tables, end = self._tables, self._clock.monotonic() + GATHER_SECONDS
        while (left := end - self._clock.monotonic()) > 0.001 and not tables.leaving:
            others = (each for each in tables.outbound if each.runner in self._collected and not each.is_due)
            if not any(_is_nearly_done(each.runner) for each in others) or any(e.is_urgent for e in self._due()):
                return
            tables.write_wanted.clear()
            await wait(tables.write_wanted, left)

    async def _write_pass(self, connection: Connection, due: list[Outbound]) -> None:
        changes, settings = self._changes, self._settings
        passes: dict[Steps, Writes] = {steps: next(steps) for steps in (outbound.steps() for outbound in due)}
        while passes:
            statuses: list[int] = []
            step = [write for writes in passes.values() for write in writes]
            for batch in batches([(write.item, write.variant) for write in step], connection.max_write):
                statuses += await connection.write(batch)
                if changes != self._changes:
                    return
            await confirm(connection, step, statuses, self._clock, settings.poll, settings.timeout)
            if changes != self._changes:
                return
            start = 0
            for steps, writes in list(passes.items()):
                try:
                    passes[steps] = steps.send(statuses[start : start + len(writes)])
                except StopIteration:
                    del passes[steps]
                start += len(writes)


def _is_nearly_done(runner: Runner) -> bool:
    """Judged by its last run."""
    return bool(runner.publisher.busy.value and runner.publisher.run_duration.value < GATHER_SECONDS * 1e9)
