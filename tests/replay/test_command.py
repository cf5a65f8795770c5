"""Time, comparing, scoring, drawing, and the care that the command takes of files."""

import gc
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.image import imread

from opcua_onnx.config.loader import load_config
from opcua_onnx.replay.job import Job, run_job
from opcua_onnx.replay.plot import BINS, Envelope
from tests.backends.remote.stand_in import StandIn
from tests.support import graphs
from tests.support.servers import COMMAND, write_config

DATA = "Pressure,Oil Temp,Lab,Class\n1,2,1.5,high\n4,3,3,1\n,1,1,low\n5,0,,LOW\n"
GAPPED = "Time,P\n" + "".join(f"10:00:{second:02},{second}\n" for second in (0, 1, 2, 3, 20, 21, 22))


def test_a_bad_sample_invalidates_the_window_until_it_slides_out(replay, window):
    result = replay("N,P\n0,1\n1,2\n2,3\n3,\n4,5\n5,6\n6,7\n", model=window)

    assert result.columns["W"] == ["", "", "[1.0, 2.0, 3.0]", "", "", "", "[5.0, 6.0, 7.0]"]
    assert result.report["errors"] == {"NoData": 2, "BadInput": 3}


def test_a_gap_is_told_or_resets_or_counts_as_missed_collects(replay, window):
    plain = replay(GAPPED, model=window)
    timed = replay(GAPPED, model=window | {"collect": {"every": "1s"}})

    assert plain.columns["W"][4] == "[2.0, 3.0, 20.0]"
    assert "line 6: windows and state carry on over a gap of 17 s" in plain.notes
    assert replay(GAPPED, "--max-gap", "5s", model=window).columns["quality"][3:] == ["192", "0", "0", "192"]
    assert (timed.columns["quality"][3:], timed.columns["W"][4]) == (["192", "64", "64", "192"], "[3.0, 3.0, 20.0]")
    assert "the server collects every 0.1 s" in replay(GAPPED, model=window | {"collect": {"every": "100ms"}}).notes


def test_runs_follow_every_collects_but_not_max_age_or_compute_delay(replay, window):
    sparse = window | {"run": {"everyCollects": 2}}
    delayed = window | {"maxAge": "1ms", "inputs": [window["inputs"][0] | {"computeDelay": 2}]}
    each = replay(GAPPED, model=window).columns

    assert replay(GAPPED, model=sparse).columns["W"] == each["W"][2::2]
    assert replay(GAPPED, "--run-every", 1, model=sparse).columns == each
    assert replay(GAPPED, model=delayed).columns == each


def test_compare_and_truth_score_both_models(replay, tmp_path):
    result = replay(DATA, "--compare", graphs.times(tmp_path / "twice.onnx"), "--truth", "X=lab")
    compared = result.report["compare"]

    assert (result.columns["X"], result.columns["compare.X"]) == (["1.0", "4.0", "", "5.0"], ["2.0", "8.0", "", "10.0"])
    assert result.report["truth"]["X"] == {"rows": 2, "mae": 0.75, "rmse": math.sqrt(0.625), "bias": 0.25, "max": 1}
    assert (compared["truth"]["X"]["mae"], compared["difference"]["Y"]["mae"]) == (2.75, pytest.approx(5 / 3))


def test_classes_are_scored_by_accuracy_and_drawn(replay, pair, tmp_path):
    outputs = [{"name": "C", "transform": "argmax", "labels": ["low", "high"]}, {"name": "B", "index": 1, "above": 2.5}]
    options = "--truth", "C=Class", "--truth", "B=Lab", "--plot", tmp_path / "p.png"

    truth = replay(DATA, *options, model=pair | {"outputs": outputs}).report["truth"]

    assert truth == {"C": {"rows": 3, "accuracy": 2 / 3}, "B": {"rows": 2, "accuracy": 0.5}}
    colours = {
        tuple(pixel) for pixel in (imread(tmp_path / "p.png")[::2, ::2, :3] * 255).round().reshape(-1, 3).tolist()
    }
    assert {(0x00, 0x72, 0xB2), (0xC1, 0x27, 0x2D)} <= colours  # the model's line, and the bad row


def test_the_plot_keeps_one_spike_among_many_rows_in_few_bins():
    envelope = Envelope(1)
    for row in range(50_000):
        envelope.add([9.0 if row == 31_234 else math.nan if row % 7 == 0 else 1.0])

    low, mean, high = envelope.bins()

    assert BINS / 2 <= len(mean) <= BINS
    assert (np.flatnonzero(high == 9).tolist(), low.min()) == ([31_234 // envelope.rows_per_bin], 1)


def test_a_chained_model_is_replayed_alone_whatever_is_wrong_elsewhere(replay, pair, tmp_path):
    points = [{"name": "Pressure", "source": "First.Outputs.X"}, {"name": "Gain", "constant": 7}]
    second = pair | {"inputs": [{"dataPoints": points}], "collect": {"afterRun": "First"}}
    plcs = {
        "Line": {"endpoint": "opc.tcp://127.0.0.1:1", "security": {"mode": "None", "user": "u", "passwordEnv": "NO"}}
    }
    models = {"First": pair | {"file": "gone.onnx", "tmeout": "1s"}, "Second": second, "Third": pair | {"maxage": "1s"}}
    config, _ = write_config(tmp_path, models, plcs=plcs)

    assert [replay(DATA, "--model", "Second", config=config).rows[0][name] for name in "XY"] == ["1.0", "7.0"]
    assert "unknown key `maxage`" in replay(DATA, "--model", "Third", config=config, refused=True)
    assert "Did you mean Second?" in replay(DATA, "--model", "second", config=config, refused=True)


def test_a_remote_model_is_asked_and_compared_with_a_local_file(replay, tmp_path):
    server = StandIn()
    assert server.model()["remote"]["url"] in replay("A,B\n1,2\n", model=server.model(), refused=True)
    server.start()
    try:
        result = replay("A,B\n1,2\n", "--compare", graphs.times(tmp_path / "m.onnx", 3), model=server.model())
    finally:
        server.stop()

    assert (result.columns["Y"], result.columns["compare.Y"]) == (["4.0"], ["6.0"])


def test_a_row_that_fails_or_hangs_the_model_affects_no_other(replay, tmp_path):
    result = replay("A,B\n1,5\n1e12,0\n3,0\n", model=graphs.pair(graphs.slow(tmp_path / "slow.onnx"), timeout="500ms"))

    assert (result.columns["X"], result.report["errors"]) == (["", "", "3.0"], {"RunFailed": 1, "Timeout": 1})


def test_wrong_options_are_refused_and_no_input_is_overwritten(replay, tmp_path):
    replay(DATA)
    os.link(tmp_path / "data.csv", tmp_path / "link.csv")
    for options, message in [
        (("--out", tmp_path / "data.csv"), "would overwrite"),
        (("--out", tmp_path / "link.csv"), "would overwrite"),
        (("--out", tmp_path / "pair.onnx"), "would overwrite"),
        (("--out", tmp_path / "no" / "out.csv"), "cannot write it"),
        (("--plot", tmp_path / "no" / "out.png"), "cannot write it"),
        (("--compare", graphs.identity(tmp_path / "three.onnx", "3")), "--compare: "),
        (("--truth", "Lab=X"), "Try X=Lab"),
        (("--truth", "X=Labor"), "--truth 'X=Lab'"),
        (("--map", "Presure=Lab"), "Did you mean Pressure?"),
        (("--hold", "5"), "with its unit"),
        (("--max-gap", "5s"), "needs the time"),
    ]:
        assert message in replay(tmp_path / "data.csv", *options, refused=True)
    assert (tmp_path / "data.csv").read_text() == DATA


@pytest.mark.parametrize("form", ["wide", "long"])
def test_memory_does_not_grow_with_the_file(tmp_path, pair, form):
    config, _ = write_config(tmp_path, {"M": pair})
    row = "{0},{0}.5,2\n" if form == "wide" else "{0},Pressure,{0}.5\n{0},Oil Temp,2\n"
    header = "Time,Pressure,Oil Temp\n" if form == "wide" else "Time,Tag,Value\n"
    (tmp_path / "data.csv").write_text(header + "".join(map(row.format, range(6000))))
    objects = []

    def progress(doing, _):
        if doing == "replaying":
            gc.collect(0)
            objects.append(sys.getallocatedblocks())

    report = run_job(Job(data=tmp_path / "data.csv", out=tmp_path / "out.csv"), load_config(config), progress)

    assert (report["good"], len(objects) > 3) == (6000, True)
    assert objects[-1] - objects[0] < 1000


def test_a_terminal_shows_progress_and_termination_leaves_no_file(tmp_path, pair):
    screen, terminal = pytest.importorskip("pty").openpty()
    config, _ = write_config(tmp_path, {"M": pair})
    (tmp_path / "data.csv").write_text("Pressure,Oil Temp\n" + "1.5,2\n" * 2_000_000)
    command = [*COMMAND, "replay", tmp_path / "data.csv", "-c", config, "--out", tmp_path / "out.csv"]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        while b"replaying" not in shown:
            shown += os.read(screen, 4096)
        process.terminate()
    os.close(screen)

    assert (process.returncode, list(tmp_path.glob("out*"))) == (143, [])
