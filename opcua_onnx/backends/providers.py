"""Execution providers. ONNX Runtime falls back to the CPU with a mere warning; here a fallback must be asked for."""

import functools
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Protocol

from opcua_onnx.config.faults import Fault, FaultError, UnusableError

try:
    # Removing one of two builds leaves an empty package behind, which still imports.
    from onnxruntime import get_available_providers
except ImportError as error:
    _remedy = "Run `pip install --force-reinstall --no-deps` with the one build that you need. See docs/providers.md."
    raise FaultError(Fault("onnxruntime", None, f"missing or partly removed: {error}", _remedy)) from None

CPU = "CPUExecutionProvider"

# Each short name, its full name, and the build of ONNX Runtime that has it.
_KNOWN = {
    "CPU": (CPU, "onnxruntime"),
    "CUDA": ("CUDAExecutionProvider", "onnxruntime-gpu"),
    "TensorRT": ("TensorrtExecutionProvider", "onnxruntime-gpu"),
    "CANN": ("CANNExecutionProvider", "onnxruntime-cann"),
    "MIGraphX": ("MIGraphXExecutionProvider", "onnxruntime-migraphx"),
    "ROCm": ("ROCMExecutionProvider", "onnxruntime-rocm"),
    "OpenVINO": ("OpenVINOExecutionProvider", "onnxruntime-openvino"),
    "DirectML": ("DmlExecutionProvider", "onnxruntime-directml"),
}
_BUILDS = dict(_KNOWN.values())


class Entry(Protocol):
    """An entry under `providers`."""

    @property
    def name(self) -> str: ...
    @property
    def options(self) -> Mapping[str, str]: ...


@functools.lru_cache(64)
def full_name(name: str) -> str:
    return next((full for short, (full, _) in _KNOWN.items() if name.lower() in (short.lower(), full.lower())), name)


def available(providers: Sequence[Entry]) -> list[tuple[str, dict[str, str]]]:
    """Those of the list that this build has, with their options. UnusableError if it has none."""
    here = get_available_providers()
    found = [(full_name(entry.name), dict(entry.options)) for entry in providers if full_name(entry.name) in here]
    if not found:
        raise UnusableError(*explain_missing(providers[0].name))
    return found


def explain_missing(name: str, has_fallback: bool = False, why: str = "") -> tuple[str, str]:
    """The cause and the remedy. `has_fallback` says that a later provider of the list runs the model."""
    otherwise = "." if has_fallback else ", or add CPU to the list."
    here = get_available_providers()
    if full_name(name) in here:
        name = next((short for short, (full, _) in _KNOWN.items() if full == name), name)
        cause = f"the provider {name} did not start" + (f": {why}" if why else "")
        return cause, f"Check its driver, libraries and options{otherwise}"
    cause = f"the provider {name} is not in this ONNX Runtime, which has {', '.join(here)}"
    if build := _BUILDS.get(full_name(name)):
        return cause, f"Replace onnxruntime with {build} (see docs/providers.md){otherwise}"
    return cause, f"Use one of {', '.join(_KNOWN)}, or a provider's full name."


def check_install() -> None:
    """The builds own the same folder, so one installed over another breaks both, and `pip check` says nothing."""
    builds = {"onnxruntime-qnn", *_BUILDS.values()}
    installed = sorted(build for build in builds if next(iter(metadata.distributions(name=build)), None))
    if len(installed) > 1:
        remedy = f"Run `pip uninstall -y {' '.join(installed)}`, then install only the one that you need."
        raise UnusableError(f"{' and '.join(installed)} are installed over each other", remedy)
