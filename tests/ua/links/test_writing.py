import signal

from tests.support.clients import visit
from tests.support.plcs import link
from tests.support.servers import serve_as_command, serve_in_process, write_config
from tests.support.waiting import until

RESULTS = ["M.Outputs.X", "M.Outputs.Y", "M.Quality", "M.ErrorCode", "M.RunCount"]
HANDSHAKE = ["M.Inputs.A", "M.Inputs.B", "M.Commands.Request"], [*RESULTS, "M.Commands.Ack"]


async def writing(serve, plc, model, paths=RESULTS, **options):
    served = await serve({"M": model}, plcs={"P": link(plc, write=paths)}, **options)
    await served.wait_for("Plcs.P.Connected", True)
    await until(lambda: plc.get("ErrorCode") == [1])
    return served


async def test_a_result_goes_in_three_writes_and_a_worse_quality_first(serve, plc, doubler):
    served = await writing(serve, plc, doubler())
    await until(lambda: plc.writes[-1] == {"RunCount": 0})
    plc.writes.clear()
    await served.cycle("M", A=1.0, B=2.9)
    await until(lambda: plc.get("RunCount") == [1])
    assert plc.writes == [{"X": 2.0, "Y": 5}, {"Quality": 192, "ErrorCode": 0}, {"RunCount": 1}]

    plc.writes.clear()
    await served.cycle("M", A=float("nan"), B=1.0)
    await until(lambda: len(plc.writes) == 3)
    assert plc.writes == [{"Quality": 0}, {"Quality": 0, "ErrorCode": 3}, {"RunCount": 1}]


async def test_a_result_that_does_not_fit_is_not_written(serve, plc, doubler):
    served = await writing(serve, plc, doubler())
    events = await served.events()
    await served.cycle("M", A=1.0, B=1.0)
    await until(lambda: plc.get("RunCount") == [1])
    plc.writes.clear()

    await served.cycle("M", A=2.0, B=20000.0)
    await until(lambda: plc.get("RunCount") == [2])
    assert plc.writes[0] == {"Quality": 0}
    assert plc.get("Y", "Quality", "ErrorCode") == [2, 0, 11]
    assert await served.values("M.Outputs.Y", "M.Quality", "M.ErrorCode") == [40000.0, 0, 11]
    assert "40000.0, which does not fit INT16" in await served.value("M.Error")
    await until(lambda: [event for event in events if getattr(event, "ErrorCode", None) == 11])

    await served.cycle("M", A=2.0, B=3.0)
    await until(lambda: plc.get("RunCount") == [3])
    assert plc.get("Y", "Quality", "ErrorCode") == [6, 192, 0]
    assert await served.values("M.Quality", "M.Error") == [192, ""]


async def test_a_refused_output_never_stands_beside_a_good_quality(serve, plc, doubler):
    served = await writing(serve, plc, doubler())
    plc.refusing.add("X")
    for count in (1, 2):
        await served.cycle("M", A=1.0, B=1.0)
        await until(lambda count=count: plc.get("RunCount") == [count])
    assert {write["Quality"] for write in plc.writes if "Quality" in write} == {0}
    assert "M.Outputs.X is linked to ns=2;s=DB.X on P, which refused" in await served.value("M.Error")
    assert await served.value("M.ErrorCount") == 1
    await until(lambda: "BadOutOfService" in served.app.links[0].error.value)


async def test_refused_status_tags_withhold_the_counter_until_they_arrive(serve, plc, doubler):
    served = await writing(serve, plc, doubler())
    plc.refusing.add("Quality")
    await served.cycle("M", A=1.0, B=1.0)
    await served.wait_for("M.ErrorCode", 11)
    await until(lambda: plc.get("ErrorCode") == [11])
    assert plc.get("X", "RunCount") == [2.0, 0]

    plc.refusing.clear()
    await until(lambda: plc.get("RunCount") == [1])
    assert plc.get("Quality", "ErrorCode") == [192, 0]


async def test_outputs_wait_for_a_quality_that_has_to_fall(serve, plc, doubler):
    model = doubler()
    model["inputs"] = [{"dataPoints": [{"name": "A", "range": [0, 10]}, "B"]}]
    served = await writing(serve, plc, model)
    await served.cycle("M", A=1.0, B=1.0)
    await until(lambda: plc.get("RunCount") == [1])
    plc.refusing.add("Quality")
    await served.cycle("M", A=50.0, B=1.0)
    await until(lambda: plc.get("ErrorCode") == [11])
    assert plc.get("X", "Quality", "RunCount") == [2.0, 192, 1]


async def test_nothing_from_an_outage_is_delivered_late(serve, plc, doubler):
    served = await writing(serve, plc, doubler())
    await served.cycle("M", A=1.0, B=1.0)
    await until(lambda: plc.get("RunCount") == [1])
    await plc.stop()
    await served.wait_for("Plcs.P.Connected", False)
    await served.cycle("M", A=7.0, B=7.0)
    assert await served.values("M.Outputs.X", "M.ErrorCode") == [14.0, 11]

    await plc.start()
    await until(lambda: plc.get("RunCount") == [2])
    assert plc.get("X", "Quality", "ErrorCode") == [2.0, 0, 11]
    await served.cycle("M", A=8.0, B=8.0)
    await until(lambda: plc.get("X", "Quality", "RunCount") == [16.0, 192, 3])


async def test_a_long_error_is_cut_to_what_a_plc_string_holds(serve, plc, doubler):
    plc.add("Error", "String", "")
    model = doubler()
    model["inputs"] = [{"dataPoints": ["Ä" * 100, "B"]}]
    await writing(serve, plc, model, [*RESULTS, "M.Error"])
    assert plc.get("Error") == ["?" * 80]


async def test_a_request_pending_on_connect_is_interrupted_without_a_run(serve, plc, doubler):
    plc.set("Request", 7)
    served = await serve({"M": doubler()}, plcs={"P": link(plc, *HANDSHAKE)})
    await until(lambda: plc.get("Ack") == [7])
    assert plc.get("Quality", "ErrorCode", "RunCount") == [0, 10, 0]
    assert await served.write({"M.Commands.Request": 1}) == ["BadNotWritable"]

    plc.set("Request", 8)
    await until(lambda: plc.get("Ack") == [8])
    assert plc.get("X", "Y", "Quality") == [3.0, 8, 192]
    plc.set("Request", 0)
    await until(lambda: plc.get("Ack") == [0])


async def test_trigger_and_done_work_over_a_link(serve, plc, doubler):
    for name in ("Trigger", "Done"):
        plc.add(name, "Boolean", False)
    settings = link(plc, ["M.Inputs.A", "M.Inputs.B", "M.Commands.Trigger"], [*RESULTS, "M.Commands.Done"])
    served = await serve({"M": doubler()}, plcs={"P": settings})
    await served.wait_for("Plcs.P.Connected", True)
    for value in (2.0, 3.0):
        plc.set("A", value)
        plc.set("Trigger", True)
        await until(lambda: plc.get("Done") == [True])
        assert plc.get("X", "Quality") == [2 * value, 192]
        plc.set("Trigger", False)
        await until(lambda: plc.get("Done") == [False])


async def test_no_write_reads_and_writes_nothing_and_sigterm_tells_the_plc(plc, doubler, tmp_path):
    model = doubler(collect={"every": "20ms"}, run={"everyCollects": 1})
    path, url = write_config(tmp_path, {"M": model}, plcs={"P": link(plc, HANDSHAKE[0][:2], RESULTS)})
    async with serve_as_command(path, "--no-write") as server:
        async with visit(url) as visitor:
            await visitor.wait_for("M.Outputs.X", 3.0)
        server.send_signal(signal.SIGTERM)
        assert await server.wait() == 0
    assert plc.writes == []

    async with serve_as_command(path) as server:
        await until(lambda: plc.get("Quality") == [192])
        server.send_signal(signal.SIGTERM)
        assert await server.wait() == 0
    assert plc.get("Quality", "ErrorCode") == [0, 10]
    assert not plc.server.sessions
    assert "could not be told" not in path.with_name("server.log").read_text()


async def test_a_plc_that_does_not_hear_of_the_stop_is_named_in_the_log(plc, doubler, tmp_path, caplog):
    model = doubler(collect={"every": "20ms"}, run={"everyCollects": 1})
    async with serve_in_process(tmp_path, {"M": model}, plcs={"P": link(plc, HANDSHAKE[0][:2], RESULTS)}):
        await until(lambda: plc.get("Quality") == [192])
        for channel in plc.server.channels:
            channel._transport.pause_reading()
    assert plc.get("Quality") == [192]
    assert "P could not be told of the stop" in caplog.text
