"""`opcua-onnx serve`: runs the server."""

import asyncio
import gc
import logging
from pathlib import Path

import click

from opcua_onnx.app import App, serving, settle_memory
from opcua_onnx.cli.options import config_option
from opcua_onnx.cli.process import leave_on, on_reload_signal, run_until_stopped
from opcua_onnx.config.loader import load_config
from opcua_onnx.engine.reconfiguring.reconfigurer import Outcome
from opcua_onnx.system import crashes
from opcua_onnx.system.logs import start_logging
from opcua_onnx.system.supervisor import supervised

MANY_MODELS = 50  # fewer than this do not make a garbage collection slow

log = logging.getLogger(__name__)


def _settle_after(outcome: Outcome) -> None:
    """Not after each small change: what is frozen includes the clients' sessions, which would then never be freed."""
    if len(outcome.added) + len(outcome.changed) >= MANY_MODELS:
        gc.freeze()


@click.command()
@config_option
@click.option("--no-write", is_flag=True, help="For commissioning: links read from PLCs, and write nothing.")
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text", help="Of the lines on stderr.")
def serve(path: Path, no_write: bool, log_format: str) -> None:
    """Run the server, until SIGTERM or Ctrl-C. On SIGUSR1 it reads its configuration again."""
    start_logging(as_json=log_format == "json", queued=True)
    gc.disable()  # a start makes little garbage, and looking for it would take a third of the time
    gc.freeze()
    config = load_config(path)
    if not config.report.faults:
        crashes.watch(config.data_dir)

    async def main(stop: asyncio.Event) -> App:
        starting, asked_early = asyncio.create_task(leave_on(stop)), asyncio.Event()
        on_reload_signal(asked_early.set)
        async with serving(config, writes=not no_write, on_loaded=settle_memory) as app:
            starting.cancel()
            gc.freeze()  # building the nodes leaves no garbage, and a pass over them would hold up the first ticks
            gc.enable()
            assert app.reconfigurer
            app.reconfigurer.on_applied.subscribe(_settle_after)
            on_reload_signal(app.reconfigurer.reload)
            if asked_early.is_set():
                app.reconfigurer.reload()
            if no_write:
                log.warning("--no-write: nothing is written to any PLC")
            count = len(config.models)
            status = f"serving {count} model{'s' * (count != 1)} on {config.server.endpoint.url}"
            log.info("%s", status)
            with supervised(status, app.plant.clock):
                await stop.wait()
            log.info("stopping")
        return app

    run_until_stopped(main)
