"""What is wrong with a file that a user gave us, gathered so that all of it is reported at once."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Fault:
    file: str
    line: int | None
    cause: str
    remedy: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.cause}\n    {self.remedy}"


class FaultError(Exception):
    """Ends a command with exit status 2."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__("\n".join(map(str, faults)))
        self.faults = faults


class UnusableError(Exception):
    """A cause and a remedy from code that does not know which line of the configuration led to it."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}. {remedy}")
        self.cause, self.remedy = cause, remedy


class Report:
    def __init__(self, file: Path) -> None:
        self.file = str(file)
        self.faults: list[Fault] = []
        self.warnings: list[Fault] = []

    def fault(self, line: int | None, cause: str, remedy: str) -> None:
        self.faults.append(Fault(self.file, line, cause, remedy))

    def warn(self, line: int | None, cause: str, remedy: str) -> None:
        self.warnings.append(Fault(self.file, line, cause, remedy))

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
