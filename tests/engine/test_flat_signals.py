"""`maxFlat`: a sensor that is stuck at one value."""

from tests.support.rigs import HandClock

INPUTS = [{"dataPoints": [{"name": "A", "maxFlat": "10m"}, "B"]}]


async def test_a_stuck_signal_is_uncertain_even_where_it_brings_no_collect(serve, doubler):
    time = HandClock()
    model = doubler(inputs=INPUTS, collect={"onChange": "A"}, run={"everyCollects": 1})
    served = await serve({"M": model}, clock=time.clock)
    seen = []
    for seconds, value in ((0, 1.0), (599, 1.0), (2, None), (1, 1.0), (1, 2.0), (599, None), (2, None)):
        time.seconds += seconds
        if value:
            await served.write({"M.Inputs.A": value, "M.Inputs.B": 0.0})
        await served.wait_for("M.Busy", False)
        seen.append(await served.value("M.Quality"))
    assert seen == [192, 192, 64, 64, 192, 192, 64]
    assert await served.values("M.Outputs.X", "M.Warning") == [4, "A has held one value for 600 s"]
    assert await served.call("M.Run") == ("Good", [3, 64])


async def test_the_time_counts_only_while_the_machine_runs(serve, doubler):
    time = HandClock()
    served = await serve({"M": doubler(inputs=INPUTS, active={"when": "B"})}, clock=time.clock)
    codes = []
    for number, (seconds, running) in enumerate([(0, 1), (500, 0), (5000, 1), (599, 1), (2, 1), (1, 0), (1, 1)], 1):
        time.seconds += seconds
        await served.write({"M.Inputs.A": 1.0, "M.Inputs.B": float(running), "M.Commands.Request": number})
        await served.wait_for("M.Commands.Ack", number)
        codes.append(await served.value("M.ErrorCode"))
    assert codes == [0, 13, 0, 0, 5, 13, 0]
