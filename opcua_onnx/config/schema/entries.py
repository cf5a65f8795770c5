"""The key that entries under `models` and `plcs` share."""

from typing import Annotated

from pydantic import WithJsonSchema

from opcua_onnx.config.fields import Section

_ROW = {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean", "null"]}}


class Entry(Section):
    """An entry with a name. The loader writes `forEach` out, so it is None in a loaded one."""

    for_each: Annotated[None, WithJsonSchema({"type": ["string", "array"], "items": _ROW, "minItems": 1})] = None
    """A CSV file or a list of mappings. Makes one entry for each row, with each $column replaced by its cell."""
