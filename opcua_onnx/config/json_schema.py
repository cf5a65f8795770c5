"""The JSON Schema for editors. To renew it: python -m opcua_onnx.config.json_schema > config.schema.json"""

import json
import sys
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from opcua_onnx.config.schema import Document


class _Generator(GenerateJsonSchema):
    """Describes the file as people write it, where pydantic would describe the objects that it becomes."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])  # an optional key is left out, never null

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        described, default = self.generate_inner(schema["schema"]), schema.get("default")
        is_duration = "pattern" in described
        plain = isinstance(default, str | int | float)
        return described | {"default": f"{default:g}s" if is_duration else default} if plain else described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        keys = described["properties"]
        if "dataPoints" in keys:
            keys["datapoints"] = keys["dataPoints"]
        if getattr(schema["cls"], "named", False):  # `properties` and `required` bind only a mapping
            described["type"] = ["object", *keys["name"]["type"]]
        return described


def _in_any_case(node: Any) -> Any:
    """An editor offers the names of an enumeration, and accepts them in any letter case."""
    if isinstance(node, list):
        return list(map(_in_any_case, node))
    if not isinstance(node, dict):
        return node
    node = {key: _in_any_case(value) for key, value in node.items()}
    if isinstance(node.get("enum"), list):
        names = node.pop("enum")
        spellings = dict.fromkeys(name.lower() for name in names)
        pattern = "|".join("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in name) for name in spellings)
        node |= {"type": "string", "anyOf": [{"enum": names}, {"pattern": f"^({pattern})$"}]}
    return node


def _or_column(node: Any) -> Any:
    """Under `forEach`, a `$name` may stand for a number, a duration or a choice."""
    if isinstance(node, list):
        return list(map(_or_column, node))
    if not isinstance(node, dict):
        return node
    kind = node.get("type")
    if kind in ("integer", "number", "boolean") or (kind == "string" and node.keys() & {"pattern", "anyOf"}):
        notes = {key: value for key, value in node.items() if key in ("title", "description", "default")}
        rules = {key: value for key, value in node.items() if key not in notes}
        return notes | {"anyOf": [rules, {"$ref": "#/$defs/Column"}]}
    return {key: _or_column(value) for key, value in node.items()}


def json_schema() -> str:
    described = _in_any_case(Document.model_json_schema(schema_generator=_Generator))
    kinds = described["$defs"]
    kinds |= {name: _or_column(kind) for name, kind in kinds.items() if name not in ("Server", "Security", "Web")}
    kinds["Column"] = {"description": "A cell of `forEach`.", "type": "string", "pattern": r"\$\{?[A-Za-z_]"}
    head = {"$schema": _Generator.schema_dialect, "title": "opcua-onnx configuration"}
    return json.dumps(head | described | head, indent=2) + "\n"


if __name__ == "__main__":
    sys.stdout.write(json_schema())
