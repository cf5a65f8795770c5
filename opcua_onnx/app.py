"""Wiring: checks everything, starts the parts in order, and stops them in reverse."""

import asyncio
import contextlib
import gc
import logging
import socket
from collections.abc import AsyncIterator
from dataclasses import dataclass

from opcua_onnx.config.faults import Fault, FaultError
from opcua_onnx.config.loader import Config
from opcua_onnx.core.tag import Clock
from opcua_onnx.engine.access.certificates import own_identity
from opcua_onnx.engine.access.logins import Logins
from opcua_onnx.engine.access.trust import TrustList
from opcua_onnx.engine.access.users import Users
from opcua_onnx.engine.listening import listen
from opcua_onnx.engine.loading import Loaded, load_models
from opcua_onnx.engine.plant import Plant
from opcua_onnx.engine.timers import SYSTEM_CLOCK, Ticker
from opcua_onnx.ua.model_server import build_server, limits_for
from opcua_onnx.ua.plc.link import Link
from opcua_onnx.ua.plc.links import make_links
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.security import Credentials
from opcua_onnx.ua.stack.server import Server

DAY = 24 * 3600

log = logging.getLogger(__name__)


@dataclass(slots=True)
class App:
    config: Config
    plant: Plant
    links: list[Link]
    server: Server
    stopped_cleanly: bool = True  # False: a thread is still inside an inference


def make_credentials(config: Config) -> Credentials:
    """The certificate, trust list and accounts. What is missing of them is made now."""
    try:
        trust = TrustList(config.data_dir)
        trust.create_folders()
        identity = own_identity(config.data_dir, [config.server.endpoint.host])
    except OSError as error:
        cause = f"cannot write {error.filename}: {error.strerror}"
        remedy = "Give the server's user that folder, or set `dataDir` to one that it can write."
        raise FaultError(Fault(str(config.path), config.server.line("dataDir"), cause, remedy)) from None
    return Credentials(identity, trust, Logins(Users(config.data_dir)))


def needed_credentials(config: Config) -> Credentials | None:
    """None where nothing is secured, so that an open server writes no files. A fault goes into the report."""
    security = config.server.security
    if not security and not any(plc.security.mode != "None" or plc.security.user for plc in config.plcs.values()):
        return None
    try:
        if security and not Users(config.data_dir).read() and security.anonymous == "none":
            log.warning("nobody can log in yet: add a user with `opcua-onnx user add NAME --role engineer`")
        return make_credentials(config)
    except FaultError as error:
        config.report.faults += error.faults
        return None


def assemble(
    config: Config,
    loaded: dict[str, Loaded],
    credentials: Credentials | None = None,
    clock: Clock = SYSTEM_CLOCK,
    limits: Limits | None = None,
    writes: bool = True,
) -> App:
    """Build every part of a sound configuration, and start none."""
    plant = Plant(config, loaded, clock)
    links = make_links(config, plant, credentials, writes)
    return App(
        config, plant, links, build_server(config.server, plant, links, credentials, limits or limits_for(plant))
    )


@contextlib.asynccontextmanager
async def serving(
    config: Config, clock: Clock = SYSTEM_CLOCK, limits: Limits | None = None, writes: bool = True
) -> AsyncIterator[App]:
    """Serve for the length of the block. Raises FaultError, with every fault, before anything has started."""
    async with contextlib.AsyncExitStack() as stack:
        settings, report = config.server, config.report
        sockets: list[socket.socket] = []
        credentials = None
        if config.server_is_sound:
            sockets = [
                stack.enter_context(bound) for bound in listen(settings.endpoint, settings.line("endpoint"), report)
            ]
            credentials = needed_credentials(config)
        loaded = load_models(config)
        report.raise_faults()
        for warning in report.warnings:
            log.warning("%s", f"{warning.file}:{warning.line}: {warning.cause}. {warning.remedy}")

        app = assemble(config, loaded, credentials, clock, limits, writes)
        del loaded  # or a swapped-out model would stay in memory
        if credentials:
            stack.callback(_watch_expiry(credentials, clock).cancel)
        await app.server.start(sockets)
        stack.push_async_callback(app.server.stop)
        stack.push_async_callback(_stop_models, app)
        for link in app.links:
            link.start()
        app.plant.start()
        yield app


async def _stop_models(app: App) -> None:
    """The links and the server stop after the models, to pass on that the outputs are Interrupted."""
    app.plant.interrupt()
    settled = asyncio.create_task(app.plant.settle())
    await asyncio.gather(*(link.stop() for link in app.links))
    app.stopped_cleanly = await settled


def _watch_expiry(credentials: Credentials, clock: Clock) -> Ticker:
    def warn(missed: int) -> None:
        if warning := credentials.identity.expiry_warning():
            log.warning("%s", warning)

    warn(0)
    return Ticker(DAY, warn, clock, clock.monotonic() + DAY)


def settle_memory() -> None:
    """Keep all that start-up has built out of garbage collection, whose full pass would pause every timer."""
    gc.collect()
    gc.freeze()
