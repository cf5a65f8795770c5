"""The options that several commands share, and their two ways to report."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Table

from opcua_onnx.config.loader import Config, load_config
from opcua_onnx.core.text import printable

config_option = click.option(
    "-c",
    "--config",
    "path",
    type=click.Path(path_type=Path),
    default="config.yaml",
    show_default=True,
    help="The configuration.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")


def server_config(path: Path) -> Config:
    """For commands that need only the `server` section, and so work while a model is still wrong."""
    config = load_config(path)
    if not config.server_is_valid:
        config.report.raise_faults()
    return config


def print_json(report: Any) -> None:
    click.echo(json.dumps(report, indent=2, default=str))


def console() -> Console:
    """Names and values are text, never markup. Into a pipe, nothing is wrapped."""
    plain = Console(markup=False, highlight=False, emoji=False)
    if not plain.is_terminal:
        plain.width = 10_000
    return plain


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    grid = Table(box=None, pad_edge=False)
    for header in headers:
        grid.add_column(header, overflow="fold")
    for row in rows:
        grid.add_row(*(printable(str(cell), instead="?") for cell in row))
    return grid
