import asyncio
import logging
from pathlib import Path

import click

from opcua_onnx.app import App, serving, settle_memory
from opcua_onnx.cli.options import config_option
from opcua_onnx.cli.process import run_until_stopped
from opcua_onnx.config.loader import load_config
from opcua_onnx.logs import start_logging

log = logging.getLogger(__name__)


@click.command()
@config_option
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text", help="Of the lines on stderr.")
def serve(path: Path, log_format: str) -> None:
    """Run the server, until SIGTERM or Ctrl-C."""
    start_logging(as_json=log_format == "json")
    config = load_config(path)

    async def main(stop: asyncio.Event) -> App:
        async with serving(config) as app:
            settle_memory()
            count = len(config.models)
            log.info("serving %d model%s on %s", count, "s" * (count != 1), config.server.endpoint.url)
            await stop.wait()
            log.info("stopping")
        return app

    run_until_stopped(main)
