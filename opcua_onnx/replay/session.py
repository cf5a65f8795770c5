"""Recorded data and the model that it is played into, made ready. `replay` and `learn` both begin with this."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opcua_onnx.config import schema
from opcua_onnx.config.faults import Fault, FaultError, Report, suggest
from opcua_onnx.config.loader import Config
from opcua_onnx.config.versioned import side_files
from opcua_onnx.core.plan import Plan
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.loading.models import Loaded, load_file, load_models, load_remote
from opcua_onnx.loading.startup import warn_if_not_served
from opcua_onnx.loading.versions.version import Reader, Version
from opcua_onnx.replay import results
from opcua_onnx.replay.csv.headings import find
from opcua_onnx.replay.csv.reading import Form, Notes, Progress, Sample, Signal
from opcua_onnx.replay.csv.recording import Recording
from opcua_onnx.replay.gaps import Gaps
from opcua_onnx.replay.lab import LabColumn
from opcua_onnx.replay.player import Outcome, Player
from opcua_onnx.replay.scores import truth_type


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """What `replay` or `learn` was asked to do."""

    data: Path
    out: Path
    model: str | None = None
    form: Form = dataclasses.field(default_factory=Form)
    maps: Sequence[str] = ()  # DATAPOINT=COLUMN
    truths: Sequence[str] = ()  # OUTPUT=COLUMN
    labs: Sequence[str] = ()  # OUTPUT=COLUMN
    lab_delay: int | None = None  # rows
    compare: Path | None = None
    plot: Path | None = None
    run_every: int | None = None
    max_gap: float | None = None


class Session:
    """One model, with any that it is compared with, and the recording that feeds it."""

    def __init__(self, job: Job, config: Config, progress: Progress, learns: bool = False) -> None:
        """If it `learns`, no baseline is read, and every row leaves a Run. Raises FaultError."""
        notes, configured, fast = Notes(), config, not learns
        if learns:
            bare = {name: model.model_copy(update={"baseline": None}) for name, model in config.models.items()}
            config = dataclasses.replace(config, models=bare)
        name, settings, models = _load(job, config, configured, notes)
        plan = models[0].plan
        truths = _truths(job.truths, plan)
        form = dataclasses.replace(job.form, columns=_pairs("--map", job.maps, list(plan.datapoints), "DATAPOINT"))
        labs = _labs(job, plan)
        recording = Recording(job.data, plan, [*truths.values(), *labs], form, notes, progress)
        kept = [table.file.path for table in recording.tables] + [config.path]
        kept += [config.resolve(each.file) for each in config.models.values() if each.file]
        kept += [config.resolve(path) for each in config.models.values() for path in side_files(each).values()]
        kept += [job.compare] if job.compare else []
        results.refuse_overwriting("--out", job.out, kept)
        if plan.collect_zone:
            _require_times(name, settings, recording)
        run_every = job.run_every or _collects_per_run(settings, plan, recording, notes)
        self.players = [Player(settings, loaded, recording.snapshots, run_every, fast) for loaded in models]
        self.labs = [
            [LabColumn(signal, job.lab_delay or 0, player.model, Notes() if other else notes) for signal in labs]
            for other, player in enumerate(self.players)
        ]
        self._gaps = Gaps(recording, settings, plan, job.max_gap, notes)
        self.name, self.settings, self.plan, self.models, self.notes = name, settings, plan, models, notes
        self.truths, self.recording, self.kept = truths, recording, kept

    def play(self) -> Iterator[tuple[Sample, list[Outcome]]]:
        """It runs ahead of the result file, so an Outcome must hold all that the file needs of its run."""
        gaps, players, labs = self._gaps, self.players, [lab for each in self.labs for lab in each]
        for sample in self.recording:
            gaps.cross(sample, players)
            outcomes = [outcome for player in players if (outcome := player.play(sample))]
            for lab in labs:
                lab.follow(sample)
            yield sample, outcomes


def misuse(option: str, cause: str, remedy: str) -> FaultError:
    return FaultError(Fault(option, None, cause, remedy))


def _require_times(name: str, settings: schema.Model, recording: Recording) -> None:
    file, reads = recording.main.file, f"the formulas of {name} read the time of each collect"
    if recording.main.times is None:
        raise file.fault(None, f"{reads}, and the rows have none", "Name the column of dates and times with --time.")
    has_windows = recording.snapshots and any(signal.window for signal in recording.signals)
    if has_windows and not (settings.collect and settings.collect.every):
        cause = f"{reads}, and a row here has only that of its window's newest"
        raise file.fault(None, cause, "Give the model `collect.every`, or replay data with a row for each collect.")


def _load(job: Job, config: Config, configured: Config, notes: Notes) -> tuple[str, schema.Model, list[Loaded]]:
    names = [*config.models, *config.invalid]
    name = job.model or (names[0] if len(names) == 1 else "")
    if not names or name in config.invalid:
        config.report.raise_faults()
    if name not in config.models:
        config.report.of_model(name).raise_faults()
        cause = f"{config.path} has no model `{name}`" if name else f"{config.path} has several models"
        raise misuse("--model", cause, suggest(name, names))
    settings = config.models[name]
    report = config.report.of_model(name)
    for fault in config.report.faults:
        if fault.model != name:
            notes.add(f"the server would refuse {fault.file}:{fault.line}: {fault.cause}", "configuration")
    alone = Config(config.path, report, config.server, {name: _unchained(settings)})
    loaded = load_models(alone, remote=load_remote).get(name)
    report.raise_faults()
    assert loaded
    warn_if_not_served(config, name, _as_configured(loaded, configured, name), report)
    if not loaded.plan.datapoints:
        raise misuse("--model", f"{name} has no datapoints", "Only a model that takes data can be replayed.")
    models = [loaded, *([_load_other(job.compare, settings, loaded.plan, alone)] if job.compare else [])]
    for warning in report.warnings:
        notes.add(warning.cause)
    return name, settings, models


def _as_configured(loaded: Loaded, config: Config, name: str) -> Loaded:
    """A baseline that was not loaded still belongs to the configured version."""
    settings, version = config.models[name], loaded.version
    if not settings.baseline or loaded.plan.baseline:
        return loaded
    files = version.files | {"baseline.file": Reader().any_digest(config.resolve(settings.baseline.file))}
    return dataclasses.replace(loaded, version=Version.of(settings, version.model, files))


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
    settings = settings.model_copy(update={"file": path, "remote": None, "baseline": None})
    report = Report(config.path)
    loaded = load_file(path, settings, config.server.max_tensor_bytes, report)
    if loaded is None:
        raise FaultError(*(dataclasses.replace(fault, file="--compare", place=None) for fault in report.faults))

    def nodes(each: Plan) -> dict[str, object]:
        outputs = {f"Outputs.{o.name}": (o.is_array, truth_type(o)) for o in each.outputs}
        return {**{f"Inputs.{point.name}": point.length for point in each.datapoints.values()}, **outputs}

    if changed := [name for name, kind in nodes(loaded.plan).items() if nodes(plan)[name] != kind]:
        cause = f"{path} would give {changed[0]} another type or length"
        raise misuse("--compare", cause, "Give it a model of its own in the configuration, and replay that.")
    # It is fed the same columns, so the baseline that was checked for the first model is its own too.
    return dataclasses.replace(loaded, plan=dataclasses.replace(loaded.plan, baseline=plan.baseline))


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
            raise misuse(option, f"`{text}` does not give a {what.lower()} of the model and a column", remedy)
        if pairs.setdefault(*known[0]) != known[0][1]:
            raise misuse(option, f"{known[0][0]} is given two columns", "Keep one.")
    return pairs


def _truths(texts: Sequence[str], plan: Plan) -> dict[int, Signal]:
    names, truths = [output.name for output in plan.outputs], {}
    for name, column in _pairs("--truth", texts, names, "OUTPUT").items():
        output = plan.outputs[names.index(name)]
        if output.is_array:
            raise misuse("--truth", f"{name} is an array", "Add an output with the `index` of one element.")
        truths[names.index(name)] = Signal(name=name, column=column, data_type=truth_type(output), is_truth=True)
    return truths


def _labs(job: Job, plan: Plan) -> list[Signal]:
    if job.lab_delay is not None and not job.labs:
        raise misuse("--lab-delay", "there are no lab samples to delay", "Add --lab OUTPUT=COLUMN.")
    outputs, labs = {output.name: output for output in plan.outputs}, []
    for name, column in _pairs("--lab", job.labs, list(outputs), "OUTPUT").items():
        if not outputs[name].is_corrected:
            raise misuse("--lab", f"{name} has no `correct`", "Add `correct: {gain: 0.3}` to that output.")
        labs.append(Signal(name=name, column=column, data_type=DataType.DOUBLE, is_truth=True, is_lab=True))
    return labs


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
