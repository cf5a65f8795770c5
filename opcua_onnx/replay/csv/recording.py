"""Everything that a model is replayed from: one export, or a log with a file for each input."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from opcua_onnx.core.plan import InputKind, InputPlan, Plan
from opcua_onnx.replay.csv.delimited import DELIMITERS
from opcua_onnx.replay.csv.reading import Form, Notes, Progress, Sample, Signal
from opcua_onnx.replay.csv.samples import Samples
from opcua_onnx.replay.csv.table import Table
from opcua_onnx.replay.csv.times import ORDERS
from opcua_onnx.storage.log_format import file_labels

_CELLS_AT_ONCE = 1024
_Item = TypeVar("_Item")


def _signals(inputs: Sequence[InputPlan], form: Form) -> list[Signal]:
    """A datapoint is read once, at its longest; twice only if it feeds both a window and something else."""
    found: dict[tuple[str, bool], Signal] = {}
    for block in sorted(inputs, key=lambda block: block.rows):
        windowed = block.kind is InputKind.TIME_SERIES
        for point in block.datapoints:
            if not point.constant:
                found[point.name, windowed] = Signal(
                    name=point.name,
                    column=form.columns.get(point.name, point.name),
                    data_type=point.data_type,
                    clamp=point.clamp,
                    length=point.length,
                    window=block.rows if windowed else None,
                    max_age=point.max_age,
                    optional=point.initial is not None,
                )
    return list(found.values())


def _log_files(path: Path, inputs: Sequence[InputPlan]) -> list[Path]:
    """Where the logger would have put each input, if `path` is named like one of them."""
    labels = file_labels(inputs)
    own = [label for label in labels if path.stem.endswith(f"_{label}")]
    # Of the inputs `x` and `raw_x`, the file S_raw_x.csv is the second's.
    start = path.stem.removesuffix(max(own, key=len)) if own else None
    return [path if start is None else path.with_stem(start + label) for label in labels]


class Recording:
    """The samples of an export or of a log, read from one file or from several side by side."""

    def __init__(
        self, path: Path, plan: Plan, truths: Sequence[Signal], form: Form, notes: Notes, progress: Progress
    ) -> None:
        inputs = [block for block in plan.blocks if block.datapoints]
        self._notes = notes
        self.main = Table(path, [*_signals(inputs, form), *truths], form, notes, progress)
        self.tables = [self.main]
        paths = _log_files(path, inputs)
        if self.main.is_log and len(set(paths)) > 1:
            self.tables = self._open_log(dict(zip(paths, inputs, strict=True)), truths, form, progress)
            self.main = self.tables[0]
        for table in self.tables:
            table.survey()
        remembers = bool(plan.states) or any(block.kind is InputKind.TIME_SERIES for block in inputs)
        self._samples = [Samples(table, form, notes, progress, remembers) for table in self.tables]
        self.signals = [signal for table in self.tables for signal in table.bound if not signal.is_truth]
        whole = {isinstance(span, list) for t in self.tables for signal, span in t.bound.items() if signal.window}
        self.snapshots = whole == {True} or (self.main.is_log and not whole)  # each row holds all that a run needs
        if len(whole) > 1:
            cause = "some time series have a column for each row of their window, and others have one column"
            raise self.main.file.fault(self.main.layout.line, cause, "Give all of them in the same form.")
        read = {signal.name for signal in self.signals}
        if not read:
            remedy = "Name the datapoints' columns with --map DATAPOINT=COLUMN."
            raise self.main.file.fault(self.main.layout.line, "no column belongs to a datapoint", remedy)
        for point in plan.datapoints.values():
            if point.name not in read and not point.constant:
                notes.add(f"{point.name} has no column, so it keeps its `initial` value and results are Uncertain")
            elif point.constant and point.name in form.columns:
                notes.add(f"--map has no effect on {point.name}, which is a `constant`")

    def _open_log(
        self, inputs: dict[Path, InputPlan], truths: Sequence[Signal], form: Form, progress: Progress
    ) -> list[Table]:
        given = self.main.file.path
        tables: list[Table] = []
        for path, block in inputs.items():
            signals = _signals([block], form)
            if path == given:
                tables.insert(0, Table(path, [*signals, *truths], form, self._notes, progress))
            elif signals and not path.exists():
                cause = f"this log has a file for each input, and that of {block.name} is missing"
                raise self.main.file.fault(None, cause, f"Put {path.name} beside it.")
            elif signals:
                tables.append(Table(path, signals, form, self._notes, lambda *_: None))
        return tables

    def __iter__(self) -> Iterator[Sample]:
        return self.in_batches(iter(self._samples[0]) if len(self._samples) == 1 else self._side_by_side())

    def in_batches(self, rows: Iterator[_Item]) -> Iterator[_Item]:
        """The same items, made dozens ahead: steps that take turns at each row drive each other out of the cache."""
        count = 1 + _CELLS_AT_ONCE // max(sum(len(table.names) for table in self.tables), 16)
        return itertools.chain.from_iterable(iter(lambda: list(itertools.islice(rows, count)), []))

    def _side_by_side(self) -> Iterator[Sample]:
        rows = itertools.zip_longest(*self._samples)
        for parts in rows:
            if None in parts:
                short = self.tables[parts.index(None)].file
                if next(rows, None):
                    raise short.fault(None, "it has fewer rows than the log's other files", "Copy the files again.")
                self._notes.add(f"the last row is left out: {short.path.name} lacks it")  # a kill between two writes
                return
            first = parts[0]
            for table, part in zip(self.tables[1:], parts[1:], strict=True):
                if part.moment != first.moment:
                    cause = f"the timestamp differs from that on line {first.line} of {self.main.file.path.name}"
                    raise table.file.fault(part.line, cause, "Use the files of one log, with all their rows.")
                first.values |= part.values
                first.logged = min(first.logged or 0, part.logged or 0)
            yield first

    def describe(self) -> dict[str, Any]:
        main = self.main
        columns = {}
        for table in self.tables:
            for signal, span in table.bound.items():
                ends = [span] if isinstance(span, int) else [span[0], span[-1]]
                if not signal.is_truth:
                    columns[signal.name] = " to ".join(dict.fromkeys(table.names[column] for column in ends))
        return {
            "files": [str(table.file.path) for table in self.tables],
            "form": "log" if main.is_log else "long" if main.is_long else "wide",
            "encoding": main.file.encoding.removesuffix("-sig"),
            "separator": DELIMITERS[main.layout.delimiter],
            "decimal": "point" if main.mark == "." else "comma",
            "headerLine": None if main.layout.headless else main.layout.line,
            "time": [main.layout.header[column] for column in main.times.columns] if main.times else [],
            "dateOrder": ORDERS.get(main.clock.order or ""),
            "quality": [grades.heading for grades in main.grades.values()],
            "columns": columns,
        }
