"""Models that are due together go through each step side by side."""

import contextlib

import pytest

from opcua_onnx.system.grouping import GROUP_SIZE, in_groups, outside_group, with_group


def stepper(steps, fails_at=None):
    def infer(item):
        steps.append(("infer", item))
        return (item,)

    def act(item):
        if item == fails_at:
            raise KeyError(item)
        steps.append(("collect", item))
        with_group(infer, (item,), lambda result: steps.append(("publish", result)), ())

    return act


def test_each_group_collects_infers_and_publishes_before_the_next():
    steps, groups = [], [range(GROUP_SIZE), range(GROUP_SIZE, GROUP_SIZE + 2)]
    in_groups(stepper(steps), range(GROUP_SIZE + 2))
    assert steps == [(step, item) for group in groups for step in ("collect", "infer", "publish") for item in group]


def test_a_failure_leaves_no_run_unfinished_and_no_group_open():
    steps = []
    with pytest.raises(KeyError):
        in_groups(stepper(steps, fails_at=1), range(3))
    stepper(steps)(5)
    assert steps == [(step, item) for item in (0, 5) for step in ("collect", "infer", "publish")]


async def test_a_failed_inference_or_result_costs_the_others_nothing(caplog):
    shares = []

    def act(item):
        with_group(lambda: (6 // item,), (), lambda share: shares.append(12 // share), (-1,))

    in_groups(act, [1, 0, 7, 2])  # 0 fails in its work, and 7 in its result
    assert (shares, caplog.text.count("a callback failed")) == ([2, -12, 4], 2)


def test_what_is_outside_the_group_is_done_at_once():
    steps = []

    def act(item):
        with outside_group() if item == 1 else contextlib.nullcontext():
            stepper(steps)(item)

    in_groups(act, range(3))
    assert [item for step, item in steps if step == "publish"] == [1, 0, 2]
    assert steps.index(("publish", 1)) < steps.index(("collect", 2))
