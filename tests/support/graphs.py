"""Small ONNX models, written in ONNX's text form. The opset is pinned, since onnx's own is too new for the runtime."""

import onnx


def write_graph(path, text, opset=17):
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "ai.onnx.ml" : 3]>\n'
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(header + text), path)
    return str(path)


def identity(path, shape="2", element="float"):
    return write_graph(path, f"g ({element}[{shape}] x) => ({element}[{shape}] y) {{ y = Identity(x) }}")


def times(path, factor=2, shape="2"):
    return write_graph(path, f"g (float[{shape}] x) => (float[{shape}] y) <float k = {{{factor}}}> {{ y = Mul(x, k) }}")


def slow(path):
    """y = x, after x[0] turns of a loop: a million take about a second. It fails if x[1] is 2 or more."""
    return write_graph(
        path,
        """g (float[2] x) => (float[2] y) <int64 zero = {0}, int64 one = {1}, bool go = {1}> {
            whole = Cast <to = 7> (x)
            turns = Gather(whole, zero)
            index = Gather(whole, one)
            picked = Gather(x, index)
            nothing = Sub(picked, picked)
            start = Add(x, nothing)
            y = Loop(turns, go, start) <body = turn (int64 i, bool on, float[2] a) => (bool again, float[2] b) {
                again = Identity(on)
                b = Identity(a)
            }>
        }""",
    )


def pair(file, **settings):
    """The configuration of a model with scalar inputs A and B, and outputs X and Y."""
    outputs = [{"name": "X", "index": 0}, {"name": "Y", "index": 1}]
    return {"file": file, "inputs": [{"dataPoints": ["A", "B"]}], "outputs": outputs, **settings}
