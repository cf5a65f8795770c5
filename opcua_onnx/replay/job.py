"""One replay, from the configuration and the data to the result file and the report."""

import contextlib
import csv
import dataclasses
import importlib.util
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opcua_onnx.config import schema
from opcua_onnx.config.faults import Fault, FaultError, Report, suggest
from opcua_onnx.config.loader import Config
from opcua_onnx.core.plan import Plan
from opcua_onnx.core.quality import QUALITY_BAD, QUALITY_GOOD, QUALITY_UNCERTAIN, ErrorCode
from opcua_onnx.loading.models import Loaded, load_file, load_models, load_remote
from opcua_onnx.loading.startup import warn_if_not_served
from opcua_onnx.replay import results
from opcua_onnx.replay.csv.headings import find
from opcua_onnx.replay.csv.reading import Form, Notes, Progress, Sample, Signal
from opcua_onnx.replay.csv.recording import Recording
from opcua_onnx.replay.gaps import Gaps
from opcua_onnx.replay.player import Outcome, Player
from opcua_onnx.replay.scores import Score, as_output, truth_type

if TYPE_CHECKING:
    from opcua_onnx.replay.plot import Plot

_PICTURES = ("png", "svg", "pdf")


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """What `replay` was asked to do."""

    data: Path
    out: Path
    model: str | None = None
    form: Form = dataclasses.field(default_factory=Form)
    maps: Sequence[str] = ()  # DATAPOINT=COLUMN
    truths: Sequence[str] = ()  # OUTPUT=COLUMN
    compare: Path | None = None
    plot: Path | None = None
    run_every: int | None = None
    max_gap: float | None = None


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
    notes = Notes()
    name, settings, models = _load(job, config, notes)
    plan = models[0].plan
    truths = _truths(job.truths, plan)
    form = dataclasses.replace(job.form, columns=_pairs("--map", job.maps, list(plan.datapoints), "DATAPOINT"))
    recording = Recording(job.data, plan, list(truths.values()), form, notes, progress)
    kept = [table.file.path for table in recording.tables] + [config.path]
    kept += [config.resolve(each.file) for each in config.models.values() if each.file]
    kept += [config.resolve(path) for each in config.models.values() for path in each.files.values()]
    kept += [job.compare] if job.compare else []
    results.refuse_overwriting("--out", job.out, kept)
    if plan.collect_zone:
        _require_times(name, settings, recording)
    run_every = job.run_every or _collects_per_run(settings, plan, recording, notes)
    players = [Player(settings, loaded, recording.snapshots, run_every) for loaded in models]
    gaps = Gaps(recording, settings, plan, job.max_gap, notes)
    tallies = [_Tally(loaded, truths) for loaded in models]
    differences = [Score(output) for output in plan.outputs] if job.compare else []
    plot: Plot | None = None
    if job.plot:
        from opcua_onnx.replay import plot as plotting  # late: matplotlib is an extra

        results.refuse_overwriting("--plot", job.plot, [*kept, job.out])
        labels = [name, *([job.compare.name] if job.compare else [])]
        plot = plotting.Plot(plan, recording.signals, labels, {index: s.column for index, s in truths.items()})
    timed, rows = recording.main.times is not None, 0
    with contextlib.ExitStack() as stack:
        picture = stack.enter_context(results.completing(job.plot)) if job.plot else None
        partial = stack.enter_context(results.completing(job.out))
        writer = csv.writer(stack.enter_context(partial.open("w", encoding="utf-8", errors="replace", newline="")))
        compared = results.headings(plan.outputs, "compare.") if job.compare else []
        writer.writerow(["timestamp"] * timed + results.headings(plan.outputs) + compared)
        played = _play(recording, gaps, players)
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
            writer.writerow(cells)
            for index, difference in enumerate(differences):
                difference.add(outcomes[1].values[index], outcomes[0].values[index])
            if plot:
                plot.add(sample, outcomes, true)
        if plot and picture and job.plot:
            progress("drawing", 1)
            plot.save(picture, job.plot.suffix[1:].lower(), f"{name} on {job.data.name}")
    report = {"model": name, "data": recording.describe(), "out": str(job.out), "rows": rows}
    report |= {"runs": tallies[0].codes.total(), **tallies[0].summary()}
    if job.compare:
        apart = {output.name: score.summary() for output, score in zip(plan.outputs, differences, strict=True)}
        report["compare"] = tallies[1].summary() | {"difference": apart}
    return report | {"notes": notes.texts()}


def _play(recording: Recording, gaps: Gaps, players: list[Player]) -> Iterator[tuple[Sample, list[Outcome]]]:
    """It runs ahead of the result file, so an Outcome must hold all that the file needs of its run."""
    for sample in recording:
        gaps.cross(sample, players)
        yield sample, [outcome for player in players if (outcome := player.play(sample))]


def _misuse(option: str, cause: str, remedy: str) -> FaultError:
    return FaultError(Fault(option, None, cause, remedy))


def _require_times(name: str, settings: schema.Model, recording: Recording) -> None:
    file, reads = recording.main.file, f"the formulas of {name} read the time of each collect"
    if recording.main.times is None:
        raise file.fault(None, f"{reads}, and the rows have none", "Name the column of dates and times with --time.")
    has_windows = recording.snapshots and any(signal.window for signal in recording.signals)
    if has_windows and not (settings.collect and settings.collect.every):
        cause = f"{reads}, and a row here has only that of its window's newest"
        raise file.fault(None, cause, "Give the model `collect.every`, or replay data with a row for each collect.")


def _check_plot(path: Path | None) -> None:
    if path and path.suffix[1:].lower() not in _PICTURES:
        raise _misuse("--plot", f"{path} is not the name of a picture", "End it in .png, .svg or .pdf.")
    if path and not importlib.util.find_spec("matplotlib"):
        raise _misuse("--plot", "matplotlib is not installed", "Install it: pip install matplotlib.")


def _load(job: Job, config: Config, notes: Notes) -> tuple[str, schema.Model, list[Loaded]]:
    names = [*config.models, *config.invalid]
    name = job.model or (names[0] if len(names) == 1 else "")
    if not names or name in config.invalid:
        config.report.raise_faults()
    if name not in config.models:
        config.report.of_model(name).raise_faults()
        cause = f"{config.path} has no model `{name}`" if name else f"{config.path} has several models"
        raise _misuse("--model", cause, suggest(name, names))
    settings = config.models[name]
    report = config.report.of_model(name)
    for fault in config.report.faults:
        if fault.model != name:
            notes.add(f"the server would refuse {fault.file}:{fault.line}: {fault.cause}", "configuration")
    alone = Config(config.path, report, config.server, {name: _unchained(settings)})
    loaded = load_models(alone, remote=load_remote).get(name)
    report.raise_faults()
    assert loaded
    warn_if_not_served(config, name, loaded, report)
    if not loaded.plan.datapoints:
        raise _misuse("--model", f"{name} has no datapoints", "Only a model that takes data can be replayed.")
    models = [loaded, *([_load_other(job.compare, settings, loaded.plan, alone)] if job.compare else [])]
    for warning in report.warnings:
        notes.add(warning.cause)
    return name, settings, models


def _unchained(settings: schema.Model) -> schema.Model:
    """The model on its own: what would come from another model comes from a column."""
    collect = settings.collect and settings.collect.model_copy(update={"after_run": None})
    return _with_datapoints(settings, lambda _: {"source": None}).model_copy(update={"collect": collect})


def _with_datapoints(settings: schema.Model, changes: Callable[[str], dict[str, Any]]) -> schema.Model:
    def changed(owner: schema.Model | schema.Input) -> dict[str, Any]:
        return {"data_points": tuple(point.model_copy(update=changes(point.name)) for point in owner.data_points)}

    inputs = tuple(block.model_copy(update=changed(block)) for block in settings.inputs)
    return settings.model_copy(update={"inputs": inputs, **changed(settings)})


def _load_other(path: Path, settings: schema.Model, plan: Plan, config: Config) -> Loaded:
    # The variables keep their types, as they would if this file were swapped in.
    settings = _with_datapoints(settings, lambda name: {"data_type": plan.datapoints[name].data_type})
    settings = settings.model_copy(update={"file": path, "remote": None})
    report = Report(config.path)
    loaded = load_file(path, settings, config.server.max_tensor_bytes, report)
    if loaded is None:
        raise FaultError(*(dataclasses.replace(fault, file="--compare", place=None) for fault in report.faults))

    def nodes(each: Plan) -> dict[str, object]:
        outputs = {f"Outputs.{o.name}": (o.is_array, truth_type(o)) for o in each.outputs}
        return {**{f"Inputs.{point.name}": point.length for point in each.datapoints.values()}, **outputs}

    if changed := [name for name, kind in nodes(loaded.plan).items() if nodes(plan)[name] != kind]:
        cause = f"{path} would give {changed[0]} another type or length"
        raise _misuse("--compare", cause, "Give it a model of its own in the configuration, and replay that.")
    return loaded


def _pairs(option: str, texts: Sequence[str], names: list[str], what: str) -> dict[str, str]:
    """The name and the column may each hold an equals sign."""
    pairs: dict[str, str] = {}
    for text in texts:
        splits = [(text[:place], text[place + 1 :].strip()) for place, sign in enumerate(text) if sign == "="]
        known = [
            (names[found[0]], column) for name, column in splits if len(found := find(name, names)) == 1 and column
        ]
        if not known:
            left, right = splits[0] if splits else (text, "")
            remedy = f"Write it as {what}=COLUMN. " + (
                f"Try {right}={left}." if right in names else suggest(left, names)
            )
            raise _misuse(option, f"`{text}` does not give a {what.lower()} of the model and a column", remedy)
        if pairs.setdefault(*known[0]) != known[0][1]:
            raise _misuse(option, f"{known[0][0]} is given two columns", "Keep one.")
    return pairs


def _truths(texts: Sequence[str], plan: Plan) -> dict[int, Signal]:
    names, truths = [output.name for output in plan.outputs], {}
    for name, column in _pairs("--truth", texts, names, "OUTPUT").items():
        output = plan.outputs[names.index(name)]
        if output.is_array:
            raise _misuse("--truth", f"{name} is an array", "Add an output with the `index` of one element.")
        truths[names.index(name)] = Signal(name=name, column=column, data_type=truth_type(output), is_truth=True)
    return truths


def _collects_per_run(settings: schema.Model, plan: Plan, recording: Recording, notes: Notes) -> int:
    if recording.snapshots or recording.main.is_log:
        if plan.states:
            notes.add("state starts at zero: the live outputs are the same only if the log began after a Reset")
        return 1
    count = settings.run and settings.run.every_collects
    if count and count > 1:
        notes.add(f"one row in {count} is run, as `run.everyCollects` says; --run-every 1 runs each")
    elif plan.states and settings.run and settings.run.every:
        notes.add("each row is run, whatever `run.every` says; if the server runs less often, give --run-every")
    return count or 1
