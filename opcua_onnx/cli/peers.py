"""For commands that are themselves clients of an OPC UA server: where it is, and how to get in."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import click

from opcua_onnx.app import make_credentials
from opcua_onnx.cli.options import server_config
from opcua_onnx.config.faults import Fault, FaultError, Report
from opcua_onnx.config.fields import address
from opcua_onnx.config.schema import Mode
from opcua_onnx.config.wiring import check_login
from opcua_onnx.system.logs import start_logging
from opcua_onnx.ua.client.connection import Connection, connect
from opcua_onnx.ua.client.peer import PeerError, Target
from opcua_onnx.ua.links.link import target_of

PASSWORD_VARIABLE = "OPCUA_ONNX_PASSWORD"


def login_options(command: Callable[..., Any]) -> Callable[..., Any]:
    modes = click.Choice([mode.value for mode in Mode], case_sensitive=False)
    command = click.option(
        "--mode", type=modes, help="The security mode. Default: None if offered and there is no user, else the safest."
    )(command)
    return click.option(
        "--user", help=f"Log in as this user. The password is asked for, or taken from {PASSWORD_VARIABLE}."
    )(command)


@asynccontextmanager
async def visiting(endpoint: str | None, path: Path, user: str | None, mode: str | None) -> AsyncIterator[Connection]:
    """`endpoint` is a URL, or the name of a configured PLC; None is the configured server itself."""
    start_logging()
    config = server_config(path) if endpoint is None or path.exists() else None
    password = user and (os.environ.get(PASSWORD_VARIABLE) or click.prompt("Password", hide_input=True, err=True))
    plcs = config.plcs if config else {}
    name = next((name for name, plc in plcs.items() if endpoint in (name, plc.endpoint.url)), "")
    plc = plcs.get(name)
    if plc and not user and not mode:
        check_login(name, plc.security, report := Report(path))  # a PLC may count failed logins
        report.raise_faults()
        target = target_of(plc)
    elif config and endpoint is None:
        own = config.server.endpoint
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(own.host, own.host)
        target = Target(own._replace(host=host), mode, user, password)
    else:
        try:
            place = plc.endpoint if plc else address("", "opc.tcp", port=4840)(endpoint)
        except ValueError:
            raise click.BadParameter(
                "give a URL like opc.tcp://plc1:4840, or the name of a configured PLC", param_hint="ENDPOINT"
            ) from None
        target = Target(place, mode, user, password, accept_expired=bool(plc and plc.security.accept_expired))
    try:
        async with connect(target, lambda: make_credentials(config) if config else None) as connection:
            yield connection
    except PeerError as error:
        remedy = "Check that it is running, and --user and --mode. See docs/security.md for certificates."
        raise FaultError(Fault(target.endpoint.url, None, f"the server {error}", remedy)) from None
