"""ONNX Runtime's defaults that do not suit a plant: telemetry, spinning threads and a silent fallback."""

import os
import subprocess
import sys

import onnxruntime
import pytest

from opcua_onnx.backends import providers
from opcua_onnx.config.loader import load_config
from opcua_onnx.loading.models import load_models
from tests.support import graphs
from tests.support.needs import ROOT
from tests.support.servers import run_command, write_config

FULL_NAMES = {
    "CPU": "CPUExecutionProvider",
    "CUDA": "CUDAExecutionProvider",
    "TensorRT": "TensorrtExecutionProvider",
    "CANN": "CANNExecutionProvider",
    "MIGraphX": "MIGraphXExecutionProvider",
    "ROCm": "ROCMExecutionProvider",
    "OpenVINO": "OpenVINOExecutionProvider",
    "DirectML": "DmlExecutionProvider",
}


@pytest.fixture
def load(tmp_path):
    def load(**settings):
        path, _ = write_config(tmp_path, {"M": graphs.pair(graphs.times(tmp_path / "m.onnx"), maxAge="1m", **settings)})
        config = load_config(path)
        return load_models(config).get("M"), config.report

    return load


def test_telemetry_is_off_before_the_runtime_is_first_imported():
    script = """
import os, sys
sys.addaudithook(lambda event, details: event == "import" and details[0] == "onnxruntime"
                 and (print(os.environ["ORT_DISABLE_TELEMETRY"], flush=True), os._exit(0)))
import opcua_onnx.backends.local
"""
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=ROOT, text=True) == "1\n"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, (1, "0")), ({"threads": 2, "sessionOptions": {"session.intra_op.allow_spinning": 1}}, (2, "1"))],
)
def test_one_thread_and_no_spinning_unless_configured(load, settings, expected):
    options = load(**settings)[0].backend.session.runtime.get_session_options()
    assert (
        options.intra_op_num_threads,
        options.get_session_config_entry("session.intra_op.allow_spinning"),
    ) == expected


def test_the_short_names_are_providers_that_the_runtime_knows():
    assert {short: providers.full_name(short.lower()) for short in FULL_NAMES} == FULL_NAMES
    # ROCm is in older builds only.
    assert set(FULL_NAMES.values()) - {FULL_NAMES["ROCm"]} <= set(onnxruntime.get_all_providers())


@pytest.mark.parametrize(("name", "remedy"), [("CANN", "onnxruntime-cann"), ("CUAD", "Use one of CPU, CUDA")])
def test_a_missing_provider_is_a_fault_unless_the_list_has_a_fallback(load, name, remedy):
    loaded, report = load(providers=[name])
    (fault,) = report.faults
    assert (loaded, name in fault.cause, remedy in fault.remedy) == (None, True, True)

    loaded, report = load(providers=[name, "CPU"])
    (warning,) = report.warnings
    assert (loaded.backend.info.provider, report.faults, name in warning.cause) == (FULL_NAMES["CPU"], [], True)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_is_listed_but_does_not_start_is_a_fault(load, monkeypatch):
    monkeypatch.setattr(providers, "get_available_providers", lambda: [FULL_NAMES["CANN"], FULL_NAMES["CPU"]])
    loaded, report = load(providers=["CANN"])
    assert (loaded, [fault.cause for fault in report.faults]) == (None, ["the provider CANN did not start"])


@pytest.mark.parametrize(
    ("broken", "tried", "runs"),
    [
        ({"TensorRT"}, ["TensorRT CUDA CPU", "TensorRT", "CUDA CPU"], "CUDA"),
        ({"CUDA"}, ["TensorRT CUDA CPU", "TensorRT"], "TensorRT"),
        ({"TensorRT", "CUDA"}, ["TensorRT CUDA CPU", "TensorRT", "CUDA CPU", "CPU"], "CPU"),
    ],
)
def test_the_list_is_walked_in_order_with_its_options_and_each_cause_is_given(load, monkeypatch, broken, tried, runs):
    short, asked = {full: name for name, full in FULL_NAMES.items()}, []

    class Runtime(onnxruntime.InferenceSession):
        def _create_inference_session(self, chosen, *others):
            asked.append(" ".join(short[name] for name, _ in chosen))
            assert dict(chosen).get(FULL_NAMES["CUDA"], {"device_id": "1"}) == {"device_id": "1"}
            self._fallback_providers = [(FULL_NAMES["CPU"], {})]
            for name, _ in chosen:
                if short[name] in broken:
                    raise RuntimeError(f"no driver for {short[name]}")
            super()._create_inference_session([FULL_NAMES["CPU"]], *others)
            self._providers = [name for name, _ in chosen]

    monkeypatch.setattr(onnxruntime, "InferenceSession", Runtime)
    monkeypatch.setattr(providers, "get_available_providers", lambda: list(short))
    loaded, report = load(providers=["TensorRT", {"name": "CUDA", "options": {"device_id": 1}}, "CPU"])

    assert (asked, loaded.backend.info.provider) == (tried, FULL_NAMES[runs])
    skipped = ["TensorRT", "CUDA"][: ["TensorRT", "CUDA", "CPU"].index(runs)]
    assert [warning.cause.partition(";")[0] for warning in report.warnings] == [
        f"the provider {name} did not start: no driver for {name}" for name in skipped
    ]


def test_a_full_name_and_its_options_reach_the_runtime(load, monkeypatch):
    real, asked = onnxruntime.InferenceSession, []
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *a, **named: asked.append(a[2]) or real(*a, **named))
    loaded, _ = load(providers=[{"name": "CPUExecutionProvider", "options": {"device_id": 0}}])
    assert (asked, loaded.backend.info.provider) == ([[(FULL_NAMES["CPU"], {"device_id": "0"})]], FULL_NAMES["CPU"])


def test_check_reports_two_builds_installed_over_each_other(tmp_path):
    record = tmp_path / "site" / "onnxruntime_cann-1.24.1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: onnxruntime-cann\nVersion: 1.24.1\n")
    path, _ = write_config(tmp_path, {"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))})
    result = run_command("check", "-c", path, env=os.environ | {"PYTHONPATH": str(record.parent)})
    assert result.returncode == 2
    assert "installed over each other" in result.stderr
    assert "pip uninstall -y onnxruntime onnxruntime-cann" in result.stderr


@pytest.mark.parametrize("argument", ["check", "--help"])
def test_a_runtime_that_was_partly_removed_is_reported(tmp_path, argument):
    (tmp_path / "onnxruntime").mkdir()
    (tmp_path / "onnxruntime" / "__init__.py").touch()
    result = run_command(argument, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert (result.returncode, "partly removed" in result.stderr, "Traceback" in result.stderr) == (2, True, False)
