"""The kinds of value that hold formulas, and the keys of a `scaler` and of a parameter."""

import math
import zoneinfo
from collections import OrderedDict
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, PlainValidator, WithJsonSchema

from opcua_onnx.config.document import Block, Text
from opcua_onnx.config.faults import suggest
from opcua_onnx.config.fields import AS_TEXT, Name, Number, Section, Setting, wrong


def _formula(value: Any) -> str:
    """It stays the Text that was read, which knows its line."""
    if not isinstance(value, str):
        raise wrong("must be a formula", "Write one. Put it in single quotes if it begins with [ or {.")
    return value


def _numbers(value: Any) -> str | list[str]:
    if not isinstance(value, list):
        return _formula(value)
    return [text for item in value for text in (_numbers(item) if isinstance(item, list) else [_formula(item)])]


def _time_zone(value: Any) -> str:
    zones = zoneinfo.available_timezones() - {"localtime"}  # that one would differ from computer to computer
    if not isinstance(value, str) or value not in zones:
        city = [zone for zone in sorted(zones) if zone.lower().endswith(f"/{value}".lower())]
        near = suggest(city[0] if city else str(value), zones)
        remedy = near if near.endswith("?") else "Give an IANA name, such as Europe/Berlin or UTC."
        raise wrong(f"is `{value}`, which is not a time zone", remedy)
    return str(value)


_ONE = ["string", "number", "boolean"]
FormulaText = Annotated[str, PlainValidator(_formula), WithJsonSchema({"type": _ONE})]
# Unlike plain dicts, two of these differ if their order does. It is the order of the tensor's columns.
NamedFormulas = Annotated[Mapping[Name, FormulaText], AfterValidator(OrderedDict)]
Numbers = Annotated[str | list[str], PlainValidator(_numbers), WithJsonSchema({"type": [*_ONE, "array"]})]
TimeZone = Annotated[str, PlainValidator(_time_zone), AS_TEXT]


class Scaler(Section):
    """The scaling that the model was trained with: `mean` and `std`, or `min` and `max`."""

    mean: Numbers | None = None
    """Subtracted first. A list or a formula, with one number, one for each column, or one for each element."""
    std: Numbers | None = None
    """The divisor: a StandardScaler's scale_. 0 counts as 1."""
    min: Numbers | None = None
    """What becomes the low end of `to`: a MinMaxScaler's data_min_."""
    max: Numbers | None = None
    """What becomes the high end of `to`: a MinMaxScaler's data_max_."""
    to: tuple[Number, Number] | None = None
    """With min and max: the range to scale to. Default: [0, 1]."""


class Parameter(Section):
    """A number that formulas use, and that an operator may change while the server runs."""

    value: Number
    """What it is until it is written. Changing this replaces a written value."""
    range: tuple[Number, Number] | None = None
    """A write outside it is refused. Shown as EURange."""
    unit: Name | None = None
    """Shown as EngineeringUnits, such as degC, bar or %."""
    description: Setting | None = None

    def allows(self, number: float) -> bool:
        return math.isfinite(number) and (not self.range or self.range[0] <= number <= self.range[1])


def _as_keys(given: Any) -> Any:
    if not isinstance(given, Text):
        return given
    block = Block(given.place)
    block.put("value", given, given.place)
    return block


ParameterOrNumber = Annotated[Parameter, BeforeValidator(_as_keys, json_schema_input_type=Parameter | float)]
