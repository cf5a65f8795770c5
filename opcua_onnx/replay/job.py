"""One replay, from the configuration and the data to the result file and the report."""

import contextlib
import csv
import importlib.util
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opcua_onnx.config.loader import Config
from opcua_onnx.core.quality import QUALITY_BAD, QUALITY_GOOD, QUALITY_UNCERTAIN, ErrorCode
from opcua_onnx.loading.models import Loaded
from opcua_onnx.replay import results
from opcua_onnx.replay.csv.reading import Progress
from opcua_onnx.replay.player import Outcome
from opcua_onnx.replay.scores import Score, as_output
from opcua_onnx.replay.session import Job, Session, misuse

if TYPE_CHECKING:
    from opcua_onnx.replay.plot import Plot

_PICTURES = ("png", "svg", "pdf")


class _Tally:
    """What one model gave."""

    def __init__(self, loaded: Loaded, truths: Iterable[int]) -> None:
        self.loaded = loaded
        self.codes: Counter[ErrorCode] = Counter()
        self.scores = {index: Score(loaded.plan.outputs[index]) for index in truths}

    def add(self, outcome: Outcome, truths: dict[int, Any]) -> None:
        self.codes[outcome.status.code] += 1
        if outcome.status.code is not ErrorCode.OVERDUE:
            for index, truth in truths.items():
                self.scores[index].add(outcome.values[index], truth)

    def summary(self) -> dict[str, Any]:
        info, outputs = self.loaded.backend.info, self.loaded.plan.outputs
        grades = {"good": QUALITY_GOOD, "uncertain": QUALITY_UNCERTAIN, "bad": QUALITY_BAD}
        return {
            "file": info.file,
            "digest": info.digest,
            "version": self.loaded.version.digest,
            **{name: sum(n for code, n in self.codes.items() if code.quality == q) for name, q in grades.items()},
            "errors": {code.label: count for code, count in sorted(self.codes.items()) if code},
            "truth": {outputs[index].name: score.summary() for index, score in self.scores.items()},
        }


def run_job(job: Job, config: Config, progress: Progress) -> dict[str, Any]:
    """Gives the report. After a FaultError, no file has changed."""
    _check_plot(job.plot)
    session = Session(job, config, progress)
    name, plan, models, truths, recording = (
        session.name,
        session.plan,
        session.models,
        session.truths,
        session.recording,
    )
    tallies = [_Tally(loaded, truths) for loaded in models]
    differences = [Score(output) for output in plan.outputs] if job.compare else []
    plot: Plot | None = None
    if job.plot:
        from opcua_onnx.replay import plot as plotting  # late: matplotlib is an extra

        results.refuse_overwriting("--plot", job.plot, [*session.kept, job.out])
        labels = [name, *([job.compare.name] if job.compare else [])]
        plot = plotting.Plot(plan, recording.signals, labels, {index: s.column for index, s in truths.items()})
    timed, rows = recording.main.times is not None, 0
    with contextlib.ExitStack() as stack:
        picture = stack.enter_context(results.completing(job.plot)) if job.plot else None
        partial = stack.enter_context(results.completing(job.out))
        writer = csv.writer(stack.enter_context(partial.open("w", encoding="utf-8", errors="replace", newline="")))
        compared = results.headings(plan.outputs, "compare.") if job.compare else []
        writer.writerow(
            ["timestamp"] * timed + results.headings(plan.outputs) + compared + results.HEALTH * bool(plan.baseline)
        )
        played = session.play()
        large = any(output.is_array for output in plan.outputs)
        for sample, outcomes in played if large else recording.in_batches(played):
            rows += 1
            if not outcomes:
                continue
            true = {index: as_output(sample.values[signal], plan.outputs[index]) for index, signal in truths.items()}
            cells = [sample.moment.text if sample.moment else ""] * timed
            for tally, outcome in zip(tallies, outcomes, strict=True):
                tally.add(outcome, true)
                cells += results.cells(tally.loaded.plan.outputs, outcome)
            writer.writerow(cells + results.health_cells(outcomes[0]) if plan.baseline else cells)
            for index, difference in enumerate(differences):
                difference.add(outcomes[1].values[index], outcomes[0].values[index])
            if plot:
                plot.add(sample, outcomes, true)
        if plot and picture and job.plot:
            progress("drawing", 1)
            plot.save(picture, job.plot.suffix[1:].lower(), f"{name} on {job.data.name}")
    report = {"model": name, "data": recording.describe(), "out": str(job.out), "rows": rows}
    labs = [{"lab": {lab.signal.name: lab.summary() for lab in each}} if each else {} for each in session.labs]
    report |= {"runs": tallies[0].codes.total(), **tallies[0].summary(), **labs[0]}
    if job.compare:
        apart = {output.name: score.summary() for output, score in zip(plan.outputs, differences, strict=True)}
        report["compare"] = tallies[1].summary() | labs[1] | {"difference": apart}
    return report | {"notes": session.notes.texts()}


def _check_plot(path: Path | None) -> None:
    if path and path.suffix[1:].lower() not in _PICTURES:
        raise misuse("--plot", f"{path} is not the name of a picture", "End it in .png, .svg or .pdf.")
    if path and not importlib.util.find_spec("matplotlib"):
        raise misuse("--plot", "matplotlib is not installed", "Install it: pip install matplotlib.")
