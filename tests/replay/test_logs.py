"""A real server records under keepRunning, and the replay of its log must give what its client saw."""

import json
import random

import numpy as np
import pytest
from asyncua import ua

from opcua_onnx.storage.log_format import unmark_text
from tests.support import graphs

MIXED = """g (float[4,2] trend, float[3] wave, double[2] now, float[1] memory)
    => (float[1] y, float[1] next, double[2] same)
    <float[4,2] a = {0.1, -0.7, 1.3, 0.2, -0.9, 0.4, 0.6, 1.1}, float[3] b = {0.3, -1.7, 0.9}, float half = {0.5}> {
    ta = Mul(trend, a)
    t = ReduceSum <keepdims = 0> (ta)
    wb = Mul(wave, b)
    w = ReduceSum <keepdims = 0> (wb)
    kept = Mul(memory, half)
    both = Add(t, w)
    next = Add(kept, both)
    y = Identity(next)
    same = Identity(now)
}"""


def mixed(folder, **settings):
    raw = {"name": "Raw", "dataType": "INT16", "scale": 0.01, "offset": -1}
    inputs = [
        {"name": "trend", "type": "timeSeries", "size": 4, "dataPoints": [{"name": "=P", "range": [-0.95, 1]}, raw]},
        {"name": "wave", "type": "array", "size": 3, "dataPoints": ["Wave"]},
        {"name": "now", "dataPoints": [raw, "Exact"]},
        {"name": "memory", "type": "state", "from": "next"},
    ]
    outputs = [
        {"name": "Y", "tensor": "y", "scale": 3},
        {"name": "Alarm", "tensor": "y", "above": 0.5, "hysteresis": 1.5},
        {"name": "Same", "tensor": "same"},
    ]
    file = graphs.write_graph(folder / "mixed.onnx", MIXED)
    return {"file": file, "inputs": inputs, "outputs": outputs, "logger": {"keepRunning": True}, **settings}


def sample(value, kind, status):
    return ua.DataValue(ua.Variant(value, kind), ua.StatusCode(status))


async def logs_of(served, folder):
    await served.write({"M.SampleCount": 0})
    await served.wait_for("M.SampleCount", 0)
    return sorted((folder / "data" / "logs" / "M").glob("*.csv"))


async def test_a_log_replays_to_exactly_the_live_outputs(serve, replay, tmp_path):
    served, chance, live = await serve({"M": mixed(tmp_path)}), random.Random(5), []
    await served.write({"M.SampleCount": 1000})
    for step in range(200):
        good, faults = [0] * 70, [ua.StatusCodes.BadSensorFailure, ua.StatusCodes.UncertainSubNormal]
        values = {
            "=P": (chance.choice([chance.uniform(-1, 1)] * 60 + [float("nan")]), ua.VariantType.Float),
            "Raw": (chance.randrange(200), ua.VariantType.Int16),
            "Wave": ([chance.uniform(-1, 1) for _ in range(5)], ua.VariantType.Float),
            "Exact": (chance.random() * 10.0 ** chance.randrange(-300, 300), ua.VariantType.Double),
        }
        await served.write({f"M.Inputs.{n}": sample(*v, chance.choice(good + faults)) for n, v in values.items()})
        await served.call("M.Collect")
        if step >= 3 and chance.random() < 0.6:  # so that the windows of two rows overlap by chance
            await served.call("M.Run")
            live.append(await served.values("M.Quality", "M.Outputs.Y", "M.Outputs.Alarm", "M.Outputs.Same"))
    files = await logs_of(served, tmp_path)
    assert ({row[0] for row in live}, {row[2] for row in live}, len(files)) == ({0, 64, 192}, {True, False, None}, 3)

    for file in files[:2]:
        rows = replay(file, config=served.config_path).rows
        readers = {"quality": int, "Y": lambda y: float(np.float32(y)), "Alarm": "1".__eq__, "Same": json.loads}
        assert [[read(row[name]) if row[name] else None for name, read in readers.items()] for row in rows] == live

    assert "would overwrite" in replay(files[0], "--out", files[1], config=served.config_path, refused=True)
    whole = files[1].read_text().splitlines(keepends=True)
    files[1].write_text("".join(whole[:-1]))
    assert len(replay(files[0], config=served.config_path).rows) == len(live) - 1
    files[1].write_text("".join(whole[:5] + whole[6:]))
    assert "the timestamp differs" in replay(files[0], config=served.config_path, refused=True)
    files[1].unlink()
    assert f"Put {files[1].name} beside it" in replay(files[0], config=served.config_path, refused=True)


@pytest.mark.parametrize(
    ("element", "values"),
    [
        ("string", ["=1+1", "", " padded ", "'quoted", 'a,"b"\r\nc', "-3", "Total", "# note", "Größe"]),
        ("uint64", [2**64 - 1, 2**53 + 1, 0]),
    ],
)
async def test_texts_and_large_integers_come_back_unchanged(serve, replay, tmp_path, element, values):
    file = graphs.identity(tmp_path / "m.onnx", "1", element)
    model = {"file": file, "inputs": [{"dataPoints": ["A"]}], "outputs": ["X"], "logger": {"keepRunning": True}}
    served = await serve({"M": model})
    await served.write({"M.SampleCount": 1000})
    for value in values:
        await served.cycle("M", A=value)
    (log,) = await logs_of(served, tmp_path)

    result = replay(log, config=served.config_path)

    assert [unmark_text(cell) for cell in result.columns["X"]] == list(map(str, values))
    assert set(result.columns["quality"]) == {"192"}


async def test_tensors_and_awkward_names_replay_exactly(serve, replay, tmp_path):
    graph = """g (float16[2,2] a, bool[3] raw_a, float c) => (float16[2,2] x, bool[3] y, float z) {
        x = Identity(a) y = Identity(raw_a) z = Identity(c)
    }"""
    inputs = [
        {"name": "a", "type": "tensor", "dataPoints": ["Ch 1 (mV)"]},
        {"name": "raw_a", "dataPoints": ["quality", "Name", "Value"]},
        {"name": "c", "type": "tensor", "dataPoints": ["timestamp"]},
    ]
    outputs = [{"name": name, "tensor": tensor} for name, tensor in (("X", "x"), ("Y", "y"), ("error", "z"))]
    file = graphs.write_graph(tmp_path / "m.onnx", graph)
    served = await serve({"M": {"file": file, "inputs": inputs, "outputs": outputs, "logger": {"keepRunning": True}}})
    await served.write({"M.SampleCount": 1000})
    values = {
        "Ch 1 (mV)": [0.1, 1e-7, 65504.0, -3.3],
        "quality": False,
        "Name": True,
        "Value": True,
        "timestamp": 0.1,
    }
    await served.cycle("M", **values)
    x, y, z = await served.values("M.Outputs.X", "M.Outputs.Y", "M.Outputs.error")

    for log in await logs_of(served, tmp_path):
        (row,) = replay(log, config=served.config_path).rows
        assert np.float32(json.loads(row["X"])).tolist() == x
        assert (json.loads(row["Y"]), np.float32(row["Outputs.error"]), row["error"]) == (y, z, "")


def test_quality_0_on_sound_values_is_bad_or_under_max_age_overdue(replay, pair):
    log = "timestamp,quality,Pressure,Oil Temp\n2024-01-01T00:00:00.000000Z,0,1.0,2.0\n"

    assert [replay(log).rows[0][name] for name in ("quality", "X")] == ["0", ""]
    overdue = replay(log, model=pair | {"maxAge": "1s"})
    assert (overdue.columns["quality"], overdue.columns["X"], overdue.report["errors"]) == (
        ["0"],
        ["1.0"],
        {"Overdue": 1},
    )


def test_a_log_feeds_a_retrained_model_with_another_window(replay, window):
    scalars = "timestamp,quality,P\n" + "".join(
        f"2024-01-01T00:00:0{n}Z,{64 if n == 1 else 192},{n}\n" for n in range(5)
    )
    longer = "timestamp;quality;P[0];P[1];P[2];P[3]\n2024-01-01T00:00:00Z;192;1,5;2;3;4\n"  # saved by a spreadsheet
    shorter = "timestamp,quality,P[0],P[1]\n2024-01-01T00:00:00Z,192,1,2\n"

    assert replay(scalars, model=window).columns["quality"] == ["0", "0", "64", "64", "192"]
    assert replay(longer, model=window).columns["W"] == ["[2.0, 3.0, 4.0]"]
    assert "P needs 3 elements" in replay(shorter, model=window, refused=True)
