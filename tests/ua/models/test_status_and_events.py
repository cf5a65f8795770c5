import asyncio
import csv
import hashlib
import math
from datetime import UTC, datetime, timedelta

from asyncua import ua

from tests.support import graphs
from tests.support.clients import node_id, visit
from tests.support.rigs import HandClock
from tests.support.waiting import until

FOREVER = 1e12  # turns of the slow model


def moment(time):
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time.wall() // 1000)


async def test_status_tags_are_good_from_the_start_and_describe_the_model(serve, tmp_path):
    file = tmp_path / "m.onnx"
    graphs.times(file, shape="batch, 2")
    served = await serve({"M": graphs.pair("m.onnx")})
    expected = {
        "Quality": 0,
        "ErrorCode": 1,
        "Error": "A has no value yet (2 datapoints have none)",
        "Ready": False,
        "Busy": False,
        "Info.File": "m.onnx",
        "Info.Digest": hashlib.sha256(file.read_bytes()).hexdigest(),
        "Info.Provider": "CPUExecutionProvider",
        "Tensors.Input1.Name": "x",
        "Tensors.Input1.DataType": "FLOAT",
        "Tensors.Input1.Shape": [1, 2],
        "Tensors.Input1.Fill": 0,
        "Tensors.Output1.Name": "y",
        "Tensors.Output1.Shape": [1, 2],
    }
    expected |= dict.fromkeys(("RunDuration", "SampleCount", "RunId", "RunCount", "ErrorCount"), 0)
    expected |= {f"Diagnostics.{name}Count": 0 for name in ("Collect", "MissedCollect", "Superseded")}

    async def check():
        results = await served.read(*(f"M.{path}" for path in expected))
        assert {path: result.Value.Value for path, result in zip(expected, results, strict=True)} == expected
        assert {result.StatusCode.name for result in results} == {"Good"}

    await check()
    await served.cycle("M", A=1.0, B=2.0)
    await served.cycle("M", A=math.nan)
    del expected["RunDuration"]
    expected |= {"ErrorCode": 3, "Error": "A is NaN", "Ready": True, "RunId": 2, "RunCount": 1, "ErrorCount": 1}
    expected |= {"Diagnostics.CollectCount": 2, "Tensors.Input1.Fill": 1, "Tensors.Input1.LastFed": [1, 2]}
    await check()
    assert await served.value("M.RunDuration") > 0

    assert await served.call("M.Reset") == ("Good", [])
    assert await served.values("M.ErrorCode", "M.Ready", "M.Tensors.Input1.Fill") == [1, False, 0]


async def test_timestamps_and_an_overdue_result(serve, tmp_path):
    time = HandClock()
    served = await serve({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"), maxAge="5s")}, clock=time.clock)
    await served.write({"M.Inputs.A": 1.0, "M.Inputs.B": 2.0})
    time.seconds += 1
    await served.call("M.Collect")
    collected = moment(time)
    time.seconds += 1
    await served.call("M.Run")
    changed = moment(time)
    time.seconds += 1
    await served.call("M.Run")

    (output,) = await served.read("M.Outputs.X")
    assert (output.SourceTimestamp, output.ServerTimestamp) == (collected, moment(time))
    times = await served.values("M.UpdateTime", "M.ChangeTime", "M.Outputs.X.ChangeTime")
    assert times == [moment(time), changed, changed]

    time.seconds += 4  # a Read that comes ahead of the timer must not see Good
    output, quality = await served.read("M.Outputs.X", "M.Quality")
    assert (output.Value.Value, output.StatusCode.name, quality.Value.Value) == (2, "UncertainLastUsableValue", 0)
    assert await served.call("M.Run") == ("Good", [3, 0])


async def test_subscribers_see_values_grow_too_old_without_anyone_reading(serve, tmp_path):
    inputs = [{"dataPoints": [{"name": "A", "maxAge": "50ms"}, "B"]}]
    file = graphs.times(tmp_path / "m.onnx")
    served = await serve({"M": graphs.pair(file, maxAge="50ms"), "P": graphs.pair(file, inputs=inputs)})
    runners = served.app.plant.runners
    for _ in range(2):
        await served.cycle("M", A=1.0, B=2.0)
        await served.write({"P.Inputs.A": 1.0})
        tags = runners["M"].publisher.outputs[0], runners["P"].model.inputs.datapoints["A"]
        await until(lambda tags=tags: {tag.status_code for tag in tags} == {ua.StatusCodes.UncertainLastUsableValue})


async def test_both_events_reach_the_model_its_folder_and_the_server_with_one_event_id(serve, tmp_path):
    file = graphs.times(tmp_path / "m.onnx")
    served = await serve({"M": graphs.pair(file), "Other": graphs.pair(file)})
    other, *heard = [await served.events(path) for path in ("Other", "M", "Models", None)]

    await served.cycle("M", A=1.0, B=2.0)
    duration = await served.value("M.RunDuration")
    await served.cycle("M", B=math.inf)
    await served.cycle("Other", A=0.0, B=0.0)

    await until(lambda: other and [len(events) for events in heard] == [2, 3, 3])
    assert [event.SourceName for event in other] == ["Other"]
    assert len({tuple(event.EventId for event in events[:2]) for events in heard}) == 1
    for ran, failed, *_ in heard:
        assert ran.EventId != failed.EventId
        assert (ran.EventType, failed.EventType) == (ua.NodeId(1101, 2), ua.NodeId(1102, 2))
        assert (ran.SourceNode, ran.RunId, ran.RunDuration) == (node_id("M"), 1, duration)
        assert ran.Message.Text == "M has run: X = 2, Y = 4"
        assert (failed.RunId, failed.ErrorCode, failed.Message.Text) == (2, 3, "M: BadInput: B is infinite")


async def test_a_large_output_is_null_in_the_event(serve, tmp_path):
    inputs = [{"type": "array", "size": 300, "dataPoints": ["A"]}]
    outputs = [{"name": "All"}, {"name": "First", "index": 0}]
    served = await serve(
        {"M": graphs.pair(graphs.times(tmp_path / "m.onnx", 2, "300"), inputs=inputs, outputs=outputs)}
    )
    events = await served.events()
    await served.cycle("M", A=[1.0] * 300)
    (event,) = await until(lambda: events)
    assert [getattr(value, "Value", value) for value in event.OutputValues] == [None, 2]


async def test_during_a_run_the_connection_goes_on_and_the_newest_waiting_run_wins(serve, tmp_path):
    served = await serve({"M": graphs.pair(graphs.slow(tmp_path / "m.onnx"), timeout="1h")})
    first = asyncio.create_task(served.cycle("M", A=FOREVER, B=0.0))
    await served.wait_for("M.Busy", True)

    later = [asyncio.create_task(served.call("M.Run")) for _ in range(2)]
    assert await later[0] == ("BadServerTooBusy", [])
    assert await served.value("M.Diagnostics.SupersededCount") == 1
    await served.call("M.Reset")

    assert [await first, await later[1]] == [("BadInvalidState", [])] * 2
    assert await served.values("M.ErrorCode", "M.Busy", "M.RunId") == [10, False, 3]
    assert await served.cycle("M", A=2.0) == ("Good", [4, 192])


async def test_a_caller_that_drops_does_not_cancel_the_run(serve, tmp_path):
    served = await serve({"M": graphs.pair(graphs.slow(tmp_path / "m.onnx"), timeout="1h")})
    async with visit(served.url) as caller:
        call = asyncio.create_task(caller.cycle("M", A=200_000.0, B=0.0))
        await until(lambda: served.app.plant.runners["M"].model.executing or call.done())
    await asyncio.gather(call, return_exceptions=True)
    await served.wait_for("M.Outputs.X", 200_000, timeout=90)


async def test_under_a_compute_delay_run_answers_at_once_and_the_run_id_tells_the_end(serve, tmp_path):
    inputs = [{"type": "timeSeries", "size": 2, "computeDelay": 2, "dataPoints": ["A"]}]
    served = await serve({"M": graphs.pair(graphs.identity(tmp_path / "m.onnx"), inputs=inputs)})
    await served.cycle("M", A=1.0)
    assert await served.cycle("M", A=2.0) == ("Good", [1, 0])
    for value in (3.0, 4.0):
        assert await served.values("M.Busy", "M.RunId") == [True, 0]
        await served.write({"M.Inputs.A": value})
        await served.call("M.Collect")
    await served.wait_for("M.RunId", 1)
    assert await served.values("M.Outputs.X", "M.Outputs.Y", "M.Busy") == [3, 4, False]


async def test_sample_count_logs_each_input_to_its_own_file(serve, tmp_path):
    file = graphs.write_graph(tmp_path / "m.onnx", "g (float[2] s, float[2] w) => (float[2] y) { y = Add(s, w) }")
    inputs = [
        {"name": "s", "dataPoints": ["A", "B"]},
        {"name": "w", "type": "timeSeries", "size": 2, "dataPoints": ["A"]},
    ]
    served = await serve({"M": graphs.pair(file, inputs=inputs)})
    folder = tmp_path / "data" / "logs" / "M"
    await served.cycle("M", A=1.0, B=0.1)
    await served.cycle("M", A=2.0)

    await served.write({"M.SampleCount": 100})
    assert await served.values("M.Outputs.X", "M.ErrorCode", "M.Quality") == [None, 2, 0]
    assert await served.cycle("M", A=3.0) == ("BadOutOfService", [])
    assert (await served.value("M.SampleCount"), list(folder.glob("*.csv"))) == (99, [])
    await served.write({"M.SampleCount": 1})
    await served.cycle("M", A=math.nan)
    await served.wait_for("M.SampleCount", 0)

    scalars, window = (list(csv.reader(path.read_text().splitlines())) for path in sorted(folder.iterdir()))
    assert [row[1:] for row in scalars] == [["quality", "A", "B"], ["192", "3.0", "0.1"], ["0", "", "0.1"]]
    assert [row[1:] for row in window] == [["quality", "A[0]", "A[1]"], ["192", "2.0", "3.0"], ["0", "3.0", ""]]
    assert scalars[0][0] == "timestamp"
    assert abs(datetime.fromisoformat(scalars[1][0]) - datetime.now(UTC)) < timedelta(hours=1)
    await served.cycle("M", A=1.0)
    assert (await served.cycle("M", A=2.0))[0] == "Good"
