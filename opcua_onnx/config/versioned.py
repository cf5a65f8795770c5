"""The settings that belong to a model's version: picked out, stored as JSON, and put back.

The schema says which they are, by the markers VERSIONED and SIDE_FILE on its fields. Nothing here names a key.
"""

import enum
import functools
import typing
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from opcua_onnx.config import schema
from opcua_onnx.config.fields import SIDE_FILE, VERSIONED, Section
from opcua_onnx.core.tensors.operand import DataType

_S = TypeVar("_S", bound=Section)
_Described = dict[tuple[type, str], Section]


def version_settings(model: schema.Model) -> dict[str, Any]:
    """As a configuration would give them, less those at their defaults: a key of a later release changes no digest."""
    model = _map_side_files(model, lambda name, _: Path(name))  # a side file counts by its content, not by its path
    return _dump_section(model, _described(model), whole=False)


def restored(model: schema.Model, stored: Mapping[str, Any], paths: Mapping[str, str]) -> schema.Model:
    """The model with what `version_settings` and `version_paths` gave for another. Raises ValidationError."""
    version = schema.Model.model_validate({**stored, "file": paths["file"]})
    return with_version_of(model, _map_side_files(version, lambda name, path: Path(paths.get(name, path))))


def with_version_of(model: schema.Model, other: schema.Model) -> schema.Model:
    """The model with the other's files and version settings. Its timers, units, ranges and the like stay."""
    if other is model:
        return model
    return _merge(model, other, _described(model), _described(other)).model_copy(update={"file": other.file})


def side_files(model: schema.Model) -> dict[str, Path]:
    """The configured paths of the files that go with the ONNX file, by the keys that lead to them: `files.fit`."""
    found: dict[str, Path] = {}
    _map_side_files(model, found.setdefault)
    return found


def version_paths(model: schema.Model) -> dict[str, str]:
    return {"file": str(model.file)} | {name: str(path) for name, path in side_files(model).items()}


class _Field(typing.NamedTuple):
    name: str
    key: str
    default: Any
    marked: bool  # else it holds sections that have marked fields
    is_side_file: bool


@functools.cache
def _fields(kind: type[Section], whole: bool = False) -> tuple[_Field, ...]:
    """Those that are marked or lead to marked ones. With `whole`, all: a marker covers what lies under it."""
    found = []
    for name, field in kind.model_fields.items():
        marked = whole or VERSIONED in field.metadata or SIDE_FILE in field.metadata
        if marked or any(map(_fields, _section_types(field.annotation))):
            default = field.get_default(call_default_factory=True)
            found.append(_Field(name, field.alias or name, default, marked, SIDE_FILE in field.metadata))
    return tuple(sorted(found, key=lambda field: field.key))


def _section_types(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _section_types(argument)


def _described(section: Section, found: _Described | None = None) -> _Described:
    """Each datapoint and output by the mention that has its settings. Another mention may be the bare name."""
    found = {} if found is None else found
    if section.named and "name" in vars(section):
        key = type(section), vars(section)["name"]
        if len(section.model_fields_set) > len(found.setdefault(key, section).model_fields_set):
            found[key] = section
    for field in _fields(type(section)):
        if not field.marked and isinstance(value := getattr(section, field.name), tuple):
            for item in value:
                _described(item, found)
    return found


def _full(section: _S, described: _Described) -> _S:
    return typing.cast(_S, described.get((type(section), vars(section).get("name", "")), section))


def _dump_section(section: Section, described: _Described, whole: bool) -> dict[str, Any]:
    values = vars(_full(section, described))
    return {
        key: _dump(value, described, marked)
        for name, key, default, marked, _ in _fields(type(section), whole)
        if (value := values[name]) is not default and value != default
    }


def _dump(value: Any, described: _Described, whole: bool) -> Any:
    """Every scalar becomes text, which is how the schema reads it. A mapping keeps its order."""
    if isinstance(value, str | int | float) and not isinstance(value, enum.Enum):  # first, since ABCs are slow to ask
        return str(value)
    if isinstance(value, Section):
        return _dump_section(value, described, whole)
    if isinstance(value, Mapping):
        return {key: _dump(item, described, whole) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_dump(item, described, whole) for item in value]
    if isinstance(value, DataType):
        return value.name
    return str(value.value if isinstance(value, enum.Enum) else value)


def _merge(own: _S, other: _S, own_described: _Described, other_described: _Described) -> _S:
    own, other, update = _full(own, own_described), _full(other, other_described), {}
    for field in _fields(type(own)):
        mine, theirs = getattr(own, field.name), getattr(other, field.name)
        if not field.marked and isinstance(theirs, tuple):
            theirs = tuple(
                _merge(_counterpart(item, position, mine), item, own_described, other_described)
                for position, item in enumerate(theirs)
            )
        elif not field.marked and mine is not None and theirs is not None:
            theirs = _merge(mine, theirs, own_described, other_described)
        if theirs != mine:
            update[field.name] = theirs
    return own.model_copy(update=update) if update else own


def _counterpart(item: _S, position: int, among: tuple[_S, ...]) -> _S:
    """A signal is found by its name, once `_merge` looks that up. An input's name is the model file's to change."""
    return item if item.named or position >= len(among) else among[position]


def _map_side_files(section: _S, change: Callable[[str, Path], Path], prefix: str = "") -> _S:
    update: dict[str, Any] = {}
    for field in _fields(type(section)):
        value, name = getattr(section, field.name), prefix + field.key
        if field.is_side_file and isinstance(value, Mapping):
            update[field.name] = {key: change(f"{name}.{key}", path) for key, path in value.items()}
        elif field.is_side_file and value is not None:
            update[field.name] = change(name, value)
        elif isinstance(value, Section):
            update[field.name] = _map_side_files(value, change, f"{name}.")
    return section.model_copy(update=update) if update else section
