"""`opcua-onnx demo`: the example models, a simulated pump, and a live table of the results."""

import asyncio
import contextlib
import dataclasses
import logging
import socket
import tempfile
from pathlib import Path

import click
from rich.console import Group
from rich.live import Live

from opcua_onnx.app import App, serving, settle_memory, web_url
from opcua_onnx.cli.options import console, table
from opcua_onnx.cli.process import run_until_stopped
from opcua_onnx.config.faults import Fault, FaultError, FaultKind
from opcua_onnx.config.fields import Address
from opcua_onnx.config.loader import Config, load_config
from opcua_onnx.demo.pump_server import serving_pump
from opcua_onnx.system.bundle import BUNDLE
from opcua_onnx.system.listening import listen
from opcua_onnx.system.logs import start_logging


@click.command()
@click.option(
    "--port", type=click.IntRange(1, 65535), help="The server's port. Its other listeners then take free ones."
)
def demo(port: int | None) -> None:
    """Serve three example models, fed by a simulated pump."""
    start_logging(level=logging.ERROR)
    packaged = _demo_config(BUNDLE / "config.yaml")

    async def main(stop: asyncio.Event) -> App:
        async with contextlib.AsyncExitStack() as stack:
            config = _relocate(packaged, Path(stack.enter_context(tempfile.TemporaryDirectory())), port)
            plc = config.plcs["Pump"]
            sockets = listen(plc.endpoint, plc.place("endpoint"), config.report)
            condition = await stack.enter_async_context(serving_pump(plc.endpoint.url, sockets))
            app = await stack.enter_async_context(serving(config))
            settle_memory()
            click.echo(f"The pump is simulated, at {plc.endpoint.url}. Ctrl-C stops the demo.")
            click.echo(f"Status page:     {web_url(config)}")
            click.echo(f"OPC UA endpoint: {config.server.endpoint.url} (no security; see Objects/Models)\n")
            screen = console()
            show = stack.enter_context(Live(console=screen, auto_refresh=False)) if screen.is_terminal else None
            while not stop.is_set():
                view = Group(f"The pump has {condition.value}.", table(["Model", "Quality", "Outputs"], _rows(app)), "")
                show.update(view, refresh=True) if show else screen.print(view)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), 0.5 if show else 2)
        return app

    try:
        run_until_stopped(main)
    except FaultError as error:
        remedy = "Stop the program that has it, or run `opcua-onnx demo --port 4850`."
        faults = [
            Fault("demo", None, f.cause, remedy, f.kind) if f.kind is FaultKind.PORT_IN_USE else f for f in error.faults
        ]
        raise FaultError(*faults) from None


def _demo_config(path: Path) -> Config:
    """In a clone this is the root's config.yaml, which may have been edited into a plant's own."""
    config = load_config(path)
    config.report.raise_faults()
    if config.server.security:
        cause = "it has a `security` section, and the demo keeps neither users nor certificates"
    elif list(config.plcs) != ["Pump"]:
        cause = "the demo needs its simulated pump under `plcs`, and no other PLC"
    else:
        return config
    raise FaultError(
        Fault(str(path), None, cause, "Run this file with `opcua-onnx serve`, or restore it for the demo.")
    )


def _address(scheme: str, port: int = 0) -> Address:
    if not port:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
    return Address("127.0.0.1", port, f"{scheme}127.0.0.1:{port}")


def _is_taken(address: Address) -> bool:
    try:
        socket.create_server((address.host, address.port)).close()
    except OSError:
        return True
    return False


def _relocate(config: Config, data_dir: Path, port: int | None) -> Config:
    """The packaged file's folder is not ours to write to, and its ports may be taken."""
    changes: dict[str, object] = {"data_dir": data_dir}
    pump = config.plcs["Pump"]
    if (web := config.server.web) and (port or _is_taken(web.listen)):  # many programs want 8080
        changes["web"] = web.model_copy(update={"listen": _address("")})
    if port:
        changes["endpoint"] = _address("opc.tcp://", port)
        pump = pump.model_copy(update={"endpoint": _address("opc.tcp://")})
    return dataclasses.replace(config, server=config.server.model_copy(update=changes), plcs={"Pump": pump})


def _rows(app: App) -> list[tuple[str, str, str]]:
    rows = []
    for name, runner in app.plant.runners.items():
        code, reason = runner.publisher.shown(runner.publisher.status)
        values = [
            f"{output.plan.name} = {f'{output.value:.1f}' if isinstance(output.value, float) else output.value}"
            + (f" {output.plan.unit}" if output.plan.unit else "")
            for output in runner.publisher.outputs
        ]
        rows.append((name, code.label if code else "Good", ", ".join(values) if code.quality else reason))
    return rows
