"""`opcua-onnx replay`: runs recorded data through a model, and prints the report."""

from pathlib import Path
from typing import Any

import click

from opcua_onnx.cli.data_options import data_options, print_reading, showing_progress
from opcua_onnx.cli.options import config_option, console, json_option, print_json, table
from opcua_onnx.config.loader import load_config
from opcua_onnx.replay.job import run_job
from opcua_onnx.replay.session import Job

_FILE = click.Path(path_type=Path, readable=False)
_FIGURES = {"mae": "MAE", "rmse": "RMSE", "bias": "bias", "max": "largest"}


@click.command()
@click.argument("data", type=_FILE)
@click.option("--model", metavar="NAME", help="The model of the configuration. Optional when there is one.")
@click.option("--out", type=_FILE, required=True, help="The CSV file for the results.")
@click.option("--compare", type=_FILE, metavar="OTHER.onnx", help="Run this file too, beside the model's own.")
@click.option("--truth", "truths", multiple=True, metavar="OUTPUT=COLUMN", help="Report an output's MAE or accuracy.")
@click.option("--lab", "labs", multiple=True, metavar="OUTPUT=COLUMN", help="Correct an output by these lab samples.")
@click.option(
    "--lab-delay", type=click.IntRange(0, 1_000_000), metavar="ROWS", help="How late they arrive. Default: 0."
)
@click.option("--plot", type=_FILE, metavar="OUT.png", help="Draw the inputs and outputs.")
@data_options
@config_option
@json_option
def replay(path: Path, as_json: bool, **options: Any) -> None:
    """Run recorded data through a model, offline.

    DATA is one of the logger's files, or a plant's CSV export. --truth, --lab, --map, --where and --reset-on may be
    repeated.
    """
    job = Job(**options)
    with showing_progress() as progress:
        report = run_job(job, load_config(path), progress)
    if as_json:
        print_json(report)
    else:
        _print(report)


def _print(report: dict[str, Any]) -> None:
    print_reading(report)
    models = [report, *([report["compare"]] if "compare" in report else [])]
    rows = []
    for model in models:
        errors = ", ".join(f"{count:,} {label}" for label, count in model["errors"].items())
        counts = ", ".join(f"{model[grade]:,} {grade}" for grade in ("good", "uncertain", "bad"))
        click.echo(f"{model['file']}: {counts}" + f" ({errors})" * bool(errors))
        for name, lab in model.get("lab", {}).items():
            samples = f"{lab['accepted']:,} lab samples accepted and {lab['refused']:,} refused"
            click.echo(f"  {name}: {samples}; the last bias is {lab['bias']:+.4g}")
        rows += [
            (name, f"{model['file']} against the truth", *_figures(s, "accuracy")) for name, s in model["truth"].items()
        ]
    for name, score in models[-1].get("difference", {}).items():
        rows.append((name, f"{models[-1]['file']} against {report['file']}", *_figures(score, "the same in")))
    if rows:
        grid = table([""] * 4, rows)
        grid.show_header = False
        console().print(grid)
    click.echo(f"Wrote {report['runs']:,} rows to {report['out']}.")


def _figures(score: dict[str, Any], share: str) -> tuple[str, str]:
    texts = [f"{share} {score['accuracy']:.2%}"] if "accuracy" in score else []
    texts += [f"{label} {score[name]:.4g}" for name, label in _FIGURES.items() if score.get(name) is not None]
    return f"{score['rows']:,} rows", ", ".join(texts) or "no row has both values"
