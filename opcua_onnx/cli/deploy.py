"""`opcua-onnx deploy`: puts a retrained model on a running server, over OPC UA."""

import asyncio
import contextlib
import os
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import click
from click.core import ParameterSource
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from opcua_onnx.cli.options import config_option
from opcua_onnx.cli.peers import login_options, visiting
from opcua_onnx.config import schema
from opcua_onnx.core.text import printable
from opcua_onnx.loading.versions.upload import MAX_UPLOAD_BYTES
from opcua_onnx.ua.client.deploying import RefusalError, RemoteCandidate


@click.command()
@click.argument(
    "files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path), metavar="[MODEL.onnx [FILE]...]"
)
@click.option("--model", required=True, metavar="NAME", help="The model to replace.")
@click.option("--endpoint", metavar="URL", help="The server. Default: the configured one.")
@click.option("--shadow", is_flag=True, help="Run it beside the live model, and do not promote it.")
@click.option("--promote", is_flag=True, help="With no file: serve the candidate that runs as a shadow.")
@click.option("--discard", is_flag=True, help="With no file: drop that candidate.")
@login_options
@config_option
@click.pass_context
def deploy(
    context: click.Context,
    files: tuple[Path, ...],
    model: str,
    endpoint: str | None,
    shadow: bool,
    promote: bool,
    discard: bool,
    user: str | None,
    mode: str | None,
    path: Path,
) -> None:
    """Upload a model to a running server, and serve it.

    Each FILE is its external data, one of its `files`, or its baseline. A ZIP of them all will do too.
    Exits with 0 if all was done, and with 2 if not.
    """
    if bool(files) + promote + discard != 1 or (shadow and not files):
        raise click.UsageError("give MODEL.onnx, with or without --shadow; or, with no file, --promote or --discard")
    if endpoint is None and not path.exists() and context.get_parameter_source("path") is ParameterSource.DEFAULT:
        endpoint = schema.Server().endpoint.url

    async def act(upload: BinaryIO | None) -> str:
        async with visiting(endpoint, path, user, mode) as connection:
            candidate = RemoteCandidate(connection, model)
            live, staged = await candidate.versions()
            if upload:
                await _upload(candidate, upload)
                click.echo("The server is checking it.", err=True)
                await candidate.call("Stage")
                live, staged = await candidate.versions()
            if discard:
                await candidate.call("Discard")
                return f"The candidate {staged[:12]} is discarded." if staged else f"{model} has no candidate."
            if shadow:
                then = "`opcua-onnx status` shows its differences. End with --promote or --discard."
                return f"Version {staged[:12]} runs as a shadow of {model}, which serves {live[:12]}. {then}"
            await candidate.call("Promote")
            now, _ = await candidate.versions()
            if now == live:
                return f"{model} serves version {now[:12]}, as it did before."
            return f"{model} now serves version {now[:12]}." + bool(live) * f" Rollback returns to {live[:12]}."

    try:
        with _packed(files) if files else contextlib.nullcontext() as upload:
            click.echo(asyncio.run(act(upload)))
    except RefusalError as refusal:
        click.echo(f"{model}: {printable(str(refusal))}", err=True)
        context.exit(2)


@contextlib.contextmanager
def _packed(files: tuple[Path, ...]) -> Iterator[BinaryIO]:
    """One file goes as it is, and several as a ZIP."""
    if (size := sum(file.stat().st_size for file in files)) > MAX_UPLOAD_BYTES:
        raise RefusalError(f"the files have {size:,} bytes, and an upload may have {MAX_UPLOAD_BYTES:,}.")
    if not files[0].stat().st_size:
        raise RefusalError(f"{files[0]} is empty.")
    name, uses = Counter(file.name for file in files).most_common(1)[0]
    if uses > 1:
        raise RefusalError(f"{uses} files are named {name}, and the server tells them apart by that.")
    with files[0].open("rb") if len(files) == 1 else tempfile.TemporaryFile() as upload:
        if len(files) > 1:
            with zipfile.ZipFile(upload, "w", strict_timestamps=False) as archive:  # weights hardly compress
                for file in files:
                    archive.write(file, file.name)
            upload.seek(0)
        yield upload


async def _upload(candidate: RemoteCandidate, file: BinaryIO) -> None:
    columns = "Uploading", BarColumn(), DownloadColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task = progress.add_task("", total=os.fstat(file.fileno()).st_size)
        await candidate.upload(file, lambda size: progress.advance(task, size))
