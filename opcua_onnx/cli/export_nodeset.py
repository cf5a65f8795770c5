"""`opcua-onnx export-nodeset`: writes the address space as a NodeSet2 file."""

from pathlib import Path

import click

from opcua_onnx.app import assemble
from opcua_onnx.cli.options import config_option
from opcua_onnx.config.loader import load_config
from opcua_onnx.loading.models import load_models, load_remote
from opcua_onnx.replay.results import completing
from opcua_onnx.ua import nodeset_export


@click.command("export-nodeset")
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--without-types", is_flag=True, help="For a tool that has already imported nodesets/OpcuaOnnx.NodeSet2.xml."
)
@config_option
def export_nodeset(out: Path, without_types: bool, path: Path) -> None:
    """Write the address space as a NodeSet2 file. OUT is for tools such as TIA Portal and UaModeler."""
    config = load_config(path)
    loaded = load_models(config, remote=load_remote)
    config.report.raise_faults()
    nodeset = nodeset_export.export_nodeset(assemble(config, loaded).server.space, with_types=not without_types)
    with completing(out) as partial:
        partial.write_bytes(nodeset)
    click.echo(f"Wrote {out}, with {', '.join(config.models)}.")
