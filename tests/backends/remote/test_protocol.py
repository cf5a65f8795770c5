"""The messages, against bytes written out from the protocol's text."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opcua_onnx.backends.remote.protocol import MalformedError, TensorMetadata, decode_response, encode_request

BINARY = [
    ("FP16", np.array([1, -2], np.float16), "003c 00c0"),
    ("FP32", np.array([1, -2], np.float32), "0000803f 000000c0"),
    ("FP64", np.array([1, -2], np.float64), "000000000000f03f 00000000000000c0"),
    ("INT16", np.array([258, -2], np.int16), "0201 feff"),
    ("INT64", np.array([2**63 - 1, -(2**63)], np.int64), "ffffffffffffff7f 0000000000000080"),
    ("UINT64", np.array([2**64 - 2, 1], np.uint64), "feffffffffffffff 0100000000000000"),
    ("BOOL", np.array([True, False]), "01 00"),
    ("BYTES", np.array(["", "aß"], object), "00000000 03000000 61c39f"),
]


def decode(datatype="FP32", declared=(2,), blob=None, **changes):
    output = {"name": "y", "datatype": datatype, "shape": [2], **changes.pop("output", {})}
    if blob is not None:
        output = {"parameters": {"binary_data_size": len(blob)}, **output}
    head = json.dumps({"id": "7", "outputs": [output], **changes}).encode()
    wanted = [TensorMetadata(name="y", datatype=datatype, shape=list(declared)).info()]
    return decode_response("7", head + (blob or b""), None if blob is None else str(len(head)), wanted)["y"]


@pytest.mark.parametrize(("datatype", "tensor", "digits"), BINARY, ids=[row[0] for row in BINARY])
def test_binary_tensors_are_little_endian_behind_the_json(datatype, tensor, digits):
    blob = bytes.fromhex(digits)

    body, headers = encode_request("7", {"x": tensor}, ["y"], binary=True)

    length = int(headers["Inference-Header-Content-Length"])
    assert json.loads(body[:length]) == {
        "id": "7",
        "inputs": [{"name": "x", "shape": [2], "datatype": datatype, "parameters": {"binary_data_size": len(blob)}}],
        "outputs": [{"name": "y", "parameters": {"binary_data": True}}],
    }
    assert body[length:] == blob
    decoded = decode(datatype, blob=blob)
    assert (decoded.dtype, decoded.tolist()) == (tensor.dtype, tensor.tolist())


def test_binary_outputs_lie_in_the_servers_order_and_may_be_mixed_with_json():
    outputs = [
        {"name": "unasked", "datatype": "UINT8", "shape": [1], "parameters": {"binary_data_size": 1}},
        {"name": "c", "datatype": "UINT8", "shape": [1], "data": [9]},
        {"name": "b", "datatype": "UINT8", "shape": [1], "parameters": {"binary_data_size": 1}},
        {"name": "a", "datatype": "UINT8", "shape": [1], "parameters": {"binary_data_size": 1}},
    ]
    head = json.dumps({"outputs": outputs}).encode()
    wanted = [TensorMetadata(name=name, datatype="UINT8", shape=[1]).info() for name in "abc"]

    results = decode_response("7", head + b"\1\2\3", str(len(head)), wanted)

    assert {name: tensor.item() for name, tensor in results.items()} == {"a": 3, "b": 2, "c": 9}


def test_json_may_be_nested_have_further_axes_of_one_and_hold_what_is_not_finite():
    assert decode(declared=(-1, 2), output={"shape": [2, 2], "data": [[1, 2], [3, 4]]}).tolist() == [[1, 2], [3, 4]]
    assert decode(output={"shape": [2, 1], "data": [1, 2]}).tolist() == [1, 2]
    assert decode(declared=(), output={"shape": [], "data": [5]}).tolist() == 5
    assert not np.isfinite(decode(declared=(4,), output={"shape": [4], "data": [None, np.nan, np.inf, 1e39]})).any()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"output": {"name": "z", "data": [1, 2]}}, "`y` is missing"),
        ({"output": {"datatype": "FP64", "data": [1, 2]}}, "is FP64 [2], where the metadata says FLOAT [2]"),
        ({"output": {"shape": [3], "data": [1, 2, 3]}}, "is FP32 [3], where"),
        ({"declared": (2, 3), "output": {"shape": [3, 2], "data": [0] * 6}}, "is FP32 [3, 2], where"),
        ({"declared": (2, 3), "output": {"shape": [2, 3], "data": [[0, 0]] * 3}}, "nested as [3, 2]"),
        ({"declared": (-1,), "output": {"shape": [-1], "data": [1, 2]}}, "shape.0"),
        ({"output": {"data": [1]}}, "it has 1 elements"),
        ({"output": {}}, "no data"),
        ({"output": {"data": ["1", "2"]}}, "another type"),
        ({"output": {"data": [True, False]}}, "another type"),
        ({"output": {"data": [[1], 2]}}, "another type"),
        ({"datatype": "INT64", "output": {"data": [2.0**60, 1]}}, "another type"),
        ({"datatype": "INT64", "output": {"data": [None, 1]}}, "another type"),
        ({"datatype": "INT64", "output": {"data": [2**63, 1]}}, "is no INT64"),
        ({"datatype": "UINT8", "output": {"data": [-1, 1]}}, "is no UINT8"),
        ({"datatype": "BOOL", "output": {"data": ["false", "true"]}}, "another type"),
        ({"datatype": "BYTES", "output": {"data": ["\ud800", ""]}}, "Invalid JSON"),
        ({"id": "6", "output": {"data": [1, 2]}}, "another request"),
        ({"outputs": [{"name": "y", "datatype": "FP32", "shape": [2], "data": [1, 2]}] * 2}, "comes twice"),
        ({"blob": bytes(7)}, "is no FLOAT"),
        ({"blob": bytes(12)}, "it has 3 elements"),
        ({"blob": bytes(4), "output": {"parameters": {"binary_data_size": 8}}}, "another length"),
        ({"blob": bytes(9), "output": {"parameters": {"binary_data_size": 8}}}, "another length"),
        ({"datatype": "BOOL", "blob": b"\0\2"}, "neither 0 nor 1"),
        ({"datatype": "BYTES", "blob": bytes.fromhex("00000000 05000000 61")}, "cut short"),
        ({"datatype": "BYTES", "blob": bytes.fromhex("00000000 01000000 ff")}, "utf-8"),
    ],
)
def test_an_answer_that_is_not_what_the_metadata_promised_is_refused(arguments, words):
    with pytest.raises(MalformedError) as caught:
        decode(**arguments)
    assert words in str(caught.value)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2), st.lists, max_leaves=6
)


@given(st.sampled_from([row[0] for row in BINARY]), JSON, st.none() | st.binary(max_size=16))
def test_any_data_is_either_refused_or_of_the_declared_form(datatype, data, blob):
    try:
        tensor = decode(datatype, blob=blob, output={"data": data})
    except MalformedError:
        return
    assert (tensor.shape, tensor.dtype) == ((2,), next(row[1].dtype for row in BINARY if row[0] == datatype))
