"""`opcua-onnx history`: exports a model's history as CSV."""

import contextlib
import csv
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import click
from pydantic import TypeAdapter, ValidationError
from rich.console import Console
from rich.progress import Progress

from opcua_onnx.cli.options import config_option, server_config
from opcua_onnx.config.faults import Fault, FaultError, suggest
from opcua_onnx.config.fields import Duration
from opcua_onnx.core.history import HistoryError
from opcua_onnx.replay.results import completing, refuse_overwriting
from opcua_onnx.storage.history.database import history_file
from opcua_onnx.storage.history.export import journal_rows, value_rows
from opcua_onnx.storage.history.reading import reading
from opcua_onnx.storage.log_format import iso_time


def _moment(option: str, text: str, now: int) -> int:
    with contextlib.suppress(ValidationError):
        return now - round(TypeAdapter(Duration).validate_python(text) * 1e6) * 1000
    try:
        return round(datetime.fromisoformat(text.strip()).timestamp() * 1e6) * 1000
    except (ValueError, OverflowError, OSError):
        examples = "a duration within a year, such as 7d or 90m, or a time, such as 2026-03-01T06:00"
        raise click.BadParameter(f"`{text}` is not {examples}.", param_hint=option) from None


@click.command()
@click.argument("model")
@click.option("--since", required=True, metavar="TIME", help="How long ago, such as 7d, or a time: 2026-03-01T06:00.")
@click.option("--until", metavar="TIME", help="Likewise; by default, now. A time without Z or an offset is local.")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The CSV file to write.")
@click.option("--journal", is_flag=True, help="Export the faults, alarms and swaps instead of the values.")
@config_option
def history(model: str, since: str, until: str | None, out: Path, journal: bool, path: Path) -> None:
    """Export a model's history as CSV. The server may be running or not."""
    now = time.time_ns() // 1000 * 1000
    first, last = _moment("--since", since, now), _moment("--until", until, now) if until else now
    if first >= last:
        raise click.BadParameter(f"it must lie before {iso_time(last)}.", param_hint="--since")
    file = history_file(server_config(path).data_dir)
    if not file.exists():
        cause = f"nothing has been recorded: there is no {file}"
        raise FaultError(Fault(str(path), None, cause, "Put `history: {}` under `server`, and start the server."))
    refuse_overwriting("--out", out, [path, file, Path(f"{file}-wal"), Path(f"{file}-shm")])
    try:
        with reading(file, now) as reader:
            keys, models = reader.keys(model), reader.models()
        if not keys:
            raise FaultError(Fault(str(file), None, f"it has no model `{model}`", suggest(model, models)))
        rows = journal_rows(file, model, first, last, now) if journal else value_rows(file, keys, first, last, now)
        count = _write(rows, out)
    except HistoryError as error:
        remedy = "Run this as the server's user. If the file is damaged, the server sets it aside."
        raise FaultError(Fault(str(file), None, f"it cannot be read: {error}", remedy)) from None
    click.echo(f"Wrote {out}: {count:,} rows, from {iso_time(first)} to {iso_time(last)}.", err=True)


def _write(rows: Iterator[list[str]], out: Path) -> int:
    screen, count = Console(stderr=True), 0
    with (
        completing(out) as partial,
        partial.open("w", encoding="utf-8-sig", newline="") as text,  # without the mark, Excel misreads all but ASCII
        Progress(console=screen, transient=True, disable=not screen.is_terminal) as progress,
    ):
        writer, task = csv.writer(text), progress.add_task("Exporting", total=None)
        for count, row in enumerate(rows):
            writer.writerow(row)
            if count % 10_000 == 1:
                progress.update(task, description=f"Exporting {row[0][:16]}")
    return count
