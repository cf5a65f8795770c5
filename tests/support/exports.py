"""Small graphs with the oddities of real exports, and the commands run on them in this process."""

import numpy as np
import onnx
import yaml
from click.testing import CliRunner

from opcua_onnx.cli import main
from tests.support.graphs import write_graph
from tests.support.servers import write_config


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def check(folder, settings, server=None):
    return command("check", "-c", write_config(folder, {"M": settings}, server)[0])


def proposed(file, folder):
    """The settings that `init` writes, with the file's full path, and their text. They have passed `check`."""
    path = folder / "proposed.yaml"
    path.unlink(missing_ok=True)
    for arguments in (["init", file], ["check"]):
        result = command(*arguments, "-c", path)
        assert result.exit_code == 0 and "warning" not in result.output, result.output
    text = path.read_text("utf-8")
    (settings,) = yaml.safe_load(text)["models"].values()
    return settings | {"file": str(folder / settings["file"])}, text


def model(file, inputs, outputs=("Y",)):
    return {"file": file, "inputs": inputs if isinstance(inputs, list) else [inputs], "outputs": list(outputs)}


def with_weights(path, text, metadata=None, external=False, **shapes):
    """A graph whose weights, of these shapes, are seeded random numbers."""
    graph, random = onnx.load(write_graph(path, text)), np.random.default_rng(1)
    for name, shape in shapes.items():
        graph.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(size=shape).astype("f"), name))
    onnx.helper.set_model_props(graph, metadata or {})
    onnx.save(graph, path, save_as_external_data=external, location="weights.data", size_threshold=0)
    return str(path)


def lstm(path):
    """Its state has unrelated names, and comes out in the other order: `a` goes on as `q`, and `b` as `p`."""
    text = """g (float[steps, batch, 2] x, float[1, batch, 3] a, float[1, batch, 3] b)
        => (float[steps, 1, batch, 3] y, float[1, batch, 3] p, float[1, batch, 3] q) {
        y, q, p = LSTM <hidden_size = 3> (x, W, R, "", "", a, b)
    }"""
    return with_weights(path, text, W=(1, 12, 2), R=(1, 12, 3))


def zipmap(path, classes):
    """The probabilities are the input itself."""
    kind, key = ("string", "strings") if isinstance(classes[0], str) else ("int64", "int64s")
    listed = str(classes).replace("'", '"')
    text = f"""g (float[1, {len(classes)}] x) => (seq(map({kind}, float)) y) {{
        y = ai.onnx.ml.ZipMap <classlabels_{key} = {listed}> (x)
    }}"""
    graph = onnx.load(write_graph(path, text))
    graph.graph.output[0].type.sequence_type.elem_type.map_type.value_type.tensor_type.ClearField("shape")
    onnx.save(graph, path)
    return str(path)


def one_hot(path):
    """As scikit-learn exports a data frame: an input for each column, and an encoder that fails on a new category."""
    text = """g (float[?, 1] Pressure, string[?, 1] Recipe, int64[?, 1] Shift) => (float[?, 5] y)
        <int64[2] rows = {1, -1}> {
        recipe = ai.onnx.ml.OneHotEncoder <cats_strings = ["dry", "wet"], zeros = 0> (Recipe)
        shift = ai.onnx.ml.OneHotEncoder <cats_int64s = [7, 8], zeros = 0> (Shift)
        both = Concat <axis = 2> (recipe, shift)
        flat = Reshape(both, rows)
        y = Concat <axis = 1> (Pressure, flat)
    }"""
    return write_graph(path, text)
