"""What the configuration file now says that differs from what is being served.

Reading a thousand models takes seconds, so a child process does it. It is given a digest of each entry that is served,
and sends back only the entries that have another.
"""

import hashlib
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from opcua_onnx.config import schema
from opcua_onnx.config.faults import Fault
from opcua_onnx.config.fields import Section
from opcua_onnx.config.loader import Config, load_config
from opcua_onnx.config.rules import datapoints
from opcua_onnx.config.wiring import check_wiring, split_source

Lines = dict[tuple[str, str], dict[str, schema.NodePart]]  # one model's, by the PLC and `read` or `write`

_TABLES = ("read", "write")


@dataclass(slots=True)
class Digests:
    """Of the parts of one configuration. Comments, spelling and the order of entries do not count."""

    server: str = ""
    plcs: dict[str, str] = field(default_factory=dict)  # without their tables
    models: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)  # by model: its lines, and the PLCs that they lead to
    lines: dict[str, Lines] = field(default_factory=dict)  # only until `take` has ended

    def take(self, config: Config) -> Iterator[None]:
        """In short steps, between which the caller may do other work."""
        self.server = digest(config.server)
        for name, plc in config.plcs.items():
            self.plcs[name] = digest(_without_tables(plc))
            for table in _TABLES:
                for path, address in getattr(plc, table).items():
                    self.lines.setdefault(path.partition(".")[0], {}).setdefault((name, table), {})[path] = address
                    yield
        for name, model in config.models.items():
            lines = sorted(self.lines.get(name, {}).items())
            self.links[name] = digest([(key, self.plcs[key[0]], sorted(table.items())) for key, table in lines])
            self.models[name] = digest(model)
            yield
        self.lines = {}


class Differences(NamedTuple):
    """A valid configuration, less the entries that are known."""

    digests: Digests
    models: dict[str, bytes]  # the settings and the Lines of each, to be unpacked one by one
    plcs: dict[str, schema.Plc]  # without their tables
    follows: dict[str, set[str]]  # of all models that follow others
    warnings: list[Fault]

    def unpack(self, name: str) -> tuple[schema.Model, Lines]:
        return pickle.loads(self.models[name])  # type: ignore[no-any-return]


def digest(value: object) -> str:
    return hashlib.sha256(repr(_plain(value)).encode()).hexdigest()[:32]


def _plain(value: object) -> object:
    """A mapping keeps its order, which for `features` is that of the columns."""
    if value is None or isinstance(value, str | float | int):
        return value
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    if isinstance(value, Section):
        return list(map(_plain, vars(value).values()))
    return [(key, _plain(item)) for key, item in value.items()] if isinstance(value, Mapping) else value


def _without_tables(plc: schema.Plc) -> schema.Plc:
    """Also without the text that it was read from, which has them too."""
    return schema.Plc.model_construct(None, **vars(plc) | {table: {} for table in _TABLES})


def read_differences(path: Path, known: Digests) -> Differences | list[Fault]:
    """The faults, if there are any. Raises FaultError as `load_config` does."""
    config, found = load_config(path), Digests()
    check_wiring(config)
    report = config.report
    if config.server_is_valid and digest(config.server) != known.server:
        cause = "`server` has changed, which takes a restart"
        report.fault(config.server.place(), cause, "Undo that change for now, or restart the server.")
    if report.faults:
        return list(report.error().faults)
    lines = found.lines
    for _ in found.take(config):
        pass
    models = {
        name: pickle.dumps((model, lines.get(name, {})))
        for name, model in config.models.items()
        if (found.models[name], found.links[name]) != (known.models.get(name), known.links.get(name))
    }
    plcs = {name: _without_tables(plc) for name, plc in config.plcs.items() if found.plcs[name] != known.plcs.get(name)}
    follows = {name: others for name, model in config.models.items() if (others := _followed(model))}
    entries = models.keys() | plcs.keys()
    warnings = [each for each in report.warnings if each.place and each.place.entry in entries]
    return Differences(found, models, plcs, follows, warnings)


def _followed(model: schema.Model) -> set[str]:
    others = {split_source(point.source)[0] for point in datapoints(model).values() if point.source}
    return others | ({model.collect.after_run} if model.collect and model.collect.after_run else set())


def with_lines(plcs: Mapping[str, schema.Plc], lines: Mapping[str, Lines]) -> dict[str, schema.Plc]:
    """The PLCs, with these lines in place of all that those models had."""
    tables = {
        (name, table): {path: node for path, node in getattr(plc, table).items() if path.partition(".")[0] not in lines}
        for name, plc in plcs.items()
        for table in _TABLES
    }
    for own in lines.values():
        for key, table_lines in own.items():
            tables[key] |= table_lines
    return {
        name: plc.model_copy(update={table: tables[name, table] for table in _TABLES}) for name, plc in plcs.items()
    }
