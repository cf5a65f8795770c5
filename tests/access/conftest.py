"""With OPCUA_ONNX_STOCK=1, the tests that use `start` also run against asyncua's own server, where they must fail."""

import contextlib
import logging
import os
import types

import pytest
from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.crypto.validator import CertificateValidator

from opcua_onnx.core.tag import Clock
from opcua_onnx.system.timers import SYSTEM_CLOCK
from tests.access.wire import Tcp, Wire
from tests.support import graphs
from tests.support.clients import node_id
from tests.support.secured import PASSWORD, ROLES, party, secure, the_server
from tests.support.servers import free_port

_STOCK = pytest.param("stock", marks=pytest.mark.xfail(strict=True, raises=AssertionError, reason="stock asyncua"))


@pytest.fixture
def data_dir(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def models(tmp_path):
    return {"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))}


@pytest.fixture
def locked(serve, tmp_path, models):
    """`await locked()` starts a secured server that has the model M."""

    def start(modes=("SignAndEncrypt",), anonymous="none", **options):
        return serve(models, server=secure(tmp_path, modes, anonymous), **options)

    return start


@pytest.fixture
def skipping():
    """A clock of the real time plus what the test has skipped, so that limits can be longer than any load's delays."""
    time = types.SimpleNamespace(skipped=0)
    time.clock = Clock(lambda: SYSTEM_CLOCK.monotonic() + time.skipped, SYSTEM_CLOCK.wall)
    return time


@pytest.fixture
def audit(caplog):
    """`audit()` gives the audit's lines so far."""
    caplog.set_level(logging.INFO, "opcua_onnx.audit")
    return lambda: [record.getMessage() for record in caplog.records if record.name == "opcua_onnx.audit"]


@pytest.fixture
async def _connections():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def wire(_connections):
    def connect(served, **security):
        _connections.callback((made := Wire(served.url, **security)).cut)
        return made.open()

    return connect


@pytest.fixture
def tcp(_connections):
    async def connect(served):
        _connections.callback((made := await Tcp().open(served.url)).cut)
        return made

    return connect


class _Accounts:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        return User(UserRole.User, username) if username in ROLES and password == PASSWORD else None


class _OnlyTheClient(CertificateValidator):
    async def validate(self, cert, app_description):
        if cert != party("client").certificate:
            raise ua.uaerrors.BadCertificateUntrusted


async def _stock_server(modes, defaults):
    """Given accounts and a trust check through asyncua's own hooks, unless its `defaults` are what is on trial."""
    server = Server(user_manager=None if defaults else _Accounts())
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{free_port()}")
    kinds = ua.SecurityPolicyType
    server.set_security_policy([kinds.NoSecurity if m == "None" else kinds[f"Basic256Sha256_{m}"] for m in modes])
    await server.load_certificate(the_server().der, "der")
    await server.load_private_key(the_server().key_pem, format="pem")
    if not defaults:
        server.set_certificate_validator(_OnlyTheClient())
    model = await server.nodes.objects.add_object(node_id("M"), "3:M")
    await (await model.add_variable(node_id("M.Inputs.A"), "3:A", 0.0, ua.VariantType.Float)).set_writable()
    await model.add_method(node_id("M.Reset"), "3:Reset", lambda parent: [])
    return server


@pytest.fixture(params=["ours", _STOCK] if os.environ.get("OPCUA_ONNX_STOCK") else ["ours"])
async def start(request, locked):
    """As `locked`, for a test of something that asyncua's own server gets wrong. It adds `connections()`."""
    async with contextlib.AsyncExitStack() as stack:

        async def begin(modes=("SignAndEncrypt",), stock_defaults=False, **options):
            if request.param == "ours":
                served = await locked(modes, **options)
                served.connections = lambda: [channel._transport for channel in served.app.server.channels]
                return served
            server = await stack.enter_async_context(await _stock_server(modes, stock_defaults))
            url = server.endpoint.geturl()
            return types.SimpleNamespace(url=url, connections=lambda: list(server.iserver.asyncio_transports))

        yield begin
