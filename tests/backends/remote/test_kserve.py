"""The real KServe, which has binary tensors without saying so, and whose stock servers declare no tensors."""

import pytest

from tests.support import graphs
from tests.support.exports import check
from tests.support.inference_servers import InferenceServer

X, Y = ({"name": name, "dataType": "FLOAT", "shape": [-1, 2]} for name in ("input-0", "output-0"))


@pytest.fixture(scope="module")
def kserve(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kserve")
    files = {name: graphs.times(folder / f"{name}.onnx", shape="N, 2") for name in ("double", "bare")}
    server = InferenceServer(folder, "kserve")
    try:
        server.start(files | {"half": graphs.identity(folder / "half.onnx", "N, 2", "float16")})
        yield server
    finally:
        server.kill()


def settings(server, model, **remote):
    local = graphs.pair("")
    return {"remote": server.remote(model) | remote, "inputs": local["inputs"], "outputs": local["outputs"]}


@pytest.mark.parametrize(
    ("model", "remote", "form", "right"),
    [
        ("double", {}, "JSON", [3.0, -0.5]),
        ("double", {"binary": True}, "binary", [3.0, -0.5]),
        ("half", {"binary": True}, "binary", [1.5, -0.25]),
        ("bare", {"inputs": [X], "outputs": [Y]}, "JSON", [3.0, -0.5]),
        ("bare", {"inputs": [X], "outputs": [Y], "binary": True}, "binary", [3.0, -0.5]),
    ],
)
async def test_a_run_gives_the_models_values(serve, kserve, model, remote, form, right):
    served = await serve({"M": settings(kserve, model, **remote)})
    await served.wait_for("M.ErrorCode", 1)

    assert await served.cycle("M", A=1.5, B=-0.25) == ("Good", [1, 192])

    assert await served.values("M.Outputs.X", "M.Outputs.Y") == right
    assert (await served.value("M.Info.Provider")).endswith(f"{form})")


@pytest.mark.parametrize(
    ("model", "remote", "said"),
    [
        ("half", {}, "`remote.binary: true`"),
        ("bare", {}, "`remote.inputs`"),
        ("bare", {"inputs": [X], "outputs": [Y | {"name": "y"}]}, "Unexpected inference output 'y'"),
        ("bare", {"inputs": [X], "outputs": [Y | {"dataType": "DOUBLE"}]}, "is FP32 [1, 2]"),
        ("bare", {"inputs": [X], "outputs": [Y | {"shape": [-1, 3]}]}, "is FP32 [1, 2]"),
        ("bare", {"inputs": [X, X], "outputs": [Y]}, "twice"),
        ("double", {"outputs": [Y]}, "Remove `remote.outputs`"),
    ],
)
def test_what_is_missing_or_wrong_is_named(tmp_path, kserve, model, remote, said):
    result = check(tmp_path, settings(kserve, model, **remote))
    assert result.exit_code == 2 and said in result.stderr, result.output
