"""`opcua-onnx init`: writes a first configuration for a model file."""

import os
import re
from pathlib import Path

import click

from opcua_onnx.cli.options import config_option
from opcua_onnx.config.faults import Fault, FaultError, Place
from opcua_onnx.config.loader import load_config
from opcua_onnx.loading.formulas.files import conversion_line
from opcua_onnx.loading.input_planning import MismatchError, require_form
from opcua_onnx.loading.planning import make_plan
from opcua_onnx.scaffold.proposal import FILL_IN, propose
from opcua_onnx.scaffold.scalers import FORGOTTEN, find_scalers
from opcua_onnx.scaffold.survey import Survey, survey_model
from opcua_onnx.system.bundle import BUNDLE


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@config_option
def init(model: Path, path: Path) -> None:
    """Write a commented configuration for an ONNX model."""
    if os.path.lexists(path):
        raise FaultError(Fault(str(path), None, "it exists, and init never overwrites", "Name a new file with -c."))
    survey = survey_model(model)
    _require_servable(survey)
    text = f"# yaml-language-server: $schema={(BUNDLE / 'config.schema.json').as_uri()}\n"
    scalers = find_scalers(model)
    text += propose(survey, _model_name(model), _relative(model, path.parent), scalers)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(exist_ok=False)
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        path.unlink()  # half a file would stand in the way of the next try
        raise OSError(error.errno, error.strerror, str(path)) from None
    click.echo(f"Wrote {path}. Review its lines marked GUESS, then run: opcua-onnx check -c {path}")
    for number, line in enumerate(text.splitlines(), 1):
        if FILL_IN in line:
            click.echo(f"{path}:{number}: fill in{line.partition(FILL_IN)[2]}")
    click.echo(FORGOTTEN)
    for file, is_pickle in {each.path: not each.keys for each in scalers}.items():
        advice = f"If you trust it, convert it in Python:\n  {conversion_line(file)}" if is_pickle else "See `scaler`."
        click.echo(f"{file} may be one. {advice}")
    config = load_config(path)
    for settings in config.models.values():
        make_plan(settings, survey.backend, config.server.max_tensor_bytes, config.report)
    config.report.raise_faults()


def _require_servable(survey: Survey) -> None:
    """Every input must be fed, but one output is enough."""
    info = survey.backend.info
    outputs = [] if any(tensor.data_type for tensor in info.outputs.values()) else list(info.outputs.values())
    try:
        for tensor in (*info.inputs.values(), *outputs):
            require_form(tensor, info, Place(1))
    except MismatchError as error:
        raise FaultError(Fault(info.file, None, error.cause, error.remedy)) from None
    if survey.failure and not survey.plans:
        raise FaultError(Fault(info.file, None, survey.failure, "Write its configuration by hand: see docs/models.md."))


def _model_name(model: Path) -> str:
    name = re.sub(r"[^\w-]+", "_", model.stem)
    return "Model" if name in ("", "Models", "Plcs") else name


def _relative(model: Path, folder: Path) -> str:
    # Folders are resolved, since `..` leads out of a link's target. The file is not: its external data lies beside it.
    target = model.parent.resolve() / model.name
    try:
        return Path(os.path.relpath(target, folder.resolve())).as_posix()
    except ValueError:  # another drive, on Windows
        return target.as_posix()
