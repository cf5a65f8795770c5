"""Makes the plan of a model: its inputs, a trial run at their real shapes, and its outputs from what that gave."""

import contextlib
import time
import zoneinfo
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from opcua_onnx.backends.backend import REMOTE, Backend, ModelInfo, limited
from opcua_onnx.backends.providers import CPU
from opcua_onnx.config import schema
from opcua_onnx.config.alarms import alarms_of, delays_of
from opcua_onnx.config.faults import FaultKind, Report
from opcua_onnx.config.rules import datapoints
from opcua_onnx.core.plan import CorrectionPlan, InputPlan, OutputPlan, Plan, Policy
from opcua_onnx.core.quality import ErrorCode, RefusedError
from opcua_onnx.core.tensors.casts import CastError, parse
from opcua_onnx.core.tensors.fitting import alike, smallest
from opcua_onnx.core.tensors.operand import Operand, Tensors, show_shape
from opcua_onnx.loading.baselines import plan_baseline
from opcua_onnx.loading.formulas.activity import plan_active
from opcua_onnx.loading.input_planning import InputPlanner, MismatchError, require_form
from opcua_onnx.loading.output_planning import OutputPlanner, output_tensor
from opcua_onnx.loading.versions.version import configured_side_files

TRIAL_SECONDS = 60
COMPILING_TRIAL_SECONDS = 1800  # TensorRT and its like build their engine in the first run


def make_policy(settings: schema.Model) -> Policy:
    max_age, collect, run = settings.max_age, settings.collect or schema.Collect(), settings.run or schema.Run()
    if max_age is None and run.every:
        max_age = 3 * max(run.every, collect.every or 0)
    return Policy(
        max_age=max_age,
        compute_delay=max((block.compute_delay or 0 for block in settings.inputs), default=0),
        tolerate_missed=collect.tolerate_missed,
        keep_running=settings.logger.keep_running,
        collect_every=collect.every,
        on_change=collect.on_change,
        collects_itself=settings.collect is not None,
        run_every=run.every,
        collects_per_run=run.every_collects,
        max_gap=settings.max_gap,
        parameters=tuple((name, parameter.value) for name, parameter in settings.parameters.items()),
        corrections=tuple(
            CorrectionPlan(output.name, output.correct.gain, output.correct.limit, output.correct.max_delay)
            for output in settings.outputs
            if output.correct
        ),
        has_baseline=settings.baseline is not None,
        delays=delays_of(settings),
        alarms=alarms_of(settings),
        has_max_flat=any(point.max_flat for point in datapoints(settings).values()),
        can_idle=bool(settings.active or collect.after_run or any(p.source for p in datapoints(settings).values())),
    )


def make_plan(
    settings: schema.Model, backend: Backend, max_bytes: int, report: Report, side: Mapping[str, Path] | None = None
) -> Plan | None:
    """None if a fault was reported. RefusedError if a remote back end cannot be reached for the trial.

    `side` says where to read the model's `files`, if not at their configured paths.
    """
    info, before = backend.info, len(report.faults)
    side = configured_side_files(settings, Path(report.file).parent) if side is None else side
    planner = InputPlanner(settings, info, side, max_bytes, report)
    inputs = planner.plan()
    results = _trial(settings, backend, inputs, report) if inputs is not None else None
    outputs = []
    for output in settings.outputs:
        try:
            tensor = output_tensor(output, settings, info)
            if inputs is not None and results is not None:
                planned = OutputPlanner(output, tensor, results[tensor.name], info).plan(inputs, planner.names, report)
                outputs += [planned] if planned else []
            elif tensor.shape is not None and not tensor.is_dynamic:
                # No trial, but the declaration can still show a fault.
                declared = Operand(require_form(tensor, info, output.place()), smallest(tensor.shape))
                OutputPlanner(output, tensor, declared, info).plan(None, planner.names, report)
        except MismatchError as error:
            error.add_to(report)
    active = plan_active(settings.active, planner.names, report) if settings.active and planner.names else None
    if inputs is None or results is None:
        return None
    for block, plan in zip(settings.inputs, inputs, strict=True):
        result = results[plan.state_from] if plan.state_from else plan.fed
        if result.data_type is not plan.fed.data_type or not alike(result.shape, plan.fed.shape):
            cause = f"the state `{plan.name}` is {plan.fed}, but the output `{plan.state_from}` is {result}"
            remedy = "Name the output that holds this state's next value."
            report.fault(block.place("from"), cause, remedy, FaultKind.MISMATCH)
    if not report.faults[before:]:
        blocks = (*inputs, planner.own_points) if planner.own_points else inputs
        for output, output_plan in zip(settings.outputs, outputs, strict=True):
            _require_unaltered(output, output_plan, blocks, report)
    baseline = plan_baseline(settings, inputs, side, report)
    if len(report.faults) > before:
        return None
    return Plan(
        inputs=inputs,
        outputs=tuple(outputs),
        results=results,
        own_points=planner.own_points,
        active=active,
        baseline=baseline,
        reads=frozenset[str]().union(
            *(block.features.reads for block in inputs if block.features), *(each.reads for each in outputs)
        ),
        time_zone=zoneinfo.ZoneInfo(settings.time_zone) if settings.time_zone else None,
    )


def _require_unaltered(output: schema.Output, plan: OutputPlan, blocks: tuple[InputPlan, ...], report: Report) -> None:
    """An output's formula takes a datapoint from a buffer, which may hold it only after the cast to a tensor."""
    for name in sorted(plan.reads):
        holders = [(block, point) for block in blocks for point in block.datapoints if point.name == name]
        if holders and all(block.alters(point) for block, point in holders):
            block, point = holders[0]
            cause = f"{output.name} would get `{name}` only as the {block.formed.data_type.name} that the model is fed"
            remedy = "Feed it through `features`" if point.length else "Name it under the model's `dataPoints` too"
            report.fault(output.place(), cause, f"{remedy}, which keeps its own value.", FaultKind.MISMATCH)


def trial_feeds(inputs: tuple[InputPlan, ...], number: int, configured: bool = False) -> Tensors:
    """With `configured`, a datapoint that has an `initial` or a `constant` gives that in place of the number."""
    feeds = {plan.name: plan.fed.filled(number) if plan.value is None else plan.value for plan in inputs}
    for plan in (plan for plan in inputs if configured and plan.datapoints and not plan.features):
        rows = plan.formed.filled(number).reshape(plan.rows, -1)
        for column, point in enumerate(plan.datapoints):
            if point.initial is not None:
                held = point.data_type.tag_type.dtype
                own = np.array(point.initial, held, ndmin=1)[: plan.rows]
                rows[:, column] = point.conversion(plan.fed.data_type).array(own)
        feeds[plan.name] = plan.arrange(rows)
    return feeds


def _give_categories(feeds: Tensors, inputs: tuple[InputPlan, ...], info: ModelInfo) -> None:
    signals = {plan.name: plan.fed for plan in inputs if plan.value is None}
    for (name, column), category in info.categories.items():
        if name in signals:
            with contextlib.suppress(CastError, IndexError):  # then the trial itself tells
                feeds[name].flat[column] = parse(str(category), signals[name].data_type)


def try_out(
    backend: Backend, inputs: tuple[InputPlan, ...], fetched: list[str], timeout: float
) -> tuple[Tensors, float]:
    """Feed zeros; if that raises, ones; then any configured values. Gives the results and the seconds taken."""
    compiles = not backend.info.provider.startswith((CPU, REMOTE))
    limit = max(timeout, COMPILING_TRIAL_SECONDS if compiles else TRIAL_SECONDS)
    trials = [(0, False), (1, False)]
    if any(point.initial is not None for plan in inputs for point in plan.datapoints):
        trials.append((1, True))
    for trial in trials:
        feeds = trial_feeds(inputs, *trial)
        if not trial[1]:
            _give_categories(feeds, inputs, backend.info)
        with limited(limit) as attempt:
            try:
                start = time.perf_counter()
                return backend.run(feeds, fetched, attempt), time.perf_counter() - start
            except RefusedError as refusal:
                if attempt.abandoned:
                    raise RefusedError(ErrorCode.RUN_FAILED, f"it had not ended after {limit:g} s") from None
                if trial == trials[-1] or refusal.status.code is not ErrorCode.RUN_FAILED:
                    raise
    raise AssertionError("the last trial returns or raises")


def _trial(
    settings: schema.Model, backend: Backend, inputs: tuple[InputPlan, ...], report: Report
) -> dict[str, Operand] | None:
    types = {name: tensor.data_type for name, tensor in backend.info.outputs.items() if tensor.data_type}
    if not types:
        return None  # each configured output reports that its tensor has no form
    try:
        results, _ = try_out(backend, inputs, list(types), settings.timeout)
    except RefusedError as refusal:
        if refusal.status.code is not ErrorCode.RUN_FAILED:
            raise
        fed = ", ".join(f"{plan.name} {show_shape(plan.fed.shape)}" for plan in inputs)
        cause = f"{backend.info.file} did not get through a trial run on {fed}: {refusal}"
        remedy = "Give dynamic axes and constants the values that the model was made for."
        remedy += " Where a datapoint can be neither 0 nor 1, give it an `initial`."
        if settings.remote and (settings.remote.inputs or settings.remote.outputs):
            remedy = f"See that `remote.inputs` and `remote.outputs` are as the server has them. {remedy}"
        report.fault(settings.place("inputs"), cause, remedy, FaultKind.MISMATCH)
        return None
    return {name: Operand(data_type, results[name].shape) for name, data_type in types.items()}
