"""A model's `link`, which is the same as lines under `plcs.<name>.read` and `write`."""

from opcua_onnx.config.document import Block
from opcua_onnx.config.faults import Report


def merge_link(model: str, link: Block, plc: Block, report: Report) -> None:
    """Add a valid link's lines to its PLC's entry. They keep their places, so their faults belong to the model."""
    for direction in ("read", "write"):
        if not (lines := link.get(direction)):
            continue
        if direction not in plc:
            plc.put(direction, Block(plc.place), link.places[direction])
        if not isinstance(merged := plc[direction], Block):
            continue  # the PLC's own fault
        for member, address in lines.items():
            path, place = f"{model}.{member}", lines.places[member]
            if member.startswith(f"{model}.") and not member.startswith(("Inputs.", "Outputs.")):
                remedy = f"Write {member.removeprefix(f'{model}.')}."
                report.fault(place, "a path under `link` does not begin with the model's name", remedy)
            elif path in merged:
                report.fault(
                    place, f"`{path}` is linked twice", f"Remove it here or on line {merged.places[path].line}."
                )
            else:
                merged.put(path, address, place)
