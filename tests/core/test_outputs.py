import math

import numpy as np
import pytest

from opcua_onnx.core.outputs import Output, evaluate
from opcua_onnx.core.plan import OutputPlan, Transform
from opcua_onnx.core.quality import ErrorCode
from opcua_onnx.core.tensors.casts import CastError
from opcua_onnx.core.tensors.operand import DataType


def output(data_type="FLOAT", tensor_type="FLOAT", name="Y", **options):
    plan = OutputPlan(
        name=name, tensor="y", data_type=DataType[data_type], tensor_type=DataType[tensor_type], **options
    )
    return Output(plan, 0)


def value(of, tensor, fed=None, remember=True):
    result = of.evaluate({"y": np.array(tensor, of.plan.tensor_type.dtype)}, {"x": np.array(fed)}, remember)
    return result.tolist() if of.plan.is_array else result


@pytest.mark.parametrize("tensor", [[1, 3, 2], [[1, 3, 2]], [[1], [3], [2]], [[[1], [3], [2]]]])
def test_classes_lie_along_the_last_axis_longer_than_one(tensor):
    assert value(output("INT32", transform=Transform.ARGMAX), tensor) == 1
    share = math.exp(3) / (math.exp(1) + math.exp(3) + math.exp(2))
    assert value(output(transform=Transform.SOFTMAX, index=1), tensor) == pytest.approx(share)


def test_each_row_gets_its_own_class():
    labelled = output("STRING", transform=Transform.ARGMAX, labels=("a", "b"), is_array=True)
    assert value(labelled, [[1, 0], [0, 1], [5, 4]]) == ["a", "b", "a"]


def test_softmax_takes_large_logits():
    assert value(output(transform=Transform.SOFTMAX, is_array=True), [3e38, 3e38, -3e38]) == [0.5, 0.5, 0]


def test_a_reconstruction_error_of_integers_does_not_wrap():
    error = output("DOUBLE", "UINT8", transform=Transform.RECONSTRUCTION_ERROR, reconstructs="x")
    assert value(error, [0, 255], fed=np.array([255, 255], np.uint8)) == 255**2 / 2


def test_transform_index_scale_and_threshold_apply_in_that_order():
    alarm = output("BOOL", transform=Transform.SOFTMAX, index=1, scale=100, offset=-10, above=39)
    assert (value(alarm, [0, 0]), value(alarm, [0.1, 0])) == (True, False)


def test_hysteresis_holds_until_the_value_has_fallen_far_enough():
    alarm = output("BOOL", above=10, hysteresis=2)
    assert [value(alarm, [level]) for level in (9, 10, 11, 9, 8, 9)] == [False, False, True, True, False, False]


def test_hysteresis_is_kept_for_each_element_and_only_where_asked():
    alarm = output("BOOL", above=10, hysteresis=2, is_array=True)
    value(alarm, [11, 0])
    assert value(alarm, [9, 11], remember=False) == [False, True]
    assert value(alarm, [9, 9]) == [True, False]
    alarm.forget()
    assert value(alarm, [9, 9]) == [False, False]


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize(
    "options",
    [
        {"index": 0},
        {"index": 0, "data_type": "INT8", "clamp": True},
        {"index": 0, "data_type": "BOOL", "above": 0},
        {"index": 1, "transform": Transform.SOFTMAX},
        {"data_type": "INT32", "transform": Transform.ARGMAX},
        {"is_array": True},
    ],
)
def test_nothing_turns_nan_or_infinity_into_a_value(options, bad):
    with pytest.raises(CastError, match=r"NaN|infinite"):
        value(output(**options), [bad, 1])


@pytest.mark.parametrize(
    ("options", "tensor", "cause"),
    [
        ({"index": 2}, [1, 2], "no element 2"),
        ({}, [1, 2], "has 2 elements"),
        ({}, [], "has 0 elements"),
        ({"data_type": "INT32", "transform": Transform.ARGMAX}, [], "is empty"),
        ({"data_type": "STRING", "transform": Transform.ARGMAX, "labels": ("a", "b")}, [0, 0, 1], "has no label"),
    ],
)
def test_a_result_of_another_length_than_at_load_gives_no_value(options, tensor, cause):
    with pytest.raises(CastError, match=cause):
        value(output(**options), tensor)


def test_a_value_that_does_not_fit_invalidates_its_own_output_only():
    outputs = [output("INT8", name="Small", index=0), output("INT16", index=0), output(index=1)]
    values, status = evaluate(outputs, {"y": np.array([200.9, 1], np.float32)}, {}, True)
    assert values == [None, 200, 1]
    assert status.code is ErrorCode.OUTPUT_RANGE and status.reason.startswith("Small is 200.8")
