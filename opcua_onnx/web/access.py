"""Who may look: the same users as on OPC UA, over TLS off loopback, and on loopback only by a local name."""

import base64
import hmac
import logging
import os
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import hdrs, web
from cryptography.hazmat.primitives.serialization import Encoding

from opcua_onnx.access.certificates import Identity
from opcua_onnx.access.logins import Logins, TooManyLoginsError
from opcua_onnx.access.users import User
from opcua_onnx.config import schema
from opcua_onnx.config.rules import is_loopback
from opcua_onnx.core.tag import Clock
from opcua_onnx.system.atomic import write_atomically

MAX_REMEMBERED = 256
FORGET_AFTER = 600  # seconds without a request

_CHALLENGE = {"WWW-Authenticate": 'Basic realm="opcua-onnx", charset="UTF-8"'}

audit = logging.getLogger("opcua_onnx.audit")


def tls_context(identity: Identity, data_dir: Path) -> ssl.SSLContext:
    """With the server's own certificate. OpenSSL takes that only from a PEM file, which also suits a scraper."""
    path = data_dir / "pki" / "web.pem"
    write_atomically(
        path, b"".join(each.public_bytes(Encoding.PEM) for each in (identity.certificate, *identity.issuers))
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.load_cert_chain(path, identity.key_file)
    return context


class Gate:
    """Checks the Host header and the login of each HTTP request."""

    def __init__(self, settings: schema.Server, logins: Logins | None, clock: Clock) -> None:
        assert settings.web
        self._local = is_loopback(settings.web.listen.host)
        self._secured = settings.security is not None
        self._needs_login = settings.security is not None and settings.security.anonymous == "none"
        self._logins, self._clock = logins, clock
        # A browser sends its password with every poll. Only a keyed digest of it is kept, to spare the hashing.
        self._key = os.urandom(32)
        self._known: dict[tuple[str, bytes], tuple[User, float]] = {}

    @property
    def shows_users(self) -> bool:
        """Whoever has not logged in to a secured server does not learn its user names."""
        return self._needs_login or not self._secured

    def check_host(self, request: web.BaseRequest) -> None:
        """A web site can point its own name at 127.0.0.1, and so have a visitor's browser read this page."""
        host = request.headers.get(hdrs.HOST)
        if self._local and host is not None and not _names_loopback(host):
            audit.warning("refused a web request by %s: it is for the host %r", request.remote, host[:120])
            raise web.HTTPForbidden(text="This server answers only to localhost and loopback addresses.\n")

    async def check_user(self, request: web.BaseRequest) -> None:
        if not self._needs_login:
            return
        assert self._logins
        scheme, _, secret = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        try:
            pair = base64.b64decode(secret, validate=True) if scheme.lower() == "basic" else b""
        except ValueError:
            pair = b""
        if not pair:
            raise web.HTTPUnauthorized(headers=_CHALLENGE, text="Log in with a user of this server.\n")
        address, now = request.remote or "unknown", self._clock.monotonic()
        key = address, hmac.digest(self._key, pair, "sha256")
        user, seen = self._known.pop(key, (None, now))
        if user is None or now - seen > FORGET_AFTER or not self._logins.is_current(user):
            user = await self._log_in(request, pair, address)
        self._known[key] = user, now
        if len(self._known) > MAX_REMEMBERED:
            del self._known[next(iter(self._known))]

    async def _log_in(self, request: web.BaseRequest, pair: bytes, address: str) -> User:
        assert self._logins
        given, _, password = pair.partition(b":")
        name = given.decode(errors="replace")
        try:
            user = await self._logins.verify(name, password, address, lambda: request.transport is None)
        except TooManyLoginsError:
            audit.warning("refused a web login by %s: user %r: too many logins are waiting", address, name[:120])
            raise web.HTTPTooManyRequests(text="Too many logins are waiting. Try again shortly.\n") from None
        if user is None:
            why = "wrong name or password" if request.transport else "the client left during the login"
            audit.warning("refused a web login by %s: user %r: %s", address, name[:120], why)
            if "X-Requested-With" in request.headers:  # a challenge would open a dialog for each of the page's polls
                raise web.HTTPForbidden(text="Wrong name or password.\n")
            raise web.HTTPUnauthorized(headers=_CHALLENGE, text="Wrong name or password.\n")
        audit.info("web login by %s at %s as %s", user, address, user.role.name.lower())
        return user


def _names_loopback(host: str) -> bool:
    """Any port will do, since an SSH tunnel has its own."""
    try:
        parts = urlsplit(f"//{host}")
        return parts.netloc == host and parts.username is None and is_loopback(parts.hostname or "")
    except ValueError:
        return False
