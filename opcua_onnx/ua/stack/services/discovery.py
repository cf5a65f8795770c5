"""The Discovery service set (Part 4, 5.5), for this server alone."""

import contextlib
import socket
from typing import Any
from urllib.parse import urlsplit

from asyncua import ua

from opcua_onnx.ua.stack.encoding.binary import encode_structures
from opcua_onnx.ua.stack.services.request import Request
from opcua_onnx.ua.stack.state import ServerState


def _url(request: Request, asked: str | None) -> str:
    """Answer by the name that the client used, here or in its Hello, since it may have no DNS, or be behind NAT."""
    server = request.server
    for used in (asked or "", request.channel.hello_url):
        with contextlib.suppress(ValueError):
            parts = urlsplit(used)
            if parts.scheme == "opc.tcp" and parts.hostname and len(parts.netloc) < 300:
                return f"opc.tcp://{parts.netloc.rpartition('@')[2]}{urlsplit(server.url).path}"
    return server.url.replace("//0.0.0.0", f"//{socket.gethostname()}").replace("//[::]", f"//{socket.gethostname()}")


def _application(server: ServerState, url: str) -> Any:
    return ua.ApplicationDescription(
        ApplicationUri=server.product.application_uri,
        ProductUri=server.product.uri,
        ApplicationName=ua.LocalizedText(server.product.name),
        ApplicationType=ua.ApplicationType.Server,
        DiscoveryUrls=[url],
    )


def endpoints_for(request: Request, asked: str | None) -> list[Any]:
    server, url = request.server, _url(request, asked)
    return server.security.endpoints(url, _application(server, url), server.offered_certificate)


def get_endpoints(request: Request) -> bytes:
    parameters = request.reader.structure(ua.GetEndpointsParameters)
    endpoints = endpoints_for(request, parameters.EndpointUrl)
    wanted = parameters.ProfileUris
    return encode_structures(endpoint for endpoint in endpoints if not wanted or endpoint.TransportProfileUri in wanted)


def find_servers(request: Request) -> bytes:
    server, parameters = request.server, request.reader.structure(ua.FindServersParameters)
    wanted = not parameters.ServerUris or server.product.application_uri in parameters.ServerUris
    return encode_structures([_application(server, _url(request, parameters.EndpointUrl))] if wanted else [])
