"""`opcua-onnx check`: finds every fault that a start would, without serving."""

import asyncio
import contextlib
import sys
from pathlib import Path
from typing import Any

import click

from opcua_onnx.access.certificates import read_identity
from opcua_onnx.access.trust import TrustList
from opcua_onnx.access.users import Users
from opcua_onnx.backends.remote.client import UnreachableError
from opcua_onnx.cli.options import config_option, console, json_option, print_json, table
from opcua_onnx.config.document import as_yaml
from opcua_onnx.config.faults import Fault, FaultError, FaultKind, Report, messages
from opcua_onnx.config.loader import Config, load_config
from opcua_onnx.core.formulas.features import Features
from opcua_onnx.core.formulas.scope import Formula
from opcua_onnx.core.plan import OutputPlan
from opcua_onnx.core.quality import RefusedError
from opcua_onnx.core.tensors.operand import show_shape
from opcua_onnx.loading.models import UNREACHABLE_REMEDY, Loaded, ask_remote, load_models
from opcua_onnx.loading.startup import warn_if_not_served
from opcua_onnx.system.logs import start_logging


@click.command()
@click.option(
    "--connect",
    is_flag=True,
    help="Also try every linked node on its PLC, without writing, and fail if an inference server is unreachable.",
)
@click.option(
    "--expanded",
    is_flag=True,
    help="Print the configuration with forEach and link written out. The report then goes to standard error.",
)
@config_option
@json_option
def check(connect: bool, expanded: bool, path: Path, as_json: bool) -> None:
    """Validate the configuration, and try each model."""
    try:
        config = load_config(path)
    except FaultError as error:
        if as_json:
            print_json({"ok": False, "faults": list(map(Fault.as_json, error.faults)), "warnings": [], "models": {}})
        raise
    if expanded and config.document and not as_json:
        click.echo(as_yaml(config.document).encode(), nl=False)  # as UTF-8, whatever the console's code page
        click.get_current_context().with_resource(contextlib.redirect_stdout(sys.stderr))
    unreachable: list[str] = []

    def try_remote(config: Config, name: str, report: Report) -> Loaded | None:
        try:
            return ask_remote(config, name, report)
        except RefusedError as refusal:
            if isinstance(refusal, UnreachableError):
                unreachable.append(name)
            # As with PLCs, a configuration can be checked away from the plant.
            tell = report.warn if name in unreachable and not connect else report.fault
            cause = f"{name} was not checked against its model: {refusal}"
            tell(config.models[name].place("remote"), cause, UNREACHABLE_REMEDY, FaultKind.UNREACHABLE)
            return None

    loaded = load_models(config, remote=try_remote)
    models = {name: _describe(model) for name, model in loaded.items()}
    for name, configured in loaded.items():
        warn_if_not_served(config, name, configured, config.report)
    _check_access(config)
    plcs = asyncio.run(_try_links(config, loaded)) if connect and not config.report.faults else {}
    report = config.report
    if as_json:
        faults, warnings = (list(map(Fault.as_json, each)) for each in (report.faults, report.warnings))
        found = {"models": models, "unreachable": unreachable, "plcs": plcs}
        found |= {"expanded": config.document} if expanded and config.document else {}
        print_json({"ok": not faults, "faults": faults, "warnings": warnings, **found})
    else:
        for name, model in models.items():
            _print_model(name, model)
        for name, counts in plcs.items():
            click.echo(f"{name}: {counts['sound']} of {counts['linked']} linked nodes are valid")
        for warning in messages(report.warnings):
            click.echo(f"warning: {warning}")
    report.raise_faults()
    if not as_json:
        unchecked = f" as far as it was checked: the inference server of {', '.join(unreachable)} was not reached"
        click.echo(f"{path} is valid{unchecked if unreachable else ''}.")


async def _try_links(config: Config, loaded: dict[str, Loaded]) -> dict[str, dict[str, int]]:
    from opcua_onnx.app import assemble, needed_credentials  # late: asyncua takes half a second to import
    from opcua_onnx.ua.links.links import try_link

    start_logging()
    credentials = needed_credentials(config)
    links = assemble(config, loaded, credentials).links
    valid = await asyncio.gather(*(try_link(link, config, credentials) for link in links))
    if credentials:  # a certificate that is trusted through its CA is known only now
        _warn_of_expiries(config, credentials.trust)
    return {link.name: {"sound": count, "linked": len(link.tags)} for link, count in zip(links, valid, strict=True)}


def _check_access(config: Config) -> None:
    try:
        if config.server.security:
            Users(config.data_dir).read()
        if config.server.security or any(plc.security.needs_certificate for plc in config.plcs.values()):
            identity = read_identity(config.data_dir)
            _warn_of_expiries(config, TrustList(config.data_dir, identity.certificate if identity else None))
    except FaultError as error:
        config.report.faults += error.faults


def _warn_of_expiries(config: Config, trust: TrustList) -> None:
    said = {warning.cause for warning in config.report.warnings}
    for _, cause, remedy in trust.expiries():
        if cause not in said:
            config.report.warn(config.server.place("security"), cause, remedy)


def _describe(loaded: Loaded) -> dict[str, Any]:
    info, plan = loaded.backend.info, loaded.plan
    return {
        "file": info.file,
        "digest": info.digest,
        "version": loaded.version.digest,
        "provider": info.provider,
        "secondsPerRun": loaded.seconds,
        "inputs": [
            {
                "name": block.name,
                "type": block.kind,
                "dataType": block.fed.data_type.name,
                "formed": (block.features.result if block.features else block.formed).shape,
                "shape": block.fed.shape,
                "declared": str(info.inputs[block.name]),
                "dataPoints": [point.name for point in block.datapoints],
                **(_describe_formulas(block.features) if block.features else {}),
            }
            for block in plan.inputs
        ],
        "outputs": [
            {
                "name": output.name,
                "dataType": output.data_type.name,
                "isArray": output.is_array,
                "tensor": output.tensor,
                "shape": plan.results[output.tensor].shape,
                "index": output.index,
                **_output_formulas(output),
            }
            for output in plan.outputs
        ],
    }


def _describe_formulas(features: Features) -> dict[str, Any]:
    def listed(formulas: tuple[tuple[str, Formula], ...]) -> list[dict[str, Any]]:
        return [
            {"name": name, "formula": " ".join(each.text.split()), "shape": each.form.shape, "form": str(each.form)}
            for name, each in formulas
        ]

    scaler = features.scaler and ("min and max" if features.scaler.to else "mean and std")
    return {"let": listed(features.steps), "features": listed(features.features), "scaler": scaler}


def _output_formulas(output: OutputPlan) -> dict[str, Any]:
    given = {"formula": output.formula, "above": output.above, "below": output.below}
    return {
        key: {"formula": " ".join(each.text.split()), "shape": each.form.shape, "form": str(each.form)}
        if isinstance(each, Formula)
        else {"formula": repr(each), "shape": (), "form": "a number"}
        for key, each in given.items()
        if each is not None
    }


def _input_rows(block: dict[str, Any]) -> list[tuple[str, ...]]:
    shapes = f"{block['type']} {show_shape(block['formed'])}, fed as {show_shape(block['shape'])}"
    rows: list[tuple[str, ...]] = [("  input", block["name"], shapes, f"to {block['declared']}")]
    for key, label in (("let", "    let"), ("features", "    feature")):
        rows += [(label, each["name"], each["form"], each["formula"]) for each in block.get(key, ())]
    return rows + [("    scaler", "", block.get("scaler") or "", "")] * bool(block.get("scaler"))


def _print_model(name: str, model: dict[str, Any]) -> None:
    click.echo(f"{name}: {model['file']} on {model['provider']}, {model['secondsPerRun'] * 1000:.3f} ms a run")
    rows = [row for block in model["inputs"] for row in _input_rows(block)]
    for o in model["outputs"]:
        part = "" if o["index"] is None else f"element {o['index']} of "
        rows.append(
            (
                "  output",
                o["name"],
                o["dataType"] + " array" * o["isArray"],
                f"from {part}{o['tensor']} {show_shape(o['shape'])}",
            )
        )
        rows += [
            (f"    {key}", "", o[key]["form"], o[key]["formula"]) for key in ("formula", "above", "below") if key in o
        ]
    grid = table([""] * 4, rows)
    grid.show_header = False
    console().print(grid)
