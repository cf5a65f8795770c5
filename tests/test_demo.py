import asyncio
import signal
import subprocess
import sys
import zipfile

import numpy as np
import onnxruntime
from asyncua import Client

from opcua_onnx.engine import pump
from tests.support.clients import visit
from tests.support.needs import ROOT
from tests.support.servers import free_port, run_command, running
from tests.support.waiting import until


async def test_the_demo_runs_from_a_wheel_and_closes_the_loop(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    await asyncio.to_thread(subprocess.run, build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    assert (
        site / "opcua_onnx" / "bundle" / "config.yaml"
    ).exists()  # `-m` takes the package from the working directory

    port, log = free_port(), tmp_path / "demo.log"
    async with running([sys.executable, "-m", "opcua_onnx", "demo", "--port", port], log, "endpoint", cwd=site) as demo:
        async with visit(f"opc.tcp://127.0.0.1:{port}") as visitor:
            for model in ("Efficiency", "Bearing", "Cavitation"):
                await visitor.wait_for(f"{model}.Quality", 192, timeout=60)
        async with Client(log.read_text().split("simulated, at ")[1].split(". ")[0]) as plc:
            await until(plc.get_node("ns=2;s=Results.BearingRunCount").read_value)
            assert 50 < await until(plc.get_node("ns=2;s=Results.Efficiency").read_value) < 80
        await until(lambda: "State = " in log.read_text())
        demo.send_signal(signal.SIGINT)
        assert await demo.wait() == 0
    assert "Traceback" not in log.read_text()


def test_the_shipped_configuration_passes_check_without_a_warning():
    done = run_command("check", cwd=ROOT)
    assert (done.returncode, "warning" in done.stdout) == (0, False)


def test_the_training_script_gives_the_shipped_models_and_they_see_the_faults(tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "examples" / "train_demo_models.py", tmp_path], check=True, capture_output=True
    )
    random = np.random.default_rng(7)

    def run(name, values):
        sessions = [
            onnxruntime.InferenceSession(folder / f"{name}.onnx") for folder in (ROOT / "examples/models", tmp_path)
        ]
        shipped, trained = (s.run(None, {s.get_inputs()[0].name: np.float32([values])})[0][0] for s in sessions)
        np.testing.assert_allclose(shipped, trained, atol=0.01)
        return shipped

    for seconds, damaged, cavitating in ((3, False, False), (12, True, False), (35, False, True)):
        state = pump.state_at(seconds)
        rows = [pump.measure(state, random) for _ in range(20)]
        assert abs(run("efficiency", [rows[0][name] for name in pump.SENSORS[:5]])[0] - 100 * state.efficiency) < 3
        assert run("bearing", [rows[0]["Vibration"]]).argmax() == damaged
        assert (
            run("cavitation", [[row["SuctionPressure"], row["DischargePressure"]] for row in rows])[0] > 0.8
        ) == cavitating
