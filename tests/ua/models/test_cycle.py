from tests.support import graphs
from tests.support.waiting import until


async def test_a_client_writes_collects_runs_and_reads(serve, tmp_path):
    served = await serve({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))})
    events = await served.events()
    assert await served.status("M.Outputs.X") == "BadWaitingForInitialData"

    assert await served.cycle("M", A=1.5, B=-2.0) == ("Good", [1, 192])

    assert await served.values("M.Outputs.X", "M.Outputs.Y", "M.Quality", "M.Error") == [3.0, -4.0, 192, ""]
    (event,) = await until(lambda: events)
    assert (event.SourceName, event.RunId, event.OutputNames) == ("M", 1, ["X", "Y"])


async def test_a_model_that_fails_or_times_out_recovers_and_affects_no_other(serve, tmp_path):
    models = {"Slow": graphs.pair(graphs.slow(tmp_path / "slow.onnx"), timeout="1s")}
    served = await serve(models | {"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))})
    await served.cycle("M", A=1.0, B=1.0)

    assert await served.cycle("Slow", A=1.0, B=5.0) == ("BadDeviceFailure", [])
    assert await served.cycle("Slow", A=1e12, B=0.0) == ("BadTimeout", [])

    assert await served.values("Slow.Outputs.X", "Slow.ErrorCode", "M.Outputs.X", "M.Quality") == [None, 8, 2.0, 192]
    assert await served.cycle("Slow", A=3.0, B=0.0) == ("Good", [3, 192])
