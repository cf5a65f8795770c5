"""Reads a configuration. A wrong section is reported and left out, so that the others can still be checked."""

import contextlib
import gc
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from opcua_onnx.config import schema
from opcua_onnx.config.document import Block, read_document
from opcua_onnx.config.faults import Place, Report, suggest
from opcua_onnx.config.fields import Section
from opcua_onnx.config.fleets.for_each import expand
from opcua_onnx.config.fleets.links import merge_link
from opcua_onnx.config.limits import Budget
from opcua_onnx.config.rules import check_history, check_model, check_server

_S = TypeVar("_S", bound=Section)

_RESERVED = ("Models", "Plcs")
# With a fault in one of these, a model can still be checked against its model file, so that all faults come at once.
_DISPENSABLE = {(key,) for key in ("timeout", "maxAge", "collect", "run", "logger", "threads", "sessionOptions")}
_WANTED = {
    "int": "Give a whole number.",
    "float": "Give a number, with a point for decimals.",
    "finite": "Give a finite number.",
    "bool": "Give true or false.",
    "tuple": "Give a list: `[a, b]`, or lines that begin with `- `.",
    "dict": "Give keys with values: `{key: value}`, or indented lines.",
    "model": "Give keys with values: `{key: value}`, or indented lines.",
    "path": "Give a file's path.",
}


@dataclass(frozen=True, slots=True)
class Config:
    """The valid parts of a configuration, frozen. `report` gathers what is wrong with the rest.

    For a variant, use `dataclasses.replace`.
    """

    path: Path
    report: Report = field(compare=False)
    server: schema.Server = field(default_factory=schema.Server)
    models: Mapping[str, schema.Model] = field(default_factory=dict)
    plcs: Mapping[str, schema.Plc] = field(default_factory=dict)
    invalid: Mapping[str, Any] = field(default_factory=dict)  # the blocks of the models that were left out
    server_is_valid: bool = True
    document: Block | None = field(default=None, compare=False, repr=False)  # with `forEach` and `link` written out

    def __post_init__(self) -> None:
        for name in ("models", "plcs", "invalid"):
            if not isinstance(given := getattr(self, name), MappingProxyType):  # `replace` is called for each model
                object.__setattr__(self, name, MappingProxyType(dict(given)))

    def with_only(self, name: str, settings: schema.Model) -> "Config":
        """For a model that is served under other settings than it had here, or was added later."""
        return replace(self, models={name: settings})

    def resolve(self, path: Path) -> Path:
        return self.path.parent / path

    @property
    def data_dir(self) -> Path:
        return self.resolve(self.server.data_dir)


@contextlib.contextmanager
def _no_collections() -> Iterator[None]:
    """Loading makes many objects and no cycles. The garbage collector would take half its time, and find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_no_collections()
def load_config(path: Path) -> Config:
    """Raises FaultError only if the file cannot be read as YAML at all, or is past a limit."""
    report, budget, server, server_is_valid = Report(path), Budget(), None, True
    document = read_document(path, report, budget)
    for key in document.keys() - schema.Document.model_fields.keys():
        report.fault(document.places[key], f"unknown key `{key}`", suggest(key, schema.Document.model_fields))
    if document.get("server") is not None:
        before = len(report.faults)
        server = _validate(schema.Server, document, "server", report)
        # After a misspelt key, the default would be bound or written to in place of what was meant.
        server_is_valid = server is not None and check_server(server, report) and len(report.faults) == before
    if not document.get("models"):
        place = document.places.get("models", Place(1))
        report.fault(place, "there are no `models`", "Add one, or run `opcua-onnx init`.")
    models, plcs = expand([_entries(document, key, report) for key in ("models", "plcs")], report, budget)
    document.update({key: entries for key, entries in (("models", models), ("plcs", plcs)) if entries})
    report.models = set(models)
    _check_names(models, report)
    _check_names(plcs, report)
    _merge_links(models, plcs, report)
    valid, invalid = {}, {}
    for name in models:
        if name in _RESERVED:
            report.fault(models.places[name], f"`{name}` is the name of a folder", "Give the model another name.")
        model = _validate(schema.Model, models, name, report)
        if model and check_model(model, report):
            valid[name] = model
        else:
            invalid[name] = models[name]
    if server_is_valid and not (server and server.history):
        check_history(valid.values(), report)
    valid_plcs = {name: plc for name in plcs if (plc := _validate(schema.Plc, plcs, name, report))}
    report.faults[:] = dict.fromkeys(report.faults)  # a link's addresses are read again with its PLC
    return Config(path, report, server or schema.Server(), valid, valid_plcs, invalid, server_is_valid, document)


def _entries(document: Block, key: str, report: Report) -> Block:
    blocks = document.get(key) or Block(Place(1))
    if not isinstance(blocks, Block):
        report.fault(document.places[key], f"`{key}` must map names to settings", "Write `Name:` and indent its keys.")
        return Block(Place(1))
    return blocks


def _check_names(blocks: Block, report: Report) -> None:
    by_lower: dict[str, str] = {}
    for name in sorted(blocks):
        if not re.fullmatch(r"[\w-]+", name):
            remedy = "A name with $ needs `forEach`." if "$" in name else "Use letters, digits, _ and - only."
            report.fault(blocks.places[name], f"`{name}` cannot be a name here", remedy)
        # Windows would keep their logs and versions in one folder.
        elif (twin := by_lower.setdefault(name.lower(), name)) != name:
            report.fault(blocks.places[name], f"`{name}` and `{twin}` differ only in case", "Rename one of them.")


def _merge_links(models: Block, plcs: Block, report: Report) -> None:
    # A PLC that is missing because of a fault in its own `forEach` would bring one more fault for each model.
    all_plcs_made = not any(f.place and f.place.section == "plcs" for f in report.faults)
    for name, entry in models.items():
        if not isinstance(entry, Block) or entry.get("link") is None:
            continue
        link, lines = _validate(schema.Link, entry, "link", report), entry.pop("link")
        if link and isinstance(plcs.get(link.plc), Block):
            merge_link(name, lines, plcs[link.plc], report)
        elif link and link.plc not in plcs and all_plcs_made:
            remedy = suggest(link.plc, plcs) if plcs else "Add it under `plcs`, with its `endpoint`."
            report.fault(link.place("plc"), f"there is no PLC `{link.plc}`", remedy)


def _validate(kind: type[_S], parent: Block, key: str, report: Report) -> _S | None:
    try:
        return kind.model_validate(parent[key], context=report)
    except ValidationError as error:
        for details in error.errors():
            _report(details, parent, key, report)
        faulty = {details["loc"][:1] for details in error.errors()}
    if kind is not schema.Model or not faulty <= _DISPENSABLE:
        return None
    rest = Block(parent[key].place)
    rest.update({name: value for name, value in parent[key].items() if (name,) not in faulty})
    rest.places = parent[key].places
    return kind.model_validate(rest, context=Report(Path()))


def _report(details: ErrorDetails, parent: Block, top: str, report: Report) -> None:
    node: Any = parent
    place, key = parent.place, top
    for step in (top, *details["loc"]):
        key = step if isinstance(step, str) else key
        if isinstance(node, Block):
            if step not in node:
                step = next((typed for typed in node if typed.lower() == str(step).lower()), step)
            place, node = node.places.get(str(step), place), node.get(str(step))
        elif isinstance(node, list) and isinstance(step, int) and step < len(node):
            place, node = getattr(node[step], "place", place), node[step]
    kind, context, given = details["type"], details.get("ctx", {}), details["input"]
    if key == "range" and kind in ("missing", "too_long", "tuple_type"):
        report.fault(place, "`range` must have a low and a high end", "Give two numbers, as `[0, 120]`.")
    elif kind == "missing":
        report.fault(place, f"`{key}` is missing", f"Add `{key}:` with its value. See docs/configuration.md.")
    elif kind == "wrong":
        report.fault(place, f"`{key}` {context['cause']}", context["remedy"])
    elif kind == "too_short":
        if not given:  # pydantic counts only the valid entries, and the others have faults of their own
            report.fault(place, f"`{key}` is empty", "Give it at least one entry.")
    else:
        shown = f"`{given}`" if isinstance(given, str) else "empty" if given is None else "written like this"
        remedy = _WANTED.get(kind.split("_")[0], details["msg"].replace("Input should", "It must") + ".")
        report.fault(place, f"`{key}` cannot be {shown}", remedy)
