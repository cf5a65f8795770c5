"""What an .onnx file says about itself that ONNX Runtime does not tell."""

import contextlib
import hashlib
import importlib.machinery
import importlib.util
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opcua_onnx.backends.categories import Column, first_categories
from opcua_onnx.backends.steadiness import is_steady
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.system.child import Child, EndedError

_READ_SECONDS = 120
_MESSAGES = "onnx.onnx_ml_pb2"

_importing = threading.Lock()


@dataclass(frozen=True, slots=True)
class ModelFile:
    """The facts read from one .onnx file."""

    path: Path
    original: Path  # what messages call it: for a stored copy, the file that it was made from
    digest: str
    producer: str
    ir_version: int
    opsets: dict[str, int]
    external: dict[str, str]  # each data file, relative to the model's, and a tensor that is in it
    unranked: frozenset[str]  # ONNX Runtime shows these with the shape of a scalar
    classes: dict[str, tuple[str | int, ...]]  # of each ZipMap output, in the order of its probabilities
    class_numbers: dict[str, tuple[int, ...]]  # of each output that is a classifier's integer label
    categories: dict[Column, str | int]
    steady: bool


def _model_proto() -> Any:
    """The class, from its generated module alone. `import onnx` takes a second, nearly all of it in ml_dtypes."""
    with _importing:
        if _MESSAGES not in sys.modules:
            package = importlib.util.find_spec("onnx")
            spec = package and importlib.machinery.PathFinder.find_spec(_MESSAGES, package.submodule_search_locations)
            if spec and spec.loader:
                spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
                sys.modules.setdefault(_MESSAGES, module)  # a later `import onnx` takes it over
    return importlib.import_module(_MESSAGES).ModelProto


def read_model_file(path: Path, original: Path | None = None) -> ModelFile:
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    original = original or path
    try:
        data = path.read_bytes()
    except OSError as error:
        remedy = "Check the path. In a configuration it is relative to that file."
        raise UnusableError(f"cannot read the model {original}: {error.strerror}", remedy) from None
    proto = _model_proto()
    try:
        model = proto.FromString(data)
    except DecodeError:
        model = proto()
    if not model.graph.output or not model.opset_import:
        if data.startswith(b"version https://git-lfs"):
            raise UnusableError(f"{original} is a Git LFS pointer, not a model", "Fetch the model with `git lfs pull`.")
        cause = f"{original} ({len(data):,} bytes) is not an ONNX model, or is truncated or corrupt"
        raise UnusableError(cause, "Copy it again in binary mode, and compare its size with the original's.")
    graph = model.graph
    return ModelFile(
        path=path,
        original=original,
        digest=hashlib.sha256(data).hexdigest(),
        producer=f"{model.producer_name} {model.producer_version}".strip(),
        ir_version=model.ir_version,
        opsets={entry.domain or "ai.onnx": entry.version for entry in model.opset_import},
        external=_external_data(path, original, model),
        unranked=frozenset(v.name for v in (*graph.input, *graph.output) if not v.type.tensor_type.HasField("shape")),
        classes=_zipmap_classes(graph),
        class_numbers=_class_numbers(graph),
        categories=first_categories(graph),
        steady=is_steady(graph),
    )


def read_in_child(path: Path, original: Path) -> ModelFile:
    """The same, where parsing can neither harm this process nor hold up its other threads."""
    with contextlib.closing(Child()) as child, child.within(_READ_SECONDS):
        try:
            return child.call(read_model_file, path, original)
        except (EndedError, MemoryError) as error:
            cause = f"reading {original} {'did not end' if child.is_late else f'crashed ({error!r})'}"
            raise UnusableError(cause, "Have it exported again.") from None


def _tensors(graph: Any) -> Iterator[Any]:
    """Of a graph or a function, whose attributes may have defaults. Each of them can name a file."""
    yield from getattr(graph, "initializer", ())
    sparse = list(getattr(graph, "sparse_initializer", ()))
    for attribute in (*getattr(graph, "attribute_proto", ()), *(a for node in graph.node for a in node.attribute)):
        yield from (attribute.t, *attribute.tensors)
        sparse += [attribute.sparse_tensor] if attribute.HasField("sparse_tensor") else attribute.sparse_tensors
        for subgraph in (*([attribute.g] if attribute.HasField("g") else []), *attribute.graphs):
            yield from _tensors(subgraph)
    for each in sparse:
        yield from (each.values, each.indices)


def _external_data(path: Path, original: Path, model: Any) -> dict[str, str]:
    files: dict[str, str] = {}
    for tensor in (tensor for graph in (model.graph, *model.functions) for tensor in _tensors(graph)):
        if tensor.data_location != tensor.EXTERNAL:
            continue
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = Path(entries.get("location", ""))
        file, subject = path.parent / location, f"{original} keeps the tensor `{tensor.name}` in {location}"
        if location.anchor or ".." in location.parts:  # on Windows, C:a and \a are not absolute
            raise UnusableError(f"{subject}, outside its own folder", "Have it saved again, with its data beside it.")
        if not file.is_file():
            raise UnusableError(
                f"{subject}, which is missing", "Copy that file into the model's folder, under that name."
            )
        extent = [entries.get(key, "0") for key in ("offset", "length")]
        if not all(map(str.isdecimal, extent)) or file.stat().st_size < sum(map(int, extent)):
            raise UnusableError(f"{subject}, which is truncated", "Copy that file again.")
        files.setdefault(str(location), tensor.name)
    return files


def _class_numbers(graph: Any) -> dict[str, tuple[int, ...]]:
    found: dict[str, tuple[int, ...]] = {}
    for node in graph.node:
        if node.op_type.endswith("Classifier") and node.output:
            listed = (attribute.ints for attribute in node.attribute if attribute.name.startswith("classlabels"))
            found[node.output[0]] = tuple(number for numbers in listed for number in numbers)
        elif node.op_type in ("Identity", "Cast", "Reshape") and node.input and node.input[0] in found:
            found[node.output[0]] = found[node.input[0]]
    return found


def _zipmap_classes(graph: Any) -> dict[str, tuple[str | int, ...]]:
    classes: dict[str, tuple[str | int, ...]] = {}
    for node in graph.node:
        if node.op_type == "ZipMap":
            texts = [text.decode(errors="replace") for attribute in node.attribute for text in attribute.strings]
            classes[node.output[0]] = (*texts, *(number for attribute in node.attribute for number in attribute.ints))
        elif node.op_type == "Identity" and node.input and node.input[0] in classes:
            classes[node.output[0]] = classes[node.input[0]]
    return classes
