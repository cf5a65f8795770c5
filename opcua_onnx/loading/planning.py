"""Makes the plan of a model: its inputs, a trial run at their real shapes, and its outputs from what that gave."""

import contextlib
import time
import zoneinfo
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from opcua_onnx.backends.backend import REMOTE, Backend, ModelInfo, TensorInfo, limited
from opcua_onnx.backends.providers import CPU
from opcua_onnx.config import schema
from opcua_onnx.config.faults import FaultKind, Report, suggest
from opcua_onnx.config.rules import datapoints
from opcua_onnx.core.outputs import class_axis, transformed_type
from opcua_onnx.core.plan import InputPlan, OutputPlan, Plan, Policy, Transform
from opcua_onnx.core.quality import ErrorCode, RefusedError
from opcua_onnx.core.tensors.casts import CastError, parse
from opcua_onnx.core.tensors.fitting import alike, smallest, squeezed
from opcua_onnx.core.tensors.operand import DataType, Operand, Tensors, show_shape
from opcua_onnx.loading.baselines import plan_baseline
from opcua_onnx.loading.formulas.activity import plan_active
from opcua_onnx.loading.input_planning import InputPlanner, MismatchError, require_cast, require_form, signal_settings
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
        has_baseline=settings.baseline is not None,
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
            tensor = _tensor(output, settings, info)
            if inputs is not None and results is not None:
                outputs.append(_plan_output(output, tensor, results[tensor.name], inputs, info))
            elif tensor.shape is not None and not tensor.is_dynamic:
                # No trial, but the declaration can still show a fault.
                declared = Operand(require_form(tensor, info, output.place()), smallest(tensor.shape))
                _plan_output(output, tensor, declared, None, info)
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
        reads=frozenset[str]().union(*(block.features.reads for block in inputs if block.features)),
        time_zone=zoneinfo.ZoneInfo(settings.time_zone) if settings.time_zone else None,
    )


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
        report.fault(settings.place("inputs"), cause, remedy, FaultKind.MISMATCH)
        return None
    return {name: Operand(data_type, results[name].shape) for name, data_type in types.items()}


def _tensor(output: schema.Output, settings: schema.Model, info: ModelInfo) -> TensorInfo:
    states = {block.state_from for block in settings.inputs}
    choices = [name for name in info.outputs if name not in states] or list(info.outputs)
    place = output.place("tensor")
    if output.tensor is None and len(choices) > 1:
        cause = f"{info.file} has {len(choices)} outputs, and `{output.name}` names none"
        raise MismatchError(place, cause, f"Add `tensor:` with one of: {', '.join(choices)}.")
    name = output.tensor or choices[0]
    if name not in info.outputs:
        raise MismatchError(place, f"{info.file} has no output `{name}`", suggest(name, info.outputs))
    require_form(info.outputs[name], info, place)
    return info.outputs[name]


def _plan_output(
    output: schema.Output, tensor: TensorInfo, result: Operand, inputs: tuple[InputPlan, ...] | None, info: ModelInfo
) -> OutputPlan:
    subject = f"the output `{tensor.name}` of {info.file}"
    if result.data_type is DataType.STRING and (output.transform or output.above is not None):
        raise MismatchError(
            output.place(), f"{subject} is text", "Remove `transform` and `above`, or name another tensor."
        )
    follows_input = tensor.classes or any(other.is_dynamic or other.shape is None for other in info.inputs.values())
    varies = not result.size or (tensor.is_dynamic and not follows_input)
    count, several = result.size, any(isinstance(axis, int) and axis > 1 for axis in tensor.shape or ())
    reconstructs = None
    if output.transform is Transform.ARGMAX:
        classes = result.shape[class_axis(result.shape)] if result.shape else 1
        count, several = result.size // (classes or 1), False
        varies = varies and sum(axis != 1 for axis in tensor.shape or result.shape) > 1
        if output.labels and len(output.labels) != classes and result.size:
            cause = f"{subject} has {classes} classes, but there are {len(output.labels)} labels"
            raise MismatchError(output.place("labels"), cause, "Give one label for each class, in the model's order.")
    elif output.transform is Transform.RECONSTRUCTION_ERROR:
        count, several, varies = 1, False, False
        reconstructs = _reconstructed(output, result, inputs) if inputs is not None else None
    if output.index is not None and output.index >= count and not varies:
        cause = f"`index` {output.index} is past the end: {subject} gives {count} element{'s' * (count != 1)}"
        raise MismatchError(output.place("index"), cause, f"Indices count from 0: use 0 to {max(count - 1, 0)}.")
    index = output.index if output.class_ is None else _class_index(output, tensor, subject)
    natural = _natural_type(output, result.data_type)
    data_type = output.data_type or natural
    require_cast(output, natural, data_type)
    return OutputPlan(
        **signal_settings(output, data_type),
        tensor=tensor.name,
        tensor_type=result.data_type,
        is_array=index is None and (count > 1 or several or varies),
        transform=output.transform,
        labels=tuple(output.labels) if output.labels else None,
        reconstructs=reconstructs,
        index=index,
        above=output.above,
        hysteresis=output.hysteresis,
    )


def _class_index(output: schema.Output, tensor: TensorInfo, subject: str) -> int:
    place, classes = output.place("class"), [str(each) for each in tensor.classes or ()]
    if output.index is not None or output.transform not in (None, Transform.SOFTMAX):
        key = "index" if output.index is not None else f"transform: {output.transform}"
        raise MismatchError(place, f"`class` and `{key}` exclude each other", "Keep one of them.")
    if not classes:
        raise MismatchError(place, f"{subject} is not a ZipMap, so it names no classes", "Use `index`.")
    if output.class_ not in classes:
        raise MismatchError(place, f"{subject} has no class `{output.class_}`", suggest(output.class_ or "", classes))
    return classes.index(output.class_)


def _natural_type(output: schema.Output, tensor_type: DataType) -> DataType:
    """The data type of an output that names none."""
    if output.labels:
        return DataType.STRING
    if output.above is not None:
        return DataType.BOOL
    scaled = output.scale != 1 or output.offset != 0
    if tensor_type is DataType.STRING or not (
        scaled or output.transform in (Transform.SOFTMAX, Transform.RECONSTRUCTION_ERROR)
    ):
        return transformed_type(output.transform, tensor_type)
    return DataType.FLOAT if np.can_cast(tensor_type.dtype, np.float32) else DataType.DOUBLE


def _reconstructed(output: schema.Output, result: Operand, inputs: tuple[InputPlan, ...]) -> str:
    fed = [plan for plan in inputs if plan.datapoints and plan.fed.data_type is not DataType.STRING]
    same = [plan for plan in fed if squeezed(plan.fed.shape) == squeezed(result.shape)]
    same = same or [plan for plan in fed if alike(plan.fed.shape, result.shape)]
    if len(same) != 1:
        shapes = ", ".join(f"{plan.name} {show_shape(plan.fed.shape)}" for plan in fed)
        cause = (
            f"a reconstruction error needs exactly one input shaped like {show_shape(result.shape)}; there are {shapes}"
        )
        raise MismatchError(
            output.place("transform"), cause, "Name the tensor that reconstructs the input, with `tensor:`."
        )
    return same[0].name
