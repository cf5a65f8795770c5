"""A model with no configuration: which inputs look like constants or state, and at which shapes it runs."""

import difflib
import itertools
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from opcua_onnx.backends import providers
from opcua_onnx.backends.backend import TensorInfo
from opcua_onnx.backends.local import LocalBackend
from opcua_onnx.backends.model_file import ModelFile, read_model_file
from opcua_onnx.config import schema
from opcua_onnx.config.faults import Fault, FaultError, UnusableError
from opcua_onnx.core.plan import InputKind, InputPlan
from opcua_onnx.core.quality import RefusedError
from opcua_onnx.core.tensors.fitting import is_batch, squeezed
from opcua_onnx.core.tensors.operand import DataType, Operand, Shape
from opcua_onnx.loading.planning import try_out
from opcua_onnx.scaffold.graph_hints import Hints, read_hints

SEARCH_SECONDS = 20
_MAX_TRIED_BYTES = 16 * 2**20
_USUAL_SIZES = (32, 64, 128, 224, 256, 512, 1024, 2048, 4096, 3000, 16000)
_RATE = re.compile(r"^(sr|fs)$|rate", re.IGNORECASE)
_STATE = re.compile(r"state|hidden|cell|cache|mem|carry|past|present|^(h|c|hx|cx|hn|cn)(?![a-z])", re.IGNORECASE)
_DIRECTION = re.compile(r"init(ial)?|prev(ious)?|past|present|next|new|(in|out)(put)?|(?<=^[hc])[0nx]$|[\W_]")


@dataclass(slots=True)
class Survey:
    """What was found out about a model file by reading it and by trial runs."""

    file: ModelFile
    backend: LocalBackend
    hints: Hints
    plans: tuple[InputPlan, ...] = ()  # the inputs, as they were fed in the trial
    results: dict[str, Operand] = field(default_factory=dict)
    states: dict[str, str] = field(default_factory=dict)  # each state input, and its output
    unused: set[str] = field(default_factory=set)  # inputs that must be fed, but decide nothing
    tables: set[str] = field(default_factory=set)  # inputs whose open second axis takes one size only
    failure: str = ""  # why no trial run got through


def survey_model(path: Path) -> Survey:
    """FaultError if it cannot be loaded."""
    try:
        providers.check_install()
        file = read_model_file(path)
        backend = LocalBackend(file, schema.Model.model_construct(inputs=[], outputs=[]), str(path))
    except UnusableError as error:
        raise FaultError(Fault(str(path), None, error.cause, error.remedy)) from None
    survey, info = Survey(file, backend, read_hints(path)), backend.info
    survey.unused = {name for name in info.inputs if len(info.inputs) > 1 and _is_unused(name, survey.hints)}
    types = {name: tensor.data_type for name, tensor in info.outputs.items() if tensor.data_type}
    if not types or not all(tensor.data_type for tensor in info.inputs.values()):
        survey.failure = "a tensor has no OPC UA form"
        return survey
    deadline = time.monotonic() + SEARCH_SECONDS
    for plans in _candidates(survey):
        try:
            results, _ = try_out(backend, plans, list(types), 0)
        except RefusedError as refusal:
            if not survey.failure:
                survey.plans, survey.failure = plans, str(refusal)
            if time.monotonic() > deadline:
                break
        else:
            survey.plans, survey.failure = plans, ""
            survey.results = {name: Operand(kind, results[name].shape) for name, kind in types.items()}
            survey.states = _pair_states(survey)
            survey.tables = {plan.name for plan in plans if _is_table(survey, plan, list(types))}
            break
    return survey


def free_axes(tensor: TensorInfo) -> list[int]:
    """The dynamic axes, the batch aside. Where none is named like a batch, a dynamic first axis is taken for it."""
    declared = (None, None) if tensor.shape is None else tensor.shape
    free = [place for place, axis in enumerate(declared) if not isinstance(axis, int) and not is_batch(axis)]
    return free if any(map(is_batch, declared)) else [place for place in free if place]


def _is_table(survey: Survey, plan: InputPlan, fetched: list[str]) -> bool:
    """scikit-learn may export [?, ?] for a fixed number of features. A waveform would run at twice its length too."""
    if len(survey.plans) > 1 or free_axes(survey.backend.info.inputs[plan.name]) != [1] or len(plan.fed.shape) != 2:
        return False
    wider = Operand(plan.fed.data_type, (plan.fed.shape[0], 2 * plan.fed.shape[1]))
    try:
        try_out(survey.backend, (replace(plan, formed=wider, fed=wider),), fetched, 0)
    except RefusedError:
        return True
    return False


def _is_unused(name: str, hints: Hints) -> bool:
    """ML.NET keeps the training label as an input, and only echoes it."""
    fed = [sources for sources in hints.sources.values() if name in sources]
    return not fed or (name.lower() in ("label", "target") and all(sources == {name} for sources in fed))


def _constant(tensor: TensorInfo, survey: Survey, setting: int) -> int | None:
    """The value of an input that looks like a setting of the model rather than a signal."""
    if tensor.name in survey.unused or tensor.name == "token_type_ids":
        return 0
    assert tensor.data_type
    beside_signal = any(len(other.shape or ()) > 1 for other in survey.backend.info.inputs.values())
    whole = tensor.data_type.is_integer or tensor.data_type is DataType.BOOL
    if not (beside_signal and whole and tensor.shape in ((), (1,))):
        return None
    is_rate = _RATE.search(tensor.name) and tensor.data_type.dtype.itemsize > 1
    return survey.hints.compared.get(tensor.name, 16000 if is_rate else setting)


def _shape(tensor: TensorInfo, size: int, hints: Hints) -> Shape:
    declared = (None, None) if tensor.shape is None else tensor.shape
    shape = [axis if isinstance(axis, int) else 1 for axis in declared]
    for place in free_axes(tensor):
        channels = 3 if "channel" in str(declared[place]).lower() else size
        shape[place] = (place == 1 and hints.channels.get(tensor.name)) or channels
    return tuple(shape)


def _candidates(survey: Survey) -> Iterator[tuple[InputPlan, ...]]:
    """Every free axis gets the same size: the likeliest first, then the numbers in the graph, then any."""
    tensors, hints = survey.backend.info.inputs.values(), survey.hints
    dynamic = [tensor for tensor in tensors if free_axes(tensor)]
    if any(len(free_axes(tensor)) > 1 and len(tensor.shape or ()) == 4 for tensor in dynamic):
        likeliest = 224  # an image
    elif any(len(t.shape or ()) == 2 and t.data_type and t.data_type.is_float for t in dynamic):
        likeliest = 512  # a waveform
    else:
        stateful = any(hints.continues.values()) or any(_STATE.search(tensor.name) for tensor in tensors)
        likeliest = 1 if stateful and len(tensors) > 1 else 32
    usual = itertools.product((1, 0), (likeliest, *_USUAL_SIZES))
    # A size of 1 broadcasts against weights of any size, so it runs where it is wrong. The graph's own go first.
    own = itertools.product((1,), sorted(size for size in hints.sizes if 1 < size <= 65536))
    others = itertools.chain(own, ((1, 1), (0, 1)), itertools.product((1,), range(2, 2049)))
    tried: set[object] = set()
    for setting, size in itertools.chain(usual, others if dynamic else ()):
        fed = [
            (tensor.name, Operand(tensor.data_type, _shape(tensor, size, hints)), _constant(tensor, survey, setting))
            for tensor in tensors
            if tensor.data_type
        ]
        limit = _MAX_TRIED_BYTES if tried else schema.Server().max_tensor_bytes
        if tuple(fed) in tried:
            continue
        tried.add(tuple(fed))
        if big := [f"`{name}` is {operand}" for name, operand, _ in fed if operand.nbytes > limit]:
            survey.failure = survey.failure or f"{big[0]}, which is too large to try"
            continue
        yield tuple(
            InputPlan(
                name=name,
                kind=InputKind.TENSOR if value is None else InputKind.CONSTANT,
                formed=operand,
                fed=operand,
                value=None if value is None else operand.filled(value),
            )
            for name, operand, value in fed
        )


def _pair_states(survey: Survey) -> dict[str, str]:
    """Pair inputs with outputs of their type and shape: by the graph's own recurrence, by name, or else in order."""
    signals, hints = [plan for plan in survey.plans if plan.value is None], survey.hints
    ranked = []
    for (position, plan), (place, (name, result)) in itertools.product(
        enumerate(signals), enumerate(survey.results.items())
    ):
        matches = result.data_type is plan.fed.data_type and squeezed(result.shape) == squeezed(plan.fed.shape)
        if not matches or not hints.sources[name] - {plan.name}:  # a state takes in another input
            continue
        recurs = plan.name in hints.continues[name]
        named = bool(_STATE.search(plan.name) and _STATE.search(name))
        stems = [_DIRECTION.sub("", text.lower()) for text in (plan.name, name)]
        likeness = difflib.SequenceMatcher(None, stems[0], stems[1]).ratio() if all(stems) else 0
        related = named or (position > 0 and likeness == 1 and not stems[0].isdecimal())
        # By custom the signal is the first input, and the result the first output.
        trailing = position > 0 and place > 0 and result.size > 1 and plan.name in hints.sources[name]
        if recurs or related or trailing:
            ranked.append((not recurs, -likeness if related else 0, position, place, plan.name, name))
    states: dict[str, str] = {}
    for *_, state, output in sorted(ranked):
        if state not in states and output not in states.values() and len(states) < len(signals) - 1:
            states[state] = output
    return states
