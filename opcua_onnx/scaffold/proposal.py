"""Writes a first configuration for a surveyed model. Whatever the file does not settle is marked as a guess."""

import ast
import json
import math
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from opcua_onnx.backends.backend import TensorInfo
from opcua_onnx.core.plan import InputPlan
from opcua_onnx.core.tensors.fitting import fit, squeezed, transposed
from opcua_onnx.core.tensors.operand import DataType, Operand, Shape, show_shape
from opcua_onnx.core.text import printable
from opcua_onnx.loading.formulas.files import conversion_line
from opcua_onnx.scaffold.scalers import FORGOTTEN, Found
from opcua_onnx.scaffold.survey import Survey, free_axes

GUESS, FILL_IN = "# GUESS:", "# FILL IN:"
_MOST_TAGS = 64  # more elements than this are unlikely to be a tag each
_LONGEST_SERIES = 512  # longer windows are mostly sampled too fast for a collect each


def propose(survey: Survey, name: str, file: str, scalers: list[Found]) -> str:
    """`scalers` lie beside the model."""
    lines = [
        "# Written by `opcua-onnx init`. Review each guess, give the datapoints and outputs your plant's names,",
        "# then run `opcua-onnx check` and `opcua-onnx serve`. The keys are explained in docs/models.md.",
        "server:",
        "  endpoint: opc.tcp://127.0.0.1:4840  # any address but loopback needs a `security` section",
        "  history: {keep: 30d}  # of outputs and faults, in at most 2 GB: see docs/history.md",
        "",
        "models:",
        f"  {_text(name)}:",
        f"    file: {_text(file)}",
        "    maxAge: 1h  # an older result is no longer Good: make it a little more than the time between two runs",
        "    # Clients call Collect and Run. To have the server do it, at the rate that the model was trained for:",
        "    # collect: {every: 100ms}",
        "    # run: {everyCollects: 1}",
        "    inputs:" if survey.plans else "    inputs: []",
    ]
    if survey.failure:
        lines.append(f"      {FILL_IN} sizes and constants that the model accepts. With these, {survey.failure}")
    taken: set[str] = set()
    scaler = None
    for plan in survey.plans:
        tensor = survey.backend.info.inputs[plan.name]
        lines.append(f"      - name: {_text(plan.name)}  # {tensor}")
        lines += [f"        {line}" for line in _input(survey, plan, tensor, taken)]
        if not scaler and (scaler := _fitting_scaler(survey, plan, tensor, scalers)):
            keys = ", ".join(f"{key}: {_text(formula)}" for key, formula in scaler.keys.items())
            lines.append(
                f"        {GUESS} {scaler.path.name} may be its scaler. If so, remove the # from `scaler` and `files`"
            )
            lines.append(f"        # scaler: {{{keys}}}")
    if scaler:
        lines.append(f"    # files: {{fit: {_text(str(PurePosixPath(file).with_name(scaler.path.name)))}}}")
    for pickle in (each.path for each in scalers if not each.keys and not scaler):
        lines.append(
            f"    {GUESS} {pickle.name} may be the scaler. If you trust it, run this in Python, then init again:"
        )
        lines.append(f"    #   {conversion_line(pickle)}")
    lines.append(f"    # {FORGOTTEN} See docs/preprocessing.md.")
    lines.append("    outputs:  # add `index: 0` for one element as a scalar")
    lines += [f"      {line}" for line in _outputs(survey)]
    return "".join(printable(line, instead="") + "\n" for line in lines)


def _fitting_scaler(survey: Survey, plan: InputPlan, tensor: TensorInfo, scalers: list[Found]) -> Found | None:
    """The first with a number for each column of this input, or for each element."""
    if plan.name in survey.states or plan.value is not None or not plan.fed.data_type.is_float:
        return None
    formed = _form(survey, plan.fed, tensor)[1]
    return next((each for each in scalers if each.keys and each.size in (math.prod(formed), *formed[-1:])), None)


def _text(text: str) -> str:
    """Quoted wherever any YAML reader could take it for something else."""
    plain = re.fullmatch(r"(\.\./)*[A-Za-z_][\w./-]*", text) and not re.fullmatch(
        "y|n|yes|no|on|off|true|false|null", text.lower()
    )
    return text if plain else json.dumps(text, ensure_ascii=False)


def _list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_text, texts))}]"


def _unique(name: str, taken: set[str]) -> str:
    name = printable(name, instead="").strip() or "_"
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _input(survey: Survey, plan: InputPlan, tensor: TensorInfo, taken: set[str]) -> list[str]:
    sized = f"  {GUESS} the size is open; use the one that the model was trained on" if free_axes(tensor) else ""
    shape = [f"shape: {show_shape(plan.fed.shape)}{sized}"] if sized else []
    if plan.name in survey.states:
        output = survey.states[plan.name]
        return [f"type: state  {GUESS} {output} looks like its next value", f"from: {_text(output)}", *shape]
    if plan.value is not None:
        value = json.dumps(plan.value.item(0) if plan.value.size else 0)
        if plan.name in survey.unused:
            return [f"type: constant  {GUESS} no prediction depends on it", f"value: {value}", *shape]
        note = f"{FILL_IN} the value that the model was made for; this one is a placeholder"
        return [f"type: constant  {GUESS} it looks like a setting, not a signal", f"value: {value}  {note}", *shape]

    kind, formed, first = _form(survey, plan.fed, tensor)
    count = 1 if kind == "tensor" else formed[-1]
    lines = [f"type: {kind}  {GUESS} {_MEANINGS[kind]}"]
    if kind == "tensor":
        lines.append(f"shape: {show_shape(formed)}{sized}")
        if len(formed) == 4 and formed[1] in (3, 4) and formed[3] > 4:
            pixels = show_shape((formed[0], *formed[2:], formed[1]))
            lines.append(f"{GUESS} clients write plane by plane. For pixel by pixel: shape: {pixels}, layout: nchw")
    elif kind != "scalar":
        lines.append(f"size: {formed[0]}{sized}")
        if count > 1:
            layout, order = (
                ("channelsFirst", "channels, then time") if first else ("channelsLast", "time, then channels")
            )
            lines.append(f"layout: {layout}  {GUESS} the model's axes are {order}")
    elif tensor.name in survey.tables:
        lines.append(f"{GUESS} the number of datapoints is open, and the model ran with {count}")
    elif sized:
        lines.append(f"{GUESS} one step in each run")
    if fit(transposed(formed) if first else formed, tensor.shape, kind == "tensor") != plan.fed.shape:
        lines.append(f"reshape: {show_shape(plan.fed.shape)}")
    stem = plan.name.removesuffix(":0")
    named = _listed(survey, "feature|column|input_?names|channel|sensor", count) if count > 1 else None
    names = named or ([stem] if count == 1 else [f"{stem}_{number}" for number in range(count)])
    note = f"  {GUESS} named from the model's metadata" if named else "  # in the order of training" * (count > 1)
    return [*lines, f"dataPoints: {_list([_unique(name, taken) for name in names])}{note}"]


_MEANINGS = {
    "scalar": "each datapoint is one value",
    "timeSeries": "each collect adds a row; write `array` if clients deliver whole windows",
    "array": "clients deliver whole windows; write `timeSeries` to add a row with each collect",
    "tensor": "clients write all of it as one flat array, row by row",
}


def _form(survey: Survey, fed: Operand, tensor: TensorInfo) -> tuple[str, Shape, bool]:
    """The type of input, the shape that it forms, and whether channels come first."""
    places = [place for place, size in enumerate(fed.shape) if size != 1]
    sizes, free, convolved = squeezed(fed.shape), free_axes(tensor), tensor.name in survey.hints.channels
    if not sizes:
        return "scalar", (1,), False
    if len(sizes) > 2 or (len(sizes) == 2 and (len(fed.shape) > 3 or len(free) > 1)):
        return "tensor", fed.shape, False
    first = False
    if len(sizes) == 1:
        along_time = places[0] in free or (len(fed.shape) == 3 and places[0] == (2 if convolved else 1))
        along_time &= not (tensor.name in survey.tables and sizes[0] <= _MOST_TAGS)
        if not along_time and (sizes[0] <= _MOST_TAGS or _listed(survey, "feature|column", sizes[0])):
            return "scalar", sizes, False
        if not along_time:
            return "tensor", fed.shape, False
        rows, channels = sizes[0], 1
    else:
        first = convolved or (
            places[1] in free if free else sizes[1] > _MOST_TAGS >= sizes[0] and sizes[1] > 8 * sizes[0]
        )
        rows, channels = sizes[::-1] if first else sizes
        if channels > _MOST_TAGS:
            return "tensor", fed.shape, False
    # A sliding window would show each row to a recurrent state many times over.
    slides = fed.data_type.is_float and rows <= _LONGEST_SERIES and not survey.states
    return "timeSeries" if slides else "array", (rows, channels), first


def _listed(survey: Survey, keys: str, count: int) -> list[str] | None:
    """Names from the metadata: a JSON or Python list, a mapping from positions, or plain text with commas."""
    for key, text in survey.backend.info.metadata.items():
        if not re.search(keys, key, re.IGNORECASE):
            continue
        try:
            found = ast.literal_eval(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            found = re.split(r"[,;\n]", text.strip())
        if isinstance(found, dict):
            by_position = {str(position): name for position, name in found.items()}
            found = [by_position.get(str(position)) for position in range(len(found))]
        if isinstance(found, list | tuple) and len(found) == count and all(isinstance(n, str | int) for n in found):
            return [str(name).strip() for name in found]
    return None


def _outputs(survey: Survey) -> list[str]:
    info, lines = survey.backend.info, []
    signals = {plan.name for plan in survey.plans if plan.value is None}
    usable = [name for name, tensor in info.outputs.items() if tensor.data_type]
    shown = [name for name in usable if name not in survey.states.values() and signals & survey.hints.sources[name]]
    taken: set[str] = set()

    def add(name: str, tensor: str, keys: str = "", note: str = "") -> None:
        lines.append(f"- {{name: {_text(_unique(name, taken))}, tensor: {_text(tensor)}{keys}}}  {note}".rstrip())

    for name in shown or usable:
        stem, result = name.removesuffix(":0"), survey.results.get(name)
        add(stem, name, note=f"# {result or info.outputs[name]}")
        if result is None or not result.data_type.is_float or result.size < 2:
            continue
        own = [str(label) for label in info.outputs[name].classes or survey.hints.classes]
        labels = _listed(survey, "label|class|categor|^names$", result.size)
        is_row, is_logits = len(squeezed(result.shape)) == 1, "logit" in name.lower()
        if is_row and len(own) == result.size:  # such a model has its own label, which need not be the argmax
            for index, label in enumerate((labels or own)[:_MOST_TAGS]):
                by_class = f", class: {_text(own[index])}"  # which follows the class if retraining moves it
                add(f"{stem}_{label}", name, by_class if info.outputs[name].classes else f", index: {index}")
        elif is_row and labels:
            add("Class", name, f", transform: argmax, labels: {_list(labels)}", f"{GUESS} labels from the metadata")
        elif is_row and (is_logits or re.search("prob|softmax", name, re.IGNORECASE)):
            add("Class", name, ", transform: argmax", f"{GUESS} a score for each class; add `labels: [...]` for text")
        if is_row and is_logits:
            add("Probabilities", name, ", transform: softmax", f"{GUESS} these are logits")
        if not survey.hints.classes and _reconstructs(survey, result):
            add("ReconstructionError", name, ", transform: reconstructionError", f"{GUESS} this is an autoencoder")
    formless = [tensor for tensor in info.outputs.values() if not tensor.data_type]
    return lines + [f"# {tensor.name} is a {tensor.onnx_type}, which has no OPC UA form" for tensor in formless]


def _reconstructs(survey: Survey, result: Operand) -> bool:
    fed = [plan.fed for plan in survey.plans if plan.value is None]
    return len(fed) == 1 and fed[0].data_type is not DataType.STRING and fed[0].shape == result.shape
