"""The routes. Nothing here changes anything in the plant."""

import contextlib
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError

from opcua_onnx.core.history import HistoryError
from opcua_onnx.engine.plant import Plant
from opcua_onnx.web import metrics, past
from opcua_onnx.web.access import Gate
from opcua_onnx.web.activity import RecentActivity
from opcua_onnx.web.card import node_paths
from opcua_onnx.web.connections import Connections
from opcua_onnx.web.report import dump, report
from opcua_onnx.web.values import Json
from opcua_onnx.web.views import ServerView

IDLE_SECONDS = 75  # longer than the usual time between two scrapes
LATEST = 2**43  # milliseconds: in the year 2248, and so within the history's 64 bits of nanoseconds

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Server": "opcua-onnx",
    "X-Content-Type-Options": "nosniff",
}
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

log = logging.getLogger(__name__)
# A malformed request has had its 400, and is no fault of ours to log with a traceback.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class _Site:
    def __init__(
        self, sockets: list[socket.socket], tls: ssl.SSLContext | None, gate: Gate, plant: Plant, server: ServerView
    ) -> None:
        self._gate, self._server, self._deadlines = gate, server, plant.deadlines
        static = Path(__file__).with_name("static")
        self._files = {
            f"/{path.relative_to(static).as_posix()}".removesuffix("index.html"): (
                path.read_bytes(),
                _TYPES[path.suffix],
            )
            for path in static.rglob("*")
            if path.suffix in _TYPES
        }
        self._history = RecentActivity(plant, server.links)
        self._http = web.Server(
            self._answer, logger=log, access_log=None, keepalive_timeout=IDLE_SECONDS, auto_decompress=False
        )
        self._connections = Connections(sockets, self._http, tls)

    async def stop(self) -> None:
        self._history.stop()
        await self._connections.close()
        await self._http.shutdown(0.1)

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            response = await self._route(request)
        except web.HTTPException as refusal:
            refusal.headers.update(_HEADERS)
            raise
        response.headers.update(_HEADERS)
        return response

    async def _route(self, request: web.BaseRequest) -> web.Response:
        self._gate.check_host(request)
        if request.method not in ("GET", "HEAD"):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"], text="This server is read-only.\n")
        if request.path == "/healthz":  # tells no more than the open port does, so a supervisor needs no password
            return web.Response(text="ok\n")
        await self._gate.check_user(request)
        self._connections.favour(request.transport)
        self._deadlines.catch_up()
        if request.path == "/status.json":
            wanted = request.query.get("cards", "").split(",")
            return web.json_response(text=await report(self._history, self._server, wanted, self._gate.shows_users))
        if request.path in ("/nodes.json", "/past.json", "/trend.json"):
            return web.json_response(text=dump(await self._of_model(request)))
        if request.path == "/metrics":
            body = await metrics.scrape(self._history, self._server)
            return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})
        if request.path not in self._files:
            raise web.HTTPNotFound(text="This server has /, /metrics and /healthz.\n")
        body, kind = self._files[request.path]
        return web.Response(body=body, content_type=kind, charset="utf-8")

    async def _of_model(self, request: web.BaseRequest) -> Json:
        query = request.query
        if (model := self._history.models.get(query.get("model", ""))) is None:
            raise web.HTTPNotFound(text="The server has no such model.\n")
        if request.path == "/nodes.json":
            return {"paths": node_paths(model.runner)}
        try:
            since, until = int(query["since"]), int(query["until"])
        except (KeyError, ValueError):
            since = until = 0
        if not 0 <= since < until < LATEST:
            raise web.HTTPBadRequest(text="Give `since` and a later `until`, in milliseconds since 1970.\n")
        try:
            if request.path == "/past.json":
                return await past.overview(model, since, until, self._gate.shows_users)
            found = await past.trend(model, query.get("path", ""), since, until)
        except HistoryError as error:
            raise web.HTTPServiceUnavailable(text=f"The history cannot be read: {error}\n") from None
        if found is None:
            raise web.HTTPNotFound(text="The model has no such trend.\n")
        return found


@contextlib.asynccontextmanager
async def serving_web(
    sockets: list[socket.socket], tls: ssl.SSLContext | None, gate: Gate, plant: Plant, server: ServerView
) -> AsyncIterator[None]:
    site = _Site(sockets, tls, gate, plant, server)
    try:
        yield
    finally:
        await site.stop()
