"""What is wrong with a file that a user gave us, gathered so that all of it is reported at once."""

import enum
import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from opcua_onnx.core.suggestions import suggest as suggest  # formulas need it too


class Place(NamedTuple):
    """A line of a file and, in a configuration, the entry that it was read for.

    A line under a YAML anchor is read once for each alias, so it has a place in each entry that uses it.
    """

    line: int
    section: str = ""  # the key at the top: server, models or plcs
    entry: str = ""  # the key below that, such as a model's name
    table: str = ""  # the `forEach` list that the entry was made from
    row: int = 0  # in that list, from 1
    column: int = 0  # from 1; known only inside a formula

    def at(self, line: int) -> "Place":
        """Another line of the same entry."""
        return self if line == self.line else Place(line, self.section, self.entry, self.table, self.row)

    def under(self, key: str, line: int) -> "Place":
        """The place of a key in the mapping that is here."""
        if self.entry:
            return self.at(line)
        return Place(line, self.section, key) if self.section else Place(line, key)


class FaultKind(enum.StrEnum):
    """What is at fault. Code decides by this, never by a message's wording. `check --json` prints the values."""

    SYNTAX = "syntax"  # the file is not valid YAML
    SETTING = "setting"  # a key or a value, whatever the model file holds
    MODEL_FILE = "modelFile"  # the model file, or its stored version, does not load
    MISMATCH = "mismatch"  # the settings do not fit the model, or its trial run fails
    UNREACHABLE = "unreachable"  # an inference server or a PLC does not answer
    PORT_IN_USE = "portInUse"
    ENVIRONMENT = "environment"  # this computer lacks a provider, an address or an environment variable
    OTHER = "other"  # outside the configuration: an option, a data file, a certificate


@dataclass(frozen=True, slots=True)
class Fault:
    """One thing that is wrong: where, why, and what to do about it."""

    file: str
    place: Place | None
    cause: str
    remedy: str
    kind: FaultKind = FaultKind.OTHER

    @property
    def line(self) -> int | None:
        return self.place.line if self.place else None

    @property
    def model(self) -> str | None:
        """The model whose entry has the fault."""
        return self.place.entry or None if self.place and self.place.section == "models" else None

    def as_json(self) -> dict[str, str | int | None]:
        described = {key: getattr(self, key) for key in ("file", "line", "cause", "remedy", "model", "kind")}
        described |= {"column": self.place.column} if self.place and self.place.column else {}
        return described | {"row": self.place.row} if self.place and self.place.row else described

    def heading(self, other_rows: Sequence[int] = ()) -> str:
        """The file, the line, the cause, and the row of a `forEach`."""
        where = self.file if self.line is None else f"{self.file}:{self.line}"
        where += f":{self.place.column}" if self.place and self.place.column else ""
        if not self.place or not self.place.row:
            return f"{where}: {self.cause}"
        more = f" and {len(other_rows) - 5} more" if len(other_rows) > 5 else ""
        others = f"; also row{'s' * (len(other_rows) > 1)} {', '.join(map(str, other_rows[:5]))}{more}"
        return f"{where}: {self.cause} (row {self.place.row} of {self.place.table}{others if other_rows else ''})"

    def __str__(self) -> str:
        return f"{self.heading()}\n    {self.remedy}"


def messages(faults: Iterable[Fault]) -> list[str]:
    """One message for a fault that models share by an anchor, or that rows of a `forEach` have in the same line."""
    groups: dict[object, tuple[Fault, list[int]]] = {}
    seen: Counter[object] = Counter()
    for fault in dict.fromkeys(faults):
        if not fault.place or not fault.place.row:
            groups.setdefault(str(fault), (fault, []))
            continue
        # A cause quotes the row's cells, so it is the remedy that tells one kind of fault from another.
        remedy = re.sub(r"\d+", "", fault.remedy.replace(f"{fault.place.entry}.", "."))
        kind = fault.place.line, fault.place.table, fault.kind, remedy
        seen[kind, fault.place] += 1
        first, rows = groups.setdefault((kind, seen[kind, fault.place]), (fault, []))
        if first.place and first.place.row != fault.place.row:
            rows.append(fault.place.row)
    return [f"{fault.heading(list(dict.fromkeys(rows)))}\n    {fault.remedy}" for fault, rows in groups.values()]


class FaultError(Exception):
    """Ends a command with exit status 2."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__("\n".join(messages(faults)))
        self.faults = faults


class UnusableError(Exception):
    """A cause and a remedy from code that does not know which line of the configuration led to it."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}. {remedy}")
        self.cause, self.remedy = cause, remedy


class Report:
    """The faults and the warnings that have been found in one configuration so far."""

    def __init__(self, file: Path) -> None:
        self.file = str(file)
        self.faults: list[Fault] = []
        self.warnings: list[Fault] = []
        self.models: Container[str] = ()  # those that the file has, with `forEach` written out

    def fault(self, place: Place | None, cause: str, remedy: str, kind: FaultKind = FaultKind.SETTING) -> None:
        self.faults.append(Fault(self.file, place, cause, remedy, kind))

    def warn(self, place: Place | None, cause: str, remedy: str, kind: FaultKind = FaultKind.SETTING) -> None:
        self.warnings.append(Fault(self.file, place, cause, remedy, kind))

    def of_model(self, name: str) -> "Report":
        """A new report, with the faults in this model's entry or, if it is missing, in the `forEach` that made it."""
        report = Report(Path(self.file))
        report.faults += [fault for fault in self.faults if fault.model == name]
        if name not in self.models:
            patterns = (fault for fault in self.faults if fault.model and "$" in fault.model)
            report.faults += [fault for fault in patterns if name.startswith(str(fault.model).partition("$")[0])]
        return report

    def error(self) -> FaultError:
        return FaultError(*sorted(dict.fromkeys(self.faults), key=lambda fault: fault.line or 0))

    def raise_faults(self) -> None:
        if self.faults:
            raise self.error()
