"""What is wrong with a file that a user gave us, gathered so that all of it is reported at once."""

import difflib
import enum
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Place(NamedTuple):
    """A line of a file and, in a configuration, the entry that it was read for.

    A line under a YAML anchor is read once for each alias, so it has a place in each entry that uses it.
    """

    line: int
    section: str = ""  # the key at the top: server, models or plcs
    entry: str = ""  # the key below that, such as a model's name

    def under(self, key: str, line: int) -> "Place":
        """The place of a key in the mapping that is here."""
        return Place(line, self.section, self.entry or key) if self.section else Place(line, key)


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
        return {key: getattr(self, key) for key in ("file", "line", "cause", "remedy", "model", "kind")}

    def __str__(self) -> str:
        where = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{where}: {self.cause}\n    {self.remedy}"


class FaultError(Exception):
    """Ends a command with exit status 2."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__("\n".join(dict.fromkeys(map(str, faults))))  # models that share an anchor share its message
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

    def fault(self, place: Place | None, cause: str, remedy: str, kind: FaultKind = FaultKind.SETTING) -> None:
        self.faults.append(Fault(self.file, place, cause, remedy, kind))

    def warn(self, place: Place | None, cause: str, remedy: str, kind: FaultKind = FaultKind.SETTING) -> None:
        self.warnings.append(Fault(self.file, place, cause, remedy, kind))

    def of_model(self, name: str) -> "Report":
        """A new report, with only the faults in this model's entry."""
        report = Report(Path(self.file))
        report.faults += [fault for fault in self.faults if fault.model == name]
        return report

    def raise_faults(self) -> None:
        if self.faults:
            raise FaultError(*sorted(dict.fromkeys(self.faults), key=lambda fault: fault.line or 0))


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A remedy for a name that is not among the choices."""
    by_lower = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(wrong.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]}?"
    names = list(by_lower.values())
    return f"Use one of: {', '.join(names[:24])}{', ...' if len(names) > 24 else ''}." if names else "Remove it."
