"""Wiring: checks everything, starts the parts in order, and stops them in reverse."""

import asyncio
import contextlib
import functools
import gc
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from opcua_onnx.access.certificates import own_identity, start_making_temporary_key
from opcua_onnx.access.logins import Logins
from opcua_onnx.access.trust import TrustList
from opcua_onnx.access.users import Users
from opcua_onnx.config.faults import Fault, FaultError
from opcua_onnx.config.loader import Config
from opcua_onnx.config.rules import is_loopback
from opcua_onnx.core.listeners import Undo
from opcua_onnx.core.tag import Clock
from opcua_onnx.engine.plant import Plant
from opcua_onnx.engine.reconfiguring.reconfigurer import Reconfigurer
from opcua_onnx.engine.runner import Runner
from opcua_onnx.engine.swapping import Swapper
from opcua_onnx.loading.models import Loaded
from opcua_onnx.system.listening import listen
from opcua_onnx.system.off_loop import off_loop
from opcua_onnx.system.timers import SYSTEM_CLOCK, Ticker
from opcua_onnx.ua.links.link import Link
from opcua_onnx.ua.links.links import Links
from opcua_onnx.ua.server import build_server, limits_for
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.server import Server
from opcua_onnx.ua.stack.transport.security import MODES, Credentials

DAY = 24 * 3600
DAMAGE_SECONDS = 5  # between two looks at the users file and the trust list

log = logging.getLogger(__name__)


@dataclass(slots=True)
class App:
    """All parts of one server, built and wired together."""

    config: Config  # as it was at the start; `plant.config` follows a ReloadConfiguration
    plant: Plant
    links: Links
    server: Server
    reconfigurer: Reconfigurer | None = None
    stopped_cleanly: bool = True  # False: a thread is still inside an inference


def make_credentials(config: Config) -> Credentials:
    """The certificate, trust list and accounts. What is missing of them is made now."""
    settings = config.server
    hosts = [settings.endpoint.host, *([settings.web.listen.host] if settings.web else [])]
    try:
        TrustList(config.data_dir).create_folders()
        identity = own_identity(config.data_dir, hosts)
    except OSError as error:
        raise FaultError(_unwritable(config, error)) from None
    return Credentials(identity, TrustList(config.data_dir, identity.certificate), Logins(Users(config.data_dir)))


def _unwritable(config: Config, error: OSError) -> Fault:
    cause = f"cannot write {error.filename}: {error.strerror}"
    remedy = "Give the server's user that folder, or set `dataDir` to one that it can write."
    return Fault(str(config.path), config.server.place("dataDir"), cause, remedy)


def needed_credentials(config: Config) -> Credentials | None:
    """None where nothing is secured, so that an open server writes no files. A fault goes into the report."""
    try:
        if config.server.security:
            Users(config.data_dir).read()
        return _credentials(config)
    except FaultError as error:
        config.report.faults += error.faults
        return None


def _credentials(config: Config) -> Credentials | None:
    security = config.server.security
    if not security and not any(plc.security.needs_certificate for plc in config.plcs.values()):
        return None
    credentials = make_credentials(config)
    if security and security.anonymous == "none" and not credentials.logins.users.current():
        log.warning("nobody can log in yet: add a user with `opcua-onnx user add NAME --role engineer`")
    return credentials


def _unattended_credentials(config: Config) -> tuple[Credentials | None, str]:
    """Once models have been served from the dataDir, they go on without a certificate. The text then says why."""
    if not any((config.data_dir / folder).is_dir() for folder in ("versions", "remote")):
        return needed_credentials(config), ""
    try:
        return _credentials(config), ""
    except FaultError as error:
        fault = error.faults[0]
        text = f"{fault.heading()}. Secure connections and logins are off until a restart. {fault.remedy}"
        log.error("%s", text)
        return None, text


def web_url(config: Config) -> str:
    """Passwords must not cross a network in clear, so off loopback it is https. Empty without a web server."""
    if not config.server.web:
        return ""
    host, port, _ = config.server.web.listen
    return f"{'http' if is_loopback(host) else 'https'}://{f'[{host}]' if ':' in host else host}:{port}/"


def _needed_tls(config: Config, credentials: Credentials | None) -> ssl.SSLContext | None:
    """A fault goes into the report, where there already is one if the credentials are missing."""
    if not web_url(config).startswith("https") or not credentials:
        return None
    from opcua_onnx.web.access import tls_context

    try:
        return tls_context(credentials.identity, config.data_dir)
    except ssl.SSLError as error:
        cause, remedy = f"it cannot be used for TLS: {error.reason}", "Replace it, or serve the page on 127.0.0.1."
        config.report.faults.append(Fault(str(credentials.identity.certificate_file), None, cause, remedy))
    except OSError as error:
        config.report.faults.append(_unwritable(config, error))
    return None


def _web_server(
    app: App, sockets: list[socket.socket], credentials: Credentials | None, tls: ssl.SSLContext | None
) -> contextlib.AbstractAsyncContextManager[None]:
    """Imported only now: a server without the page spares the time and the memory."""
    from opcua_onnx.web.access import Gate
    from opcua_onnx.web.server import serving_web
    from opcua_onnx.web.views import ClientView, LinkView, ServerView

    modes = {number: name for name, number in MODES.items()}

    def clients() -> list[ClientView]:
        return [
            ClientView(
                application=session.application_name,
                user=session.user.name or "anonymous",
                role=session.user.role.name.lower(),
                address=session.peer,
                mode=modes[session.channel.policy.Mode],
                since=session.created,
            )
            for session in app.server.sessions.values()
            if session.user and session.channel
        ]

    def show(link: Link) -> Undo:
        view = LinkView(link.name, link.settings.endpoint.url, link.connected, link.error, link.reconnect_count)
        links.append(view)
        return lambda: links.remove(view)

    settings, links = app.config.server, list[LinkView]()
    app.links.attach(show)
    gate = Gate(settings, credentials.logins if credentials else None, app.plant.clock)
    view = ServerView(settings.endpoint.url, links, clients, credentials.trust if credentials else None)
    return serving_web(sockets, tls, gate, app.plant, view)


def assemble(
    config: Config,
    loaded: dict[str, Loaded],
    credentials: Credentials | None = None,
    clock: Clock = SYSTEM_CLOCK,
    limits: Limits | None = None,
    writes: bool = True,
    swapper: Swapper | None = None,
) -> App:
    """Build every part of a valid configuration, and start none."""
    plant = Plant(config, loaded, clock)
    if swapper:
        plant.attach(swapper.attach)
    links = Links(plant, credentials, writes, make_credentials)
    reconfigurer = Reconfigurer(plant, swapper, links) if swapper else None
    limits = limits or limits_for(plant.runners.values())
    server = build_server(config.server, plant, links, swapper, credentials, limits, reconfigurer)
    return App(config, plant, links, server, reconfigurer)


@contextlib.asynccontextmanager
async def serving(
    config: Config,
    clock: Clock = SYSTEM_CLOCK,
    limits: Limits | None = None,
    writes: bool = True,
    on_loaded: Callable[[], None] = lambda: None,
) -> AsyncIterator[App]:
    """Serve for the length of the block. Raises FaultError, with every fault, before anything has started."""
    async with contextlib.AsyncExitStack() as stack:
        settings, report = config.server, config.report
        sockets: list[socket.socket] = []
        web_sockets: list[socket.socket] = []
        credentials = tls = None
        no_identity = ""
        if config.server_is_valid:
            sockets = [
                stack.enter_context(bound) for bound in listen(settings.endpoint, settings.place("endpoint"), report)
            ]
            if settings.web:
                place = settings.web.place("listen") if settings.web.given() else settings.place("web")
                web_sockets = [stack.enter_context(bound) for bound in listen(settings.web.listen, place, report)]
            credentials, no_identity = _unattended_credentials(config)
            tls = _needed_tls(config, credentials)
            if no_identity and (settings.security or web_url(config).startswith("https")):
                while web_sockets:  # the page would lack its TLS or its logins
                    web_sockets.pop().close()
        if not settings.security:
            start_making_temporary_key()
        swapper = Swapper(config)
        stack.callback(swapper.close)
        loaded = await off_loop(swapper.load_models)  # Python hears no signal while this thread is in ONNX Runtime
        report.raise_faults()
        for warning in report.warnings:
            log.warning("%s", f"{warning.file}:{warning.line}: {warning.cause}. {warning.remedy}")
        on_loaded()

        app = assemble(config, loaded, credentials, clock, limits, writes, swapper)
        del loaded  # or a swapped-out model would stay in memory
        if credentials:
            stack.callback(_watch_expiry(credentials, clock).cancel)
            stack.callback(_watch_damage(app, credentials).cancel)
        if no_identity:
            stack.callback(app.plant.attach(functools.partial(_warn_of_access, text=no_identity)))
        web_server = _web_server(app, web_sockets, credentials, tls) if web_sockets else None  # before any timer runs
        await app.server.start(sockets)
        stack.push_async_callback(app.server.stop)
        stack.push_async_callback(_stop_models, app, swapper)
        for link in app.links:
            link.start()
        app.plant.start()
        if web_server:
            await stack.enter_async_context(web_server)
            log.info("the status page is at %s", web_url(config))
        assert app.reconfigurer
        stack.push_async_callback(app.reconfigurer.stop)
        stack.callback(app.plant.interrupt)  # first of all, whatever else is slow to stop
        yield app


async def _stop_models(app: App, swapper: Swapper) -> None:
    """The links and the server stop after the models, to pass on that the outputs are Interrupted."""
    app.plant.interrupt()
    settled = asyncio.create_task(app.plant.settle())
    await asyncio.gather(swapper.stop(), app.links.stop())
    app.stopped_cleanly = await settled


def _watch_expiry(credentials: Credentials, clock: Clock) -> Ticker:
    def warn(missed: int) -> None:
        credentials.trust.log_expiries()

    warn(0)
    return Ticker(DAY, warn, clock, clock.monotonic() + DAY)


def _watch_damage(app: App, credentials: Credentials) -> Ticker:
    """The server has no Warning of its own, so every model's says what is wrong with the users or the trust list."""

    def look(missed: int) -> None:
        users = credentials.logins.users.damage() if app.config.server.security else ""
        text = "; ".join(filter(None, (users, credentials.trust.damage())))
        for runner in app.plant.runners.values():
            _warn_of_access(runner, text)

    look(0)
    return Ticker(DAMAGE_SECONDS, look, app.plant.clock, app.plant.clock.monotonic() + DAMAGE_SECONDS)


def _warn_of_access(runner: Runner, text: str) -> Undo:
    runner.warnings.set("access", text)
    return lambda: None


def settle_memory() -> None:
    """Keep all that start-up has built out of garbage collection, whose full pass would pause every timer."""
    gc.collect()
    gc.freeze()
