"""Wiring: checks everything, starts the parts in order, and stops them in reverse."""

import contextlib
import gc
import logging
import socket
from collections.abc import AsyncIterator
from dataclasses import dataclass

from opcua_onnx.config.faults import FaultError
from opcua_onnx.config.loader import Config
from opcua_onnx.core.tag import Clock
from opcua_onnx.engine.access.certificates import own_identity
from opcua_onnx.engine.access.logins import Logins
from opcua_onnx.engine.access.trust import TrustList
from opcua_onnx.engine.access.users import Users
from opcua_onnx.engine.listening import listen
from opcua_onnx.engine.loading import load_models
from opcua_onnx.engine.plant import Plant
from opcua_onnx.engine.timers import SYSTEM_CLOCK, Ticker
from opcua_onnx.ua.model_server import build_server, limits_for
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.security import Credentials
from opcua_onnx.ua.stack.server import Server

DAY = 24 * 3600

log = logging.getLogger(__name__)


@dataclass(slots=True)
class App:
    config: Config
    plant: Plant
    server: Server
    stopped_cleanly: bool = True  # False: a thread is still inside an inference


def _credentials(config: Config) -> Credentials | None:
    """The certificate, trust list and accounts, made on the first start that needs them."""
    if not config.server.security:
        return None
    try:
        trust, users = TrustList(config.data_dir), Users(config.data_dir)
        trust.create_folders()
        if not users.read() and config.server.security.anonymous == "none":
            log.warning("nobody can log in yet: add a user with `opcua-onnx user add NAME --role engineer`")
        return Credentials(own_identity(config.data_dir, [config.server.endpoint.host]), trust, Logins(users))
    except FaultError as error:
        config.report.faults += error.faults
    except OSError as error:
        remedy = "Give the server's user that folder, or set `dataDir` to one that it can write."
        config.report.fault(config.server.line("dataDir"), f"cannot write {error.filename}: {error.strerror}", remedy)
    return None


def _watch_expiry(credentials: Credentials, clock: Clock) -> Ticker:
    def warn(missed: int) -> None:
        if warning := credentials.identity.expiry_warning():
            log.warning("%s", warning)

    warn(0)
    return Ticker(DAY, warn, clock, clock.monotonic() + DAY)


@contextlib.asynccontextmanager
async def serving(config: Config, clock: Clock = SYSTEM_CLOCK, limits: Limits | None = None) -> AsyncIterator[App]:
    """Serve for the length of the block. Raises FaultError, with every fault, before anything has started."""
    async with contextlib.AsyncExitStack() as stack:
        settings, report = config.server, config.report
        sockets: list[socket.socket] = []
        credentials = None
        if config.server_is_sound:
            sockets = [
                stack.enter_context(bound) for bound in listen(settings.endpoint, settings.line("endpoint"), report)
            ]
            credentials = _credentials(config)
        loaded = load_models(config)
        report.raise_faults()
        for warning in report.warnings:
            log.warning("%s:%s: %s. %s", warning.file, warning.line, warning.cause, warning.remedy)

        plant = Plant(config, loaded, clock)
        del loaded  # or a swapped-out model would stay in memory
        app = App(config, plant, build_server(settings, plant, credentials, limits or limits_for(plant)))
        if credentials:
            stack.callback(_watch_expiry(credentials, clock).cancel)
        await app.server.start(sockets)
        stack.push_async_callback(app.server.stop)
        stack.push_async_callback(_stop_plant, app)
        plant.start()
        yield app


async def _stop_plant(app: App) -> None:
    app.plant.interrupt()
    app.stopped_cleanly = await app.plant.settle()


def settle_memory() -> None:
    """Keep all that start-up has built out of garbage collection, whose full pass would pause every timer."""
    gc.collect()
    gc.freeze()
