"""An ONNX Runtime session. The child process of an isolated model imports this, so it needs no configuration schema."""

import contextlib
import re
import threading
from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort

from opcua_onnx.backends import providers
from opcua_onnx.backends.backend import Attempt, ModelInfo, TensorInfo
from opcua_onnx.backends.model_file import ModelFile
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.core.quality import ErrorCode, RefusedError
from opcua_onnx.core.tensors.operand import DataType, Tensors

_FATAL_ONLY = 4  # a failure reaches us as an exception; a line on stderr for each would flood the log
ort.set_default_logger_severity(3)

Entries = tuple[tuple[str, str], ...]


class Options(NamedTuple):
    """All that a session depends on besides its file."""

    providers: tuple[tuple[str, Entries], ...]  # by their full names, and only those that this build has
    threads: int
    entries: Entries


class Session:
    """A loaded model file, which several models and threads may run at once."""

    def __init__(self, file: ModelFile, options: Options) -> None:
        """Raises UnusableError."""
        self.runtime, failures = _open_on_first_provider(file, options)
        # The checks of its Python wrapper, which the native session repeats, add microseconds to a small model's run.
        self._run = getattr(self.runtime, "_sess", self.runtime).run
        provider = self.runtime.get_providers()[0]
        inputs = {value.name: _describe(value, file) for value in self.runtime.get_inputs()}
        outputs = {value.name: _describe(value, file) for value in self.runtime.get_outputs()}
        metadata = self.runtime.get_modelmeta().custom_metadata_map
        self.info = ModelInfo("", file.digest, provider, inputs, outputs, metadata, file.categories, failures)
        self._zipmaps = {name: output.classes for name, output in outputs.items() if output.classes}
        # DirectML is the one provider that documents its sessions as unsafe for two threads at once.
        self.takes_turns = provider == providers.full_name("DirectML")
        self._turn = threading.Lock() if self.takes_turns else contextlib.nullcontext()

    def run(self, feeds: Tensors, fetched: list[str], attempt: Attempt | None = None) -> Tensors:
        try:
            if attempt is None:
                tensors = self._run(fetched, feeds, None)
            else:
                options = ort.RunOptions()
                options.log_severity_level = _FATAL_ONLY
                attempt.stop_with(lambda: setattr(options, "terminate", True))
                with self._turn:
                    tensors = self._run(fetched, feeds, options)
        except Exception as error:  # its exception classes share no base
            raise RefusedError(ErrorCode.RUN_FAILED, f"the model failed: {_short_message(error)}") from None
        results = {}
        for at, name in enumerate(fetched):  # a strict zip takes twice as long
            tensor = tensors[at]
            if name in self._zipmaps:
                tensor = np.array([[row[key] for key in self._zipmaps[name]] for row in tensor], np.float32)
            elif tensor is None:
                raise RefusedError(ErrorCode.RUN_FAILED, f"the model left its optional output {name} empty")
            results[name] = tensor
        return results


def _open_on_first_provider(file: ModelFile, options: Options) -> tuple[Any, dict[str, str]]:
    """The session, and why each earlier provider did not start."""
    failures: dict[str, str] = {}
    for at, (name, _) in enumerate(options.providers):
        # The later providers get the operators that this one lacks, but a broken one must not drag it down.
        rest = options.providers[at:]
        for chosen in [rest, rest[:1]] if any(other != providers.CPU for other, _ in rest[1:]) else [rest]:
            try:
                session = _open(file, options._replace(providers=chosen))
            except Exception as error:
                failures[name] = gist = _short_message(error).replace(str(file.path), str(file.original))
                is_the_providers = name != providers.CPU and isinstance(error, ValueError | RuntimeError)
                if len(rest) == 1 and not is_the_providers:
                    raise _explain_load(file, str(error), gist) from None
                continue
            if session.get_providers()[0] == name:
                failures.pop(name, None)
                return session, failures
            failures[name] = ""  # ONNX Runtime has left it out, and gives no cause but on stderr
            del session
            break
    explained = [providers.explain_missing(name, why=why) for name, why in failures.items()]
    raise UnusableError("; ".join(cause for cause, _ in explained), explained[0][1])


def _open(file: ModelFile, options: Options) -> Any:
    native = ort.SessionOptions()
    native.log_severity_level = _FATAL_ONLY
    native.intra_op_num_threads, native.inter_op_num_threads = options.threads, 1
    native.enable_mem_pattern = options.providers[0][0] != providers.full_name("DirectML")
    native.enable_cpu_mem_arena = False  # it would keep the memory of its largest run for ever
    # Spinning threads take most of a core between the runs of even a tiny model.
    entries = {"session.intra_op.allow_spinning": "0", "session.inter_op.allow_spinning": "0"}
    for key, value in (entries | dict(options.entries)).items():
        native.add_session_config_entry(key, value)
    chosen = [(name, dict(entries)) for name, entries in options.providers]
    # By path: from bytes, it would look for external data in the working directory. Its own fallback would skip
    # providers of the list, and drop their options.
    return ort.InferenceSession(file.path, native, chosen, enable_fallback=False)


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
    declared = None if not shape and value.name in file.unranked else shape
    return TensorInfo(value.name, data_type, declared, value.type, None, file.class_numbers.get(value.name) or None)
