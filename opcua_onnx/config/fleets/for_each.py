"""`forEach`: one entry under `models` or `plcs` becomes one for each row.

Cells go into the text of keys and values after the YAML has been parsed, so none can change its structure.
"""

from collections import Counter
from collections.abc import Iterator
from string import Template
from typing import Any

from opcua_onnx.config.document import Block, Text
from opcua_onnx.config.faults import Place, Report, UnusableError, suggest
from opcua_onnx.config.fleets.rows import Row, Table, read_table
from opcua_onnx.config.limits import MAX_COLUMNS, MAX_ENTRIES, SPLIT, Budget, TooLargeError

KEY = "forEach"


def expand(sections: list[Block], report: Report, budget: Budget) -> list[Block]:
    """Each section with its entries written out. Raises FaultError past a limit, before anything is written out."""
    patterns: list[dict[str, _Pattern]] = []
    for entries in sections:
        patterns.append({})
        count = 0
        for name, entry in entries.items():
            try:
                if isinstance(entry, Block) and KEY in entry:
                    patterns[-1][name] = pattern = _Pattern(name, entries.places[name], entry, report, budget)
                    count += max(len(pattern.table.rows) - 1, 0)
                if (count := count + 1) > MAX_ENTRIES:
                    raise TooLargeError(f"`{entries.place.section}` has more than {MAX_ENTRIES:,} entries", SPLIT)
            except TooLargeError as error:
                report.fault(entries.places[name], error.cause, error.remedy)
                raise report.error() from None
    return [_written_out(entries, found, report) for entries, found in zip(sections, patterns, strict=True)]


class _Pattern:
    """An entry that has `forEach`. If it or its list has a fault, the table has no rows."""

    def __init__(self, name: str, place: Place, entry: Block, report: Report, budget: Budget) -> None:
        self._name, self._place, self._report = name, place, report
        self._body = Block(entry.place)
        for key in entry:
            if key != KEY:
                self._body.put(key, entry[key], entry.places[key])
        self.table = Table("", [], [])
        before = len(report.faults)
        texts = [(name, place), *_texts(self._body, place)]
        uses, first_use = self._find_names(texts, budget)
        try:
            table = read_table(entry[KEY], uses.keys(), entry.places[KEY], report, budget)
        except TooLargeError:
            raise
        except UnusableError as error:
            report.fault(entry.places[KEY], error.cause, error.remedy)
            return
        for unknown in sorted(uses.keys() - table.columns):
            report.fault(first_use[unknown], f"{table.name} has no column `{unknown}`", _advice(unknown, table))
        if len(table.rows) > 1 and not Template(name).get_identifiers():
            remedy = f"Put a column in the name, as in {name}$id."
            report.fault(place, f"every row of {table.name} would make an entry named `{name}`", remedy)
        if len(report.faults) == before:
            cells = sum(uses[column] * len(cell) for row in table.rows for column, cell in row.cells.items())
            budget.spend(len(table.rows) * len(texts), len(table.rows) * sum(len(text) for text, _ in texts) + cells)
            self.table = table

    def _find_names(self, texts: list[tuple[str, Place]], budget: Budget) -> tuple[Counter[str], dict[str, Place]]:
        uses: Counter[str] = Counter()
        first_use: dict[str, Place] = {}
        budget.spend(sum(text.count("$") for text, _ in texts), 0)
        for text, place in texts:
            for match in Template.pattern.finditer(text):
                if name := match["named"] or match["braced"]:
                    uses[name] += 1
                    first_use.setdefault(name, place)
                    if len(uses) > MAX_COLUMNS:
                        raise TooLargeError(f"`{self._name}` uses more than {MAX_COLUMNS:,} columns", SPLIT)
                elif match["invalid"] is not None:
                    remedy = "Write $$ for a dollar sign. A column's name has only A to Z, digits and _."
                    self._report.fault(place, f"a $ in `{text[:200]}` is not followed by a name", remedy)
                    break
        return uses, first_use

    def entries(self) -> Iterator[tuple[str, Block, Place]]:
        in_name = Template(self._name).get_identifiers()
        for row in self.table.rows:
            name = Template(self._name).safe_substitute(row.cells)
            place = self._place._replace(entry=name, table=self.table.name, row=row.number)
            if row.flaw:
                self._report.fault(place, *row.flaw)
            elif in_name and not any(row.cells[column] for column in in_name):  # such as a row of totals
                self._report.fault(
                    place, f"this row has no `{in_name[0]}` to be named by", "Fill it in, or remove the row."
                )
            else:
                yield name, self._fill(self._body, row, place), place

    def _fill(self, value: Any, row: Row, within: Place) -> Any:
        if isinstance(value, Text):
            text = Text(_substitute(value, row))
            text.place = within.at(value.place.line)
            return text
        if isinstance(value, list):
            return [self._fill(item, row, within) for item in value]
        if value is None:
            return None
        block = Block(within.at(value.place.line))
        for typed, item in value.items():
            key, place = _substitute(typed, row), block.place.at(value.places[typed].line)
            if key in block:
                remedy = f"Remove it here or on line {block.places[key].line}."
                self._report.fault(place, f"`{key}` is given twice", remedy)
            else:
                block.put(key, self._fill(item, row, place), place)
        return block


def _substitute(text: str, row: Row) -> str:
    return Template(text).substitute(row.cells) if "$" in text else text


def _texts(value: Any, place: Place) -> Iterator[tuple[str, Place]]:
    """Every key and value. A list or a mapping counts as two empty texts, as it does in the limits."""
    yield from [(value, value.place)] if isinstance(value, Text) else [("", place)] * 2
    if isinstance(value, Block):
        for key, item in value.items():
            yield key, value.places[key]
            yield from _texts(item, place)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, place)


def _advice(unknown: str, table: Table) -> str:
    start = max((column for column in table.columns if unknown.startswith(column)), key=len, default="")
    if start:
        return f"If {start} is meant, write ${{{start}}}{unknown.removeprefix(start)}."
    return f"{suggest(unknown, table.columns[:MAX_COLUMNS])} For a dollar sign, write $$."


def _written_out(entries: Block, patterns: dict[str, _Pattern], report: Report) -> Block:
    result = Block(entries.place)
    for typed, typed_entry in entries.items():
        made = patterns[typed].entries() if typed in patterns else [(typed, typed_entry, entries.places[typed])]
        for name, entry, place in made:
            if first := result.places.get(name):
                other = f"row {first.row} of {first.table}" if first.row else f"line {first.line}"
                report.fault(place, f"`{name}` is also the name that {other} gives", "Give each entry its own name.")
            else:
                result.put(name, entry, place)
    return result
