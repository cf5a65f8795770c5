"""`opcua-onnx learn`: makes a model's baseline from healthy data."""

from pathlib import Path
from typing import Any

import click

from opcua_onnx.cli.data_options import data_options, print_reading, showing_progress
from opcua_onnx.cli.options import config_option, console, json_option, print_json, table
from opcua_onnx.config.loader import load_config
from opcua_onnx.replay import learning
from opcua_onnx.replay.session import Job

_FILE = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("data", type=_FILE)
@click.option("--model", metavar="NAME", help="The model of the configuration. Optional when there is one.")
@click.option("--out", type=_FILE, required=True, metavar="FILE.json", help="The file for the baseline.")
@data_options
@config_option
@json_option
def learn(path: Path, as_json: bool, **options: Any) -> None:
    """Make a model's baseline from healthy data.

    DATA is read as `replay` reads it. Bad and Inactive rows are skipped.
    """
    with showing_progress() as progress:
        report = learning.learn(Job(**options), load_config(path), progress)
    if as_json:
        print_json(report)
        return
    print_reading(report)
    if report["constant"]:
        click.echo(f"note: {', '.join(report['constant'])} never changed, so any change will count as novel")
    if report["percentiles"]:
        headings = ["Output", "lowest", *(f"{each:g} %" for each in learning.PERCENTILES[1:-1]), "highest"]
        rows = [(name, *(f"{value:.4g}" for value in found.values())) for name, found in report["percentiles"].items()]
        console().print(table(headings, rows))
    click.echo(
        f"Wrote the baseline of {len(report['inputs'])} inputs, from {report['used']:,} runs, to {report['out']}."
    )
    click.echo(f"Name it under {report['model']} as `baseline: {{file: ...}}`.")
