"""A public model and real vibration data, through the real command and a second OPC UA stack."""

import asyncio
import json
import subprocess

import numpy as np
import onnxruntime

from tests.support.needs import corpus, node_script
from tests.support.servers import serve_as_command, write_config


async def test_node_opcua_gets_the_runtimes_own_logits_and_an_event_for_each_segment(tmp_path):
    command = node_script("bearing.js")
    file, data_file = corpus() / "models" / "cwru_wdcnn.onnx", corpus() / "data" / "cwru_segments.json"
    data = json.loads(data_file.read_text())
    model = {
        "file": str(file),
        "inputs": [{"type": "array", "size": 2048, "dataPoints": ["Vibration"]}],
        "outputs": [{"name": "Logits"}, {"name": "Fault", "transform": "argmax", "labels": data["classes"]}],
    }
    path, url = write_config(tmp_path, {"Bearing": model})

    async with serve_as_command(path):
        options = {"capture_output": True, "text": True, "timeout": 120}
        peer = await asyncio.to_thread(subprocess.run, [*command, url, data_file], **options)

    assert peer.returncode == 0, peer.stdout + peer.stderr
    result = json.loads(peer.stdout.partition("RESULT ")[2].splitlines()[0])
    runs, segments = result["runs"], data["segments"]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    logits = [session.run(None, {"x": np.float32([[segment["values"]]])})[0][0].tolist() for segment in segments]
    assert [run["logits"] for run in runs] == logits
    assert [run["answer"] for run in runs] == [[number, 192] for number in range(1, 34)]
    assert result["events"] == [["ns=2;i=1101", "Bearing", run["answer"][0], run["fault"]] for run in runs]
    trained = [(run["fault"], s["class"]) for run, s in zip(runs, segments, strict=True) if s["trainedFaultSize"]]
    assert len(trained) == 12
    assert all(named == labelled for named, labelled in trained)
