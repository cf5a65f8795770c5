"""What holds wherever a model runs: in the server, in a child process, and on a real inference server."""

import numpy as np
import pytest
from asyncua import ua

from tests.support import graphs
from tests.support.inference_servers import InferenceServer
from tests.support.waiting import until

EXTREMES = {
    "float": [float(np.float32(0.1)), float(np.finfo(np.float32).min), float(np.finfo(np.float32).smallest_subnormal)],
    "double": [0.1 + 0.2, -1.7976931348623157e308, 5e-324],
    "float16": [float(np.float16(0.1)), -65504.0, 2.0**-24],
    "bool": [True, False, True],
    "string": ["", 'Größe "1"\n', "泵 🔧"],
} | {
    name: [int(np.iinfo(name).min), int(np.iinfo(name).max) - 1, int(np.iinfo(name).max)]
    for name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
}


def every_type():
    inputs, outputs = (", ".join(f"{kind}[3] {side}_{kind}" for kind in EXTREMES) for side in ("in", "out"))
    return f"g ({inputs}) => ({outputs}) {{ {' '.join(f'out_{k} = Identity(in_{k})' for k in EXTREMES)} }}"


GRAPHS = {
    "types": every_type(),
    "divide": "g (float[2] x) => (float[2] y) <float k = {6}> { y = Div(k, x) }",
    "window": "g (float[N, 2, 3] x) => (float[N, 2, 3] y) { y = Identity(x) }",
    "total": "g (float[1] x, float[1] h) => (float[1] y, float[1] next) { y = Add(x, h) next = Identity(y) }",
    "positive": """g (float[3] x) => (float[K] y) <float zero = {0}> {
        keep = Greater(x, zero)
        y = Compress <axis = 0> (x, keep)
    }""",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    files = {name: graphs.write_graph(folder / f"{name}.onnx", text) for name, text in GRAPHS.items()}
    return files | {"slow": graphs.slow(folder / "slow.onnx")}


@pytest.fixture(scope="module")
def inference_server(files, tmp_path_factory):
    server = InferenceServer(tmp_path_factory.mktemp("server"))
    try:
        server.start(files)
        yield server
    finally:
        server.kill()


@pytest.fixture(params=["local", "isolated", "remote"])
def serve_graph(request, serve, files):
    server = request.getfixturevalue("inference_server") if request.param == "remote" else None

    async def start(graph, **settings):
        place = {"remote": server.remote(graph)} if server else {"file": files[graph]}
        place |= {"isolate": True} if request.param == "isolated" else {}
        pair = {
            "inputs": [{"dataPoints": ["A", "B"]}],
            "outputs": [{"name": "X", "index": 0}, {"name": "Y", "index": 1}],
        }
        served = await serve({"M": place | pair | settings})
        await served.wait_for("M.ErrorCode", 1)
        return served

    return start


def floats(*values):
    return [ua.Variant(value, ua.VariantType.Float) for value in values]


async def test_run_predict_and_the_handshake_give_the_models_values(serve_graph):
    served = await serve_graph("divide")
    events = await served.events()

    assert await served.cycle("M", A=2.0, B=-4.0) == ("Good", [1, 192])
    assert await served.call("M.Predict", *floats(1.0, 3.0)) == ("Good", [6.0, 2.0, 192])

    assert await served.values("M.Outputs.X", "M.Outputs.Y", "M.Error") == [3.0, -1.5, ""]
    assert (await until(lambda: events))[0].OutputNames == ["X", "Y"]
    await served.write({"M.Inputs.A": 12.0, "M.Commands.Request": 7})
    await served.wait_for("M.Commands.Ack", 7)
    assert await served.values("M.Outputs.X", "M.Quality") == [0.5, 192]


async def test_infinity_invalidates_its_own_output_only(serve_graph):
    served = await serve_graph("divide")

    assert await served.cycle("M", A=0.0, B=3.0) == ("BadOutOfRange", [])

    assert await served.values("M.Outputs.X", "M.Outputs.Y", "M.ErrorCode") == [None, 2.0, 9]


async def test_every_data_type_comes_back_exactly(serve_graph):
    inputs = [{"name": f"in_{kind}", "type": "tensor", "dataPoints": [kind]} for kind in EXTREMES]
    served = await serve_graph("types", inputs=inputs, outputs=[{"name": k, "tensor": f"out_{k}"} for k in EXTREMES])

    assert await served.cycle("M", **EXTREMES) == ("Good", [1, 192])

    assert await served.values(*(f"M.Outputs.{kind}" for kind in EXTREMES)) == list(EXTREMES.values())


async def test_a_window_is_fed_in_its_layout_with_a_batch_of_one(serve_graph):
    window = {"type": "timeSeries", "size": 3, "layout": "channelsFirst", "dataPoints": ["A", "B"]}
    served = await serve_graph("window", inputs=[window], outputs=[{"name": "Y"}])

    answers = [(await served.cycle("M", A=float(row), B=10.0 * row))[0] for row in (1, 2, 3)]

    assert answers == ["BadWaitingForInitialData", "BadWaitingForInitialData", "Good"]
    assert await served.values("M.Outputs.Y", "M.Tensors.Input1.Shape") == [[1, 2, 3, 10, 20, 30], [1, 2, 3]]


async def test_state_is_carried_from_run_to_run_until_a_reset(serve_graph):
    inputs = [{"name": "x", "dataPoints": ["A"]}, {"name": "h", "type": "state", "from": "next"}]
    served = await serve_graph("total", inputs=inputs, outputs=[{"name": "Sum"}])

    for value, total in ((1.0, 1.0), (2.0, 3.0), (4.0, 7.0)):
        await served.cycle("M", A=value)
        assert await served.value("M.Outputs.Sum") == total
    await served.call("M.Reset")
    await served.cycle("M", A=5.0)

    assert await served.value("M.Outputs.Sum") == 5.0


async def test_an_output_may_change_its_length(serve_graph):
    served = await serve_graph("positive", inputs=[{"type": "tensor", "dataPoints": ["A"]}], outputs=[{"name": "Y"}])

    for given, kept in (([1.0, -2.0, 3.0], [1.0, 3.0]), ([-1.0, -1.0, -1.0], []), ([0.0, 5.0, 0.0], [5.0])):
        assert (await served.cycle("M", A=given))[0] == "Good"
        assert await served.value("M.Outputs.Y") == kept


async def test_a_model_that_fails_or_is_late_recovers(serve_graph):
    served = await serve_graph("slow", timeout="200ms")

    async def runs_again():
        return (await served.cycle("M", A=3.0, B=1.0))[0] == "Good"

    async def fails():
        return (await served.cycle("M", A=1.0, B=5.0))[0] == "BadDeviceFailure"

    await until(fails)
    assert "Gather" in await served.value("M.Error")
    assert await served.cycle("M", A=1.5e6, B=0.0) == ("BadTimeout", [])
    assert await served.values("M.Outputs.X", "M.ErrorCode") == [None, 8]

    await until(runs_again, timeout=120)
    assert await served.values("M.Outputs.X", "M.Outputs.Y") == [3.0, 1.0]
