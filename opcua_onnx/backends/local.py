"""Inference in this process, on ONNX Runtime."""

import contextlib
import io
import re
import threading
from typing import Any

import numpy as np
import onnxruntime as ort

from opcua_onnx.backends import providers
from opcua_onnx.backends.backend import Attempt, ModelInfo, TensorInfo
from opcua_onnx.backends.model_file import ModelFile
from opcua_onnx.config import schema
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.core.quality import ErrorCode, RefusedError
from opcua_onnx.core.tensors.operand import DataType, Tensors

_FATAL_ONLY = 4  # a failure reaches us as an exception; a line on stderr for each would flood the log
ort.set_default_logger_severity(3)


class LocalBackend:
    """An ONNX Runtime session for one model file."""

    def __init__(self, file: ModelFile, settings: schema.Model, shown_as: str) -> None:
        self._session = session = _open_session(file, settings)
        provider = session.get_providers()[0]
        if provider not in [providers.full_name(entry.name) for entry in settings.providers]:
            raise UnusableError(*providers.explain_missing(settings.providers[0].name))
        inputs = {value.name: _describe(value, file) for value in session.get_inputs()}
        outputs = {value.name: _describe(value, file) for value in session.get_outputs()}
        metadata = session.get_modelmeta().custom_metadata_map
        self.info = ModelInfo(shown_as, file.digest, provider, inputs, outputs, metadata, file.categories)
        self.steady = file.steady and provider == providers.CPU and settings.threads == 1
        self._zipmaps = {name: output.classes for name, output in outputs.items() if output.classes}
        # DirectML is the one provider that documents its sessions as unsafe for two threads at once.
        self._turn = threading.Lock() if provider == providers.full_name("DirectML") else contextlib.nullcontext()

    def run(self, feeds: Tensors, fetched: list[str], attempt: Attempt | None = None) -> Tensors:
        try:
            if attempt is None:
                tensors = self._session.run(fetched, feeds)
            else:
                options = ort.RunOptions()
                options.log_severity_level = _FATAL_ONLY
                attempt.stop_with(lambda: setattr(options, "terminate", True))
                with self._turn:
                    tensors = self._session.run(fetched, feeds, options)
        except Exception as error:  # its exception classes share no base
            raise RefusedError(ErrorCode.RUN_FAILED, f"the model failed: {_short_message(error)}") from None
        results = {}
        for name, tensor in zip(fetched, tensors, strict=True):
            if name in self._zipmaps:
                tensor = np.array([[row[key] for key in self._zipmaps[name]] for row in tensor], np.float32)
            elif tensor is None:
                raise RefusedError(ErrorCode.RUN_FAILED, f"the model left its optional output {name} empty")
            results[name] = tensor
        return results


def _open_session(file: ModelFile, settings: schema.Model) -> Any:
    chosen = providers.available(settings.providers)
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads, options.inter_op_num_threads = settings.threads, 1
    options.enable_mem_pattern = chosen[0][0] != providers.full_name("DirectML")
    # Spinning threads take most of a core between the runs of even a tiny model.
    entries = {"session.intra_op.allow_spinning": "0", "session.inter_op.allow_spinning": "0"}
    try:
        for key, value in {**entries, **settings.session_options}.items():
            options.add_session_config_entry(key, value)
        with contextlib.redirect_stdout(io.StringIO()):  # it prints a banner when a provider fails
            # By path: from bytes, it would look for external data in the working directory.
            session = ort.InferenceSession(file.path, options, chosen)
    except Exception as error:
        raise _explain_load(
            file, str(error), _short_message(error).replace(str(file.path), str(file.original))
        ) from None
    session.disable_fallback()
    return session


def _explain_load(file: ModelFile, message: str, gist: str) -> UnusableError:
    runtime = f"ONNX Runtime {ort.__version__}"
    if found := re.search(r"official support for domain (\S*) is till opset (\d+)", message):
        domain = found[1] or "ai.onnx"
        cause = f"{file.original} uses opset {file.opsets.get(domain)} of {domain}, and {runtime} runs up to {found[2]}"
        return UnusableError(cause, f"Upgrade onnxruntime, or have the model exported with opset {found[2]} or lower.")
    if found := re.search(r"max supported IR version: (\d+)", message):
        cause = f"{file.original} has IR version {file.ir_version} and opset {file.opsets.get('ai.onnx')}"
        cause += f", and {runtime} reads up to IR version {found[1]}"
        return UnusableError(cause, "Upgrade onnxruntime, or have the model exported for an older version.")
    if found := re.search(r"construct locale with name:([^:]+)", message):
        cause = f"{file.original} normalises text by the locale {found[1]}, which this computer lacks"
        return UnusableError(
            cause, f"Install it: on Debian, add `{found[1]} UTF-8` to /etc/locale.gen and run locale-gen."
        )
    return UnusableError(
        f"{runtime} cannot load {file.original}: {gist}", "Check the providers' options, or have it exported again."
    )


def _short_message(error: Exception) -> str:
    """ONNX Runtime's message, without its prefix and the C++ source positions."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
    text = re.sub(
        r"\S+\.(?:cc|cpp|h):\d+ (?:[^()]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^\]]*\])? )?", "", text
    )
    return " ".join(text.split())[:400]


def _describe(value: Any, file: ModelFile) -> TensorInfo:
    if classes := file.classes.get(value.name):
        return TensorInfo(value.name, DataType.FLOAT, ("batch", len(classes)), value.type, classes)
    element = re.fullmatch(r"(?:optional\()?tensor\((\w+)\)\)?", value.type)
    data_type = DataType.__members__.get(element[1].upper()) if element else None
    shape = tuple(None if axis == "" or (isinstance(axis, int) and axis < 0) else axis for axis in value.shape or ())
    return TensorInfo(value.name, data_type, None if not shape and value.name in file.unranked else shape, value.type)
