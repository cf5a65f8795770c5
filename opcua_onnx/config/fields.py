"""The kinds of value in a configuration, each read from text, and the base class of its sections."""

import enum
import functools
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    PrivateAttr,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo
from pydantic_core import PydanticCustomError

from opcua_onnx.config.document import Block, Text
from opcua_onnx.config.faults import Place, suggest
from opcua_onnx.core.tensors.operand import DataType

_DURATION = r"^(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+) ?(ns|us|µs|μs|ms|s|m|h|d)$"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_YEAR = 366 * 24 * 3600
_SPELLINGS = {"datapoints": "dataPoints"}

_Choice = TypeVar("_Choice", bound=enum.StrEnum)


def wrong(cause: str, remedy: str) -> PydanticCustomError:
    return PydanticCustomError("wrong", "{cause}", {"cause": cause, "remedy": remedy})


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise wrong("must be a single value", "Remove the list or the nested keys, or put the value in quotes.")
    return str(value)


def _whole(value: Any) -> Any:
    """`1e9` is a whole number to people, but not to pydantic."""
    is_power = isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d\d?", value)
    return f"{Decimal(value):f}" if is_power else value


def _duration(value: Any) -> float:
    match = re.match(_DURATION, _text(value).strip())
    if not match:
        raise wrong(
            f"is `{value}`, which is not a duration", "Give a number with ns, us, ms, s, m, h or d, such as 100ms."
        )
    seconds = float(f"{float(match[1]) * _SECONDS[match[2]]:.15g}")  # rounded, so that 700ms equals 0.7s
    if not 0 < seconds <= _YEAR:
        raise wrong(f"is `{value}`", "Give a duration above zero and within a year, such as 100ms.")
    return seconds


def _period(value: Any) -> float:
    if (seconds := _duration(value)) < 0.000999:
        raise wrong(f"is `{value}`, faster than a timer can tick", "Give 1ms or more. Send faster signals as arrays.")
    return seconds


def _data_type(value: Any) -> DataType:
    try:
        return DataType.named(_text(value))
    except ValueError:
        raise wrong(f"is `{value}`, which is not a data type", suggest(value, DataType.__members__)) from None


def _name(value: Any) -> str:
    if not _text(value).strip() or not value.isprintable():
        raise wrong(f"is {value!r}", "A name is printable text, and not empty.")
    return str(value)


def choice(kind: type[_Choice], **spellings: str) -> BeforeValidator:
    """One of an enumeration's values or other spellings, in any letter case."""
    known = {member.lower(): member for member in kind} | {key.lower(): kind(name) for key, name in spellings.items()}

    def read(value: Any) -> _Choice:
        if _text(value).lower() not in known:
            raise wrong(f"cannot be `{value}`", f"Use one of: {', '.join(kind)}.")
        return known[value.lower()]

    return BeforeValidator(
        read, json_schema_input_type=enum.StrEnum(kind.__name__, [(v, v) for v in (*kind, *spellings)])
    )


class Address(NamedTuple):
    """Where to listen or connect, and the text that it was read from."""

    host: str
    port: int
    url: str


def address(example: str, *schemes: str, port: int | None = None) -> Callable[[Any], Address]:
    """A URL with one of these schemes or, with none, `host:port`."""

    def read(value: Any) -> Address:
        try:
            parts = urlsplit(_text(value) if schemes else f"//{_text(value)}")
            found = parts.port if parts.port is not None else port or {"http": 80, "https": 443}.get(parts.scheme)
            if parts.hostname and found and parts.username is None and parts.scheme in (schemes or ("",)):
                parts.hostname.encode("idna")
                return Address(parts.hostname, found, str(value))
        except ValueError:
            pass
        raise wrong(f"is `{value}`, which is not an address", f"Write it like {example}.")

    return read


def _literal(value: Any) -> str | list[str]:
    """One value or a list, flattened. They stay text until their data type is known."""
    if not isinstance(value, list):
        return _text(value)
    return [text for item in value for text in (_literal(item) if isinstance(item, list) else [_text(item)])]


_SCALAR = ["string", "number", "boolean"]
AS_TEXT = WithJsonSchema({"type": "string"})
_AS_DURATION = WithJsonSchema({"type": "string", "pattern": _DURATION})
_TYPE_NAMES = [name for kind in DataType for name in dict.fromkeys((kind.name, kind.name.lower(), kind.value))]

Duration = Annotated[float, PlainValidator(_duration), _AS_DURATION]
Period = Annotated[float, PlainValidator(_period), _AS_DURATION]
TypeName = Annotated[DataType, PlainValidator(_data_type), WithJsonSchema({"enum": _TYPE_NAMES[:-1]})]
Name = Annotated[str, PlainValidator(_name), WithJsonSchema({"type": _SCALAR})]
Setting = Annotated[str, PlainValidator(_text), WithJsonSchema({"type": _SCALAR})]
Literal = Annotated[str | list[str], PlainValidator(_literal), WithJsonSchema({"type": [*_SCALAR, "array"]})]
Number = Annotated[float, Field(allow_inf_nan=False)]
Dimension = Annotated[int, Field(gt=0, le=0xFFFF_FFFF)]
Endpoint = Annotated[Address, PlainValidator(address("opc.tcp://127.0.0.1:4840", "opc.tcp", port=4840)), AS_TEXT]


class Marker(enum.Enum):
    """In a field's `Annotated`, at its top level. config/versioned.py acts on these."""

    VERSIONED = "the setting decides what the numbers mean, and so belongs to the model's version"
    SIDE_FILE = "a Path, or a Mapping of them, to a file that is stored and digested with the version"


VERSIONED, SIDE_FILE = Marker.VERSIONED, Marker.SIDE_FILE


@functools.cache
def _keys(kind: type[BaseModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in kind.model_fields.items()}


class Section(BaseModel):
    """A frozen part of the configuration. Two are equal if their values are, wherever and however they were written.

    An unknown key is reported and left out, so that checking can go on.
    """

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", use_attribute_docstrings=True, frozen=True)
    named: ClassVar[bool] = False  # whether a bare name may stand for the whole section
    _block: Block | None = PrivateAttr(default=None)  # what it was read from

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def _typed(self) -> Block:
        block: Block | None = (self.__pydantic_private__ or {}).get("_block")  # `self._block` takes 20 times as long
        return Block(Place(1)) if block is None else block

    def line(self, key: str = "") -> int:
        """For a message that refers to another line. A fault itself takes a `place`."""
        return self.place(key).line

    def place(self, key: str = "") -> Place:
        """Where this key is or, if it was not given, the section. A fault takes its line and its model from this."""
        block = self._typed()
        return block.places.get(key, block.place)

    def places(self, key: str) -> dict[str, Place]:
        """The place of each entry in the mapping under this key."""
        return getattr(self._typed().get(key), "places", {})

    def given(self) -> list[str]:
        """The keys that the file has, as opposed to those left at their defaults."""
        return list(self._typed())

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, data: Any, handler: Callable[[Any], Self], info: ValidationInfo) -> Self:
        if cls.named and isinstance(data, Text):
            name, data = data, Block(data.place)
            data["name"], data.places["name"] = name, name.place
        if not isinstance(data, Block):
            return handler(data)
        assert info.context
        keys = _keys(cls)
        block = Block(data.place)
        for typed, value in data.items():
            key, place = _SPELLINGS.get(typed, typed), data.places[typed]
            if key in block:
                remedy = f"Remove it here or on line {block.places[key].line}."
                info.context.fault(place, f"`{key}` is given twice", remedy)
            elif key not in keys:
                info.context.fault(place, f"unknown key `{typed}`", suggest(typed, keys))
            elif value is None:
                info.context.fault(place, f"`{key}` has no value", "Give it one (`{}` for the defaults), or remove it.")
            else:
                block[key], block.places[key] = _whole(value) if keys[key].annotation is int else value, place
        section = handler(block)
        section._block = block
        return section
