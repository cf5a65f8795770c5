"""`learn`: from healthy data to a baseline, in memory that does not grow with the data."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from opcua_onnx.config.loader import Config
from opcua_onnx.config.versioned import side_files
from opcua_onnx.core.run import Run
from opcua_onnx.core.tensors.baseline import MAX_INPUTS, Baseline
from opcua_onnx.core.tensors.operand import Array, DataType
from opcua_onnx.core.trust.columns import Columns
from opcua_onnx.loading.baselines import as_json, meaning_of_inputs
from opcua_onnx.replay import results
from opcua_onnx.replay.csv.reading import Progress
from opcua_onnx.replay.session import Job, Session, misuse

MIN_ROWS, ROWS_FOR_EACH_INPUT = 200, 10
LIMIT_PERCENTILE = 99.5
PERCENTILES = (0, 0.1, 1, 50, 99, 99.9, 100)
MAX_SORTED = 2_000_000  # numbers from which percentiles are taken. Of more, every n-th row counts
_CHUNK = 4096  # rows


class _Table:
    """Rows of numbers, in a temporary file."""

    def __init__(self, file: IO[bytes], width: int) -> None:
        self._file, self._width, self.rows = file, width, 0

    def append(self, *parts: Any) -> None:
        self._file.write(np.concatenate(parts, dtype=np.float64).tobytes())
        self.rows += 1

    def chunks(self, step: int = 1) -> Iterator[Array]:
        self._file.seek(0)
        for first in range(0, self.rows, _CHUNK):
            yield np.frombuffer(self._file.read(8 * self._width * _CHUNK)).reshape(-1, self._width)[
                -first % step :: step
            ]


def learn(job: Job, config: Config, progress: Progress) -> dict[str, Any]:
    """Writes the baseline, and gives the report. After a FaultError, no file has changed."""
    session = Session(job, config, progress, learns=True)
    plan, columns = session.plan, Columns(session.plan.inputs)
    count = len(columns.names)
    if not 0 < count <= MAX_INPUTS:
        cause = f"{session.name} is fed {count} columns of numbers, and a baseline takes 1 to {MAX_INPUTS}"
        raise misuse("--model", cause, "For a waveform use `type: array`, or reduce the columns with `features`.")
    shown = [n for n, each in enumerate(plan.outputs) if not each.is_array and each.data_type is not DataType.STRING]
    with results.completing(job.out) as partial, tempfile.TemporaryFile(dir=job.out.parent) as file:
        table = _Table(file, count + len(shown))

        def take(run: Run | None) -> None:
            if run and run.status.code.quality:
                table.append(columns.take(run.feeds), [float(run.values[n]) for n in shown])

        session.players[0].model.publisher.on_publish.subscribe(take)
        rows = sum(1 for _ in session.play())
        if table.rows < (needed := max(MIN_ROWS, ROWS_FOR_EACH_INPUT * count)):
            cause = f"{table.rows:,} of its {rows:,} rows gave a usable run, and {count} inputs need {needed:,}"
            raise misuse(
                str(job.data), cause, "Give more healthy data. `opcua-onnx replay` shows why a row gives none."
            )
        progress("learning", 1)
        baseline, percentiles = _fit(table, columns.names, job.data)
        side = {key: config.resolve(path) for key, path in side_files(session.settings).items()}
        partial.write_text(as_json(baseline, meaning_of_inputs(session.settings, side), table.rows), "utf-8")
    labels = [f"{each:g}" for each in PERCENTILES]
    return {
        "model": session.name,
        "data": session.recording.describe(),
        "out": str(job.out),
        "rows": rows,
        "used": table.rows,
        "inputs": columns.names,
        "constant": [
            name for name, variance in zip(columns.names, baseline.covariance.diagonal(), strict=True) if not variance
        ],
        "percentiles": {
            plan.outputs[n].name: dict(zip(labels, found, strict=True))
            for n, found in zip(shown, percentiles.T.tolist(), strict=True)
        },
        "notes": session.notes.texts(),
    }


def _fit(table: _Table, names: tuple[str, ...], data: Path) -> tuple[Baseline, Array]:
    """The baseline, and the outputs' percentiles."""
    count, origin = len(names), next(table.chunks())[0, : len(names)]
    with np.errstate(all="ignore"):
        # From the first row, so that a constant input has a variance of exactly 0.
        mean = origin + sum((chunk[:, :count] - origin).sum(0) for chunk in table.chunks()) / table.rows
        covariance = np.zeros((count, count))
        for chunk in table.chunks():
            covariance += (centred := chunk[:, :count] - mean).T @ centred / (table.rows - 1)
    if not np.isfinite(covariance).all():
        raise misuse(
            str(data), "its numbers are too large for their variance to be computed", "Remove the absurd rows."
        )
    unscaled = Baseline(names, mean, covariance)
    step = 1 + table.rows * (next(table.chunks()).shape[1] - count + 1) // MAX_SORTED
    kept = np.concatenate(
        [np.column_stack((unscaled.novelties(c[:, :count]), c[:, count:])) for c in table.chunks(step)]
    )
    limit = max(float(np.percentile(kept[:, 0], LIMIT_PERCENTILE)), 1)  # 0, if every input is constant
    percentiles = (
        np.percentile(kept[:, 1:], PERCENTILES, axis=0) if kept.shape[1] > 1 else np.empty((len(PERCENTILES), 0))
    )
    return Baseline(names, mean, covariance, limit), percentiles
