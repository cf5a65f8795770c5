"""The function blocks in examples/plc, scan by scan."""

import time

import pytest

from tests.support import graphs
from tests.support.needs import ROOT
from tests.support.structured_text import FunctionBlock
from tests.support.waiting import until


def source(name):
    return (ROOT / "examples" / "plc" / f"{name}.st").read_text("ascii")


@pytest.fixture
def handshake():
    """It has asked, with Request 1, at 10 ms."""
    block = FunctionBlock(source("OnnxHandshake"))
    block.scan(0)
    block.scan(10, Start=True)
    block.scan(20, Start=False)
    assert (block["Request"], block["Busy"]) == (1, True)
    return block


def outcome(block):
    return [name for name in ("Busy", "Valid", "Failed") if block[name]]


def test_a_reserved_word_or_a_line_comment_would_be_noticed():
    with pytest.raises(AssertionError, match="STEP is a reserved word"):
        FunctionBlock(source("OnnxHandshake").replace("State", "Step"))
    with pytest.raises(AssertionError, match="found /"):
        FunctionBlock(source("OnnxHandshake").replace("(* Idle. *)", "// Idle."))


def test_the_result_is_taken_with_its_ack_and_not_before(handshake):
    handshake.scan(30, Quality=192, Result=1.0)
    assert outcome(handshake) == ["Busy"]
    handshake.scan(40, Ack=1, Result=2.0)
    handshake.scan(9000, Result=3.0)
    assert (outcome(handshake), handshake["Value"]) == (["Valid"], 2.0)
    handshake.scan(9010, Start=True)
    handshake.scan(9020)
    assert (outcome(handshake), handshake["Request"]) == (["Busy"], 2)


@pytest.mark.parametrize("change", [{"Quality": 0}, {"Quality": 64}, {"Ack": 0}])
def test_a_result_that_is_withdrawn_is_never_valid_again(handshake, change):
    handshake.scan(30, Ack=1, Quality=192, Result=2.0)
    assert handshake["Valid"]
    handshake.scan(40, **change)
    assert not handshake["Valid"]
    handshake.scan(50, Ack=1, Quality=192)
    assert not handshake["Valid"]


@pytest.mark.parametrize("quality", [0, 64])
def test_a_result_that_is_not_good_fails(handshake, quality):
    handshake.scan(30, Ack=1, Quality=quality, Result=2.0)
    assert (outcome(handshake), handshake["Value"]) == (["Failed"], 0.0)


def test_after_a_timeout_a_late_ack_is_not_taken(handshake):
    handshake.scan(2010)
    assert outcome(handshake) == ["Busy"]
    handshake.scan(2020)
    for now in (2030, 2040):
        handshake.scan(now, Ack=1, Quality=192, Start=True)
        assert (outcome(handshake), handshake["Request"]) == (["Busy", "Failed"], 0)
    handshake.scan(2050, Ack=0)
    handshake.scan(2060)
    assert handshake["Request"] == 2


def test_the_number_skips_0_when_it_wraps(handshake):
    handshake["Number"] = handshake["Request"] = 2**32 - 1
    handshake.scan(30, Ack=2**32 - 1)
    handshake.scan(40, Start=True)
    assert handshake["Request"] == 1


async def test_the_handshake_works_with_the_server(serve, tmp_path):
    served = await serve({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))})
    block = FunctionBlock(source("OnnxHandshake"))
    output = f"M.Outputs.{served.app.plant.runners['M'].loaded.plan.outputs[0].name}"

    async def scan(start=False):
        ack, quality, result = await served.values("M.Commands.Ack", "M.Quality", output)
        now = int(time.monotonic() * 1000)
        block.scan(now, Start=start, Ack=ack, Quality=quality, Result=result or 0.0, MaxWait=60_000)
        await served.write({"M.Commands.Request": block["Request"]})
        return not block["Busy"]

    await until(scan)
    for value in (3.0, 4.0):
        await served.write({"M.Inputs.A": value, "M.Inputs.B": value})
        await scan(start=True)
        await until(scan)
        assert (outcome(block), block["Value"]) == (["Valid"], 2 * value)
    await served.call("M.Reset")
    await scan()
    assert outcome(block) == []


def usable(count_at, quality=192, **settings):
    """The times, in a minute of scans 100 ms apart, at which the watchdog says Usable."""
    block = FunctionBlock(source("OnnxWatchdog"))
    scans = range(0, 60_000, 100)
    return [
        now for now in scans if block.scan(now, Count=count_at(now), Quality=quality, **settings) or block["Usable"]
    ]


def test_the_watchdog_passes_a_slow_model_from_its_first_new_run():
    assert usable(lambda now: 7 + now // 10_000, MaxStill=30_000) == list(range(10_000, 60_000, 100))


def test_the_watchdog_ends_three_seconds_after_the_last_heartbeat():
    assert usable(lambda now: min(now // 1000, 20)) == list(range(1000, 23_100, 100))


def test_the_watchdog_passes_neither_a_retained_count_nor_a_quality_below_good():
    assert usable(lambda now: 7) == usable(lambda now: now, quality=64) == []
