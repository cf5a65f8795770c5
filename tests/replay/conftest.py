import csv
import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from opcua_onnx.cli import main
from tests.support import graphs
from tests.support.servers import write_config


@pytest.fixture
def pair(tmp_path):
    """A model that gives back its datapoints Pressure and Oil Temp, as X and Y."""
    return graphs.pair(graphs.identity(tmp_path / "pair.onnx")) | {"inputs": [{"dataPoints": ["Pressure", "Oil Temp"]}]}


@pytest.fixture
def window(tmp_path):
    """A model whose output is its window of three rows of P."""
    inputs = [{"type": "timeSeries", "size": 3, "dataPoints": ["P"]}]
    return {"file": graphs.identity(tmp_path / "window.onnx", "3"), "inputs": inputs, "outputs": ["W"]}


@pytest.fixture
def replay(tmp_path, pair):
    """`replay(data, *options)` runs the command on a path, a text or bytes. `refused=True` gives its message."""

    def run(data, *options, model=pair, config=None, refused=False):
        if isinstance(data, str | bytes):
            (tmp_path / "data.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
            data = tmp_path / "data.csv"
        config = config or write_config(tmp_path, {"M": model})[0]
        out = tmp_path / "out.csv"
        out.write_text("earlier")
        arguments = ["replay", data, "-c", config, "--out", out, "--json", *options]
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert not list(tmp_path.glob("*.part"))
        assert result.exit_code == (2 if refused else 0), result.output
        if refused:
            assert out.read_text() == "earlier"
            return result.stderr
        with out.open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        report = json.loads(result.stdout)
        columns = {name: [row[name] for row in rows] for name in rows[0]} if rows else {}
        return SimpleNamespace(rows=rows, columns=columns, report=report, notes="\n".join(report["notes"]))

    return run
