"""Ack and Done while runs are pending. tests/server has the same handshakes through a client."""

import pytest

from opcua_onnx.core.quality import ErrorCode
from tests.support.rigs import Rig


@pytest.fixture
def rig():
    rig = Rig(manual=True)
    rig.write(A=0, B=0)
    return rig


def request(rig, number, **values):
    rig.write(**values)
    rig.command("Request", number)


def test_a_replaced_request_is_never_acknowledged(rig):
    seen = []
    rig.handshake.ack.watchers[lambda: seen.append((rig.handshake.ack.value, rig.x.value))] = None
    for number in (1, 2, 3):
        request(rig, number, A=number)
    rig.finish()
    rig.finish()
    assert seen == [(1, 1), (3, 3)]


@pytest.mark.parametrize("between", [0, 6])
@pytest.mark.parametrize("finished", [False, True])
def test_a_number_used_again_does_not_get_the_earlier_outcome(rig, between, finished):
    request(rig, 5, A=1)
    if finished:
        rig.finish()
    request(rig, between)
    request(rig, 5, A=2)
    while rig.x.value != 2:
        assert rig.handshake.ack.value != 5
        rig.finish()
    assert rig.handshake.ack.value == 5


def test_done_belongs_to_the_latest_rising_edge(rig):
    for level, value in ((True, 1), (False, 1), (True, 2)):
        rig.write(A=value)
        rig.command("Trigger", level)
    rig.finish()
    assert (rig.x.value, rig.handshake.done.value) == (1, False)
    rig.finish()
    assert (rig.x.value, rig.handshake.done.value) == (2, True)


def test_an_interrupted_request_is_acknowledged_with_its_failure(rig):
    request(rig, 4)
    rig.model.reset()
    assert (rig.handshake.ack.value, rig.code) == (4, ErrorCode.INTERRUPTED)


@pytest.mark.parametrize(
    "take_away",
    [lambda m: m.reset(), lambda m: m.set_sample_count(1), lambda m: m.set_outage("Line1", "unreachable")],
)
def test_ack_is_cleared_when_the_outputs_stop_holding_its_outcome(rig, take_away):
    request(rig, 4)
    rig.finish()
    take_away(rig.model)
    assert (rig.handshake.ack.value, rig.x.value) == (0, None)
