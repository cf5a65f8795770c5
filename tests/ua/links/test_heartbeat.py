"""How often a heartbeat is read when no command is polled, and when a stop is then found."""

import pytest

from opcua_onnx.config import schema
from opcua_onnx.system.timers import Deadlines
from opcua_onnx.ua.links.heartbeat import Heartbeat
from opcua_onnx.ua.stack.encoding import binary
from tests.support.rigs import HandClock

POLL, MAX_AGE = 0.05, 2  # the defaults


def follow(value_at, seconds, collects=None):
    """Read as a link does, and also for each collect. Gives the times of the Reads, and of the stop if there is one."""
    time, reads, stops = HandClock(), [], []
    deadlines, settings = Deadlines(time.clock), schema.Heartbeat.model_validate({"node": {"node": "ns=2;s=Beat"}})
    heartbeat = Heartbeat(settings, POLL, deadlines, lambda _: stops.append(time.seconds))
    heartbeat.tag.item, due = "item", 0
    for millisecond in range(seconds * 1000):
        time.seconds = millisecond / 1000
        deadlines.catch_up()
        if millisecond >= due or (collects and millisecond % collects == 0):
            heartbeat.take({"item": ((binary.UINT32, value_at(millisecond), None), 0, None)})
            reads.append(millisecond)
            due = millisecond + round(heartbeat.interval * 1000)
    heartbeat.forget()
    return reads, stops


async def test_the_reads_of_collects_are_enough_for_a_heartbeat_that_counts():
    reads, stops = follow(lambda millisecond: millisecond // 10, 3, collects=100)
    assert (reads, stops) == ([0, 50, *range(100, 3000, 100)], [])


@pytest.mark.parametrize("stop", range(1000, 1130, 13))
async def test_a_stop_is_found_within_max_age_and_one_poll(stop):
    _, (found,) = follow(lambda millisecond: min(millisecond, stop), 4)
    assert MAX_AGE * 15 / 16 <= found - stop / 1000 <= MAX_AGE + POLL + 0.001


@pytest.mark.parametrize("half_period", [50, 500, 1900])
async def test_a_bit_that_toggles_is_no_stop_even_in_step_with_the_collects(half_period):
    assert follow(lambda millisecond: millisecond // half_period % 2, 20, collects=100)[1] == []
