"""Real inference servers on loopback, each from its own virtual environment, serving ONNX files.

Unless a test names one, it uses MLServer or, with OPCUA_ONNX_INFERENCE_SERVER=triton, Triton.
"""

import contextlib
import http.client
import json
import os
import shutil
import signal
import subprocess
import sysconfig
import time
from pathlib import Path

import onnx

from tests.support.needs import PEERS, ROOT, need
from tests.support.servers import free_port

KIND = os.environ.get("OPCUA_ONNX_INFERENCE_SERVER", "mlserver")

_RENAMED = {"FLOAT": "FP32", "DOUBLE": "FP64", "FLOAT16": "FP16", "STRING": "BYTES"}


def declared(values):
    """An ONNX graph's inputs or outputs, as the protocol's metadata."""
    tensors = []
    for value in values:
        kind = onnx.TensorProto.DataType.Name(value.type.tensor_type.elem_type)
        shape = [axis.dim_value or -1 for axis in value.type.tensor_type.shape.dim]
        tensors.append({"name": value.name, "datatype": _RENAMED.get(kind, kind), "shape": shape})
    return tensors


class InferenceServer:
    def __init__(self, folder, kind=KIND):
        self._kind, self._venv = kind, ROOT / f".venv-{kind}"
        need((self._venv / "bin" / "python").exists(), f"{kind} in {self._venv.name}: run `make peers`")
        self._folder, self._port, self._process = folder, free_port(), None
        self.url = f"http://127.0.0.1:{self._port}"
        self._regions = f"opcua_onnx_test_{os.getpid()}_{self._port}_"

    def remote(self, model):
        return {"url": self.url, "model": model}

    def start(self, files):
        """Serve these ONNX files, by name. Returns when all are ready."""
        repository, log = self._folder / "repository", self._folder / f"{self._kind}.log"
        shutil.rmtree(repository, ignore_errors=True)
        repository.mkdir(parents=True)
        servers = {"mlserver": self._mlserver, "kserve": self._kserve, "triton": self._triton}
        command, environment = servers[self._kind](repository, files)
        with log.open("w") as output:
            self._process = subprocess.Popen(
                command,
                cwd=self._folder,
                env=os.environ | environment,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Triton has a process for each model
            )
        deadline = time.monotonic() + 150
        while not all(map(self._is_ready, files)):
            assert self._process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)

    def signal(self, number):
        os.killpg(self._process.pid, number)

    def kill(self):
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                self.signal(signal.SIGKILL)
            self._process.wait()
            self._process = None
        for region in Path("/dev/shm").glob(f"{self._regions}*"):  # which a killed Triton leaves behind
            region.unlink()

    def _is_ready(self, model):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)) as connection:
            try:
                connection.request("GET", f"/v2/models/{model}/ready")
                return connection.getresponse().status == 200
            except OSError:
                return False

    def _mlserver(self, repository, files):
        settings = {"host": "127.0.0.1", "http_port": self._port, "grpc_port": free_port(), "metrics_endpoint": None}
        (repository / "settings.json").write_text(json.dumps(settings | {"parallel_workers": 0, "debug": False}))
        for name, file in files.items():
            graph = onnx.load(file).graph
            model = {"name": name, "implementation": "mlserver_runtime.OnnxModel", "parameters": {"uri": str(file)}}
            model |= {"inputs": declared(graph.input), "outputs": declared(graph.output)}
            (repository / name).mkdir()
            (repository / name / "model-settings.json").write_text(json.dumps(model))
        return [self._venv / "bin" / "mlserver", "start", repository], {"PYTHONPATH": str(PEERS)}

    def _kserve(self, repository, files):
        graphs = {name: onnx.load(file).graph for name, file in files.items()}
        models = {
            name: {"file": str(files[name]), "inputs": declared(graph.input), "outputs": declared(graph.output)}
            for name, graph in graphs.items()
        }
        (listed := repository / "models.json").write_text(json.dumps(models))
        return [self._venv / "bin" / "python", PEERS / "kserve_server.py", str(self._port), listed], {}

    def _triton(self, repository, files):
        (packages,) = self._venv.glob("lib/python3*/site-packages")
        home, version = packages / "pytriton" / "tritonserver", packages.parent.name.removeprefix("python")
        for name, file in files.items():
            graph, lines = onnx.load(file).graph, ['backend: "python"', "instance_group { kind: KIND_CPU }"]
            for side, values in (("input", graph.input), ("output", graph.output)):
                for tensor in declared(values):
                    kind = tensor["datatype"].replace("BYTES", "STRING")
                    lines.append(
                        f'{side} {{ name: "{tensor["name"]}" data_type: TYPE_{kind} dims: {tensor["shape"]} }}'
                    )
            (repository / name / "1").mkdir(parents=True)
            (repository / name / "config.pbtxt").write_text("\n".join(lines))
            shutil.copy(file, repository / name / "1" / "graph.onnx")
            shutil.copy(PEERS / "triton_model.py", repository / name / "1" / "model.py")
        backend = self._folder / "backends" / "python"  # the package leaves it to us to pick the stub
        shutil.copytree(home / "backends" / "python", backend, dirs_exist_ok=True)
        shutil.copy(home / "python_backend_stubs" / version / "triton_python_backend_stub", backend)
        command = [home / "bin" / "tritonserver", f"--model-repository={repository}"]
        command += [f"--backend-directory={backend.parent}", "--allow-grpc=false", "--allow-metrics=false"]
        command += ["--http-address=127.0.0.1", f"--http-port={self._port}"]
        command += [f"--backend-config=python,shm-region-prefix-name={self._regions}"]
        # Its embedded Python takes the packages of the first python3 on the path.
        environment = {"PATH": f"{self._venv / 'bin'}:{os.environ['PATH']}"}
        libraries = f"{sysconfig.get_config_var('LIBDIR')}:{packages / 'nvidia_pytriton.libs'}"
        return command, environment | {"LD_LIBRARY_PATH": libraries}
