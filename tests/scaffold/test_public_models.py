"""Other people's models, configured by `init` alone, against ONNX Runtime's own answers."""

import numpy as np
import onnxruntime as ort
import pytest

from tests.support.exports import command, proposed
from tests.support.needs import corpus

# Each model's state inputs, and their outputs.
MODELS = {
    "bearing_rul_seq": {},
    "bearing_svm": {},
    "cwru_wdcnn": {},
    "dtln_stateful_keras": {"input_3": "tf_op_layer_stack_2"},
    "float16_two_inputs": {},
    "go1_policy_tf2onnx": {},
    "gru_state": {"init_hidden": "hidden_out"},
    "mnist_nchw_cntk": {},
    "multiclass_mlnet": {},
    "multitype": {},
    "randomforest_zipmap": {},
    "silero_vad_v4_hc": {"h": "hn", "c": "cn"},
    "supply_temp_gru": {},
    "upsample_nhwc": {},
}
CONSTANTS = {"sr": np.array(16000), "Label": np.array([[""]], object)}
DTYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8", "tensor(uint8)": "u1"}


async def feed(served, model, blocks, tensors):
    """Write and collect as the proposed types say, so that the model should get these tensors."""
    rows = max((block["size"] for block in blocks if block["type"] == "timeSeries"), default=1)
    for row in range(-rows, 0):
        values = {}
        for block in blocks:
            assert block.get("layout", "channelsLast") == "channelsLast"
            columns = tensors[block["name"]].reshape(-1, len(block["dataPoints"])).T
            for name, column in zip(block["dataPoints"], columns.tolist(), strict=True):
                scalars = block["type"] in ("scalar", "timeSeries")
                values[f"{model}.Inputs.{name}"] = column[max(row, -len(column))] if scalars else column
        assert set(await served.write(values)) == {"Good"}
        await served.call(f"{model}.Collect")


async def compare(served, model, settings):
    session, states, random = ort.InferenceSession(settings["file"]), MODELS[model], np.random.default_rng(0)
    inputs = session.get_inputs()
    shapes = await served.values(*(f"{model}.Tensors.Input{number + 1}.Shape" for number in range(len(inputs))))
    feeds = {i.name: CONSTANTS.get(i.name, np.zeros(shape, "f")) for i, shape in zip(inputs, shapes, strict=True)}

    for _ in range(3 if states else 1):
        for tensor in (tensor for tensor in inputs if tensor.name not in {*states, *CONSTANTS}):
            feeds[tensor.name] = random.uniform(0, 4, feeds[tensor.name].shape).astype(DTYPES[tensor.type])
        await feed(served, model, [block for block in settings["inputs"] if "dataPoints" in block], feeds)
        status, answer = await served.call(f"{model}.Run")
        assert (status, answer[1:]) == ("Good", [192]), model
        results = dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds), strict=True))
        whole = [output for output in settings["outputs"] if output.keys() == {"name", "tensor"}]
        assert {output["tensor"] for output in whole} == results.keys() - {*states.values(), "Label.onnx"}, model
        for output in whole:
            wanted = results[output["tensor"]]
            wanted = list(wanted[0].values()) if isinstance(wanted, list) else wanted
            got = await served.value(f"{model}.Outputs.{output['name']}")
            np.testing.assert_allclose(np.ravel(got), np.ravel(wanted), rtol=1e-5, atol=1e-6, err_msg=model)
        feeds |= {state: results[output] for state, output in states.items()}


async def test_init_alone_gives_the_runtimes_own_answers(serve, tmp_path):
    proposals = {model: proposed(corpus() / "models" / f"{model}.onnx", tmp_path) for model in MODELS}
    assert [model for model, (_, text) in proposals.items() if "FILL IN" in text] == ["silero_vad_v4_hc"]
    served = await serve({model: settings for model, (settings, _) in proposals.items()})
    for model, (settings, _) in proposals.items():
        await compare(served, model, settings)


async def test_a_public_gru_fed_step_by_step_equals_the_whole_sequence(serve, tmp_path):
    file, steps = corpus() / "models" / "gru_state.onnx", np.random.default_rng(0).normal(size=(1, 20, 3)).astype("f")
    (whole,) = ort.InferenceSession(file).run(["preds"], {"data_input": steps, "init_hidden": np.zeros((1, 1, 5), "f")})
    served = await serve({"M": proposed(file, tmp_path)[0]})
    for step, wanted in zip(steps[0].tolist(), whole[0], strict=True):
        await served.cycle("M", **{f"data_input_{number}": value for number, value in enumerate(step)})
        assert await served.value("M.Outputs.preds") == pytest.approx(wanted, abs=1e-6)


def test_a_bfloat16_model_is_refused(tmp_path):
    result = command("init", corpus() / "models" / "float16_to_bfloat16.onnx", "-c", tmp_path / "config.yaml")
    assert result.exit_code == 2
    assert all(word in result.stderr for word in ("float16_to_bfloat16.onnx", "`OutputA`", "no OPC UA form"))
