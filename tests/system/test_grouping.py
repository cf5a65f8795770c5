"""Models that are due together go through each step side by side."""

import pytest

from opcua_onnx.system.grouping import GROUP_SIZE, in_groups, with_group


def stepper(steps, fails_at=None):
    def infer(item):
        steps.append(("infer", item))
        return (item,)

    def act(item):
        if item == fails_at:
            raise KeyError(item)
        steps.append(("collect", item))
        with_group(infer, (item,), lambda result: steps.append(("publish", result)))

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
