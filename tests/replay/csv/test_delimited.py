"""Encodings, and the limit on a line."""

import subprocess
import sys

import pytest

from opcua_onnx.replay.csv.delimited import MAX_CELLS, TextFile
from tests.support import graphs
from tests.support.servers import write_config

# The caps count from the end of the imports, which differ by machine.
CAPPED = """
import resource, sys
from opcua_onnx.cli import main, replay
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 350_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])) + 4,) * 2)
main(sys.argv[1:])
"""


def test_a_file_that_is_not_unicode_is_told_with_the_remedy(replay):
    data = "시간,온도 [℃],Oil Temp\n0,20.5,1\n1,21.5,2\n".encode("cp949")
    mapped = "--map", "Pressure=온도"

    assert "give --encoding" in replay(data, *mapped, refused=True)
    assert replay(data, *mapped, "--encoding", "cp949").columns["X"] == ["20.5", "21.5"]
    assert "read as Windows-1252" in replay("Pressure,Oil Temp [°C]\n1,2\n".encode("cp1252")).notes
    for unicode in ("Pressure,Oil Temp\n1,2\n", "Pressure,Oil Temp [°C]\n1,2\n"):
        assert "--encoding" not in replay(unicode).notes


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("rows", [1, 70])
def test_a_byte_that_cannot_be_decoded_costs_only_its_cell(replay, start, rows):
    data = (
        start + b"Pressure,Oil Temp,Remark\n" + (b"1,2," + b"x" * 1000 + b"\n") * rows + b"3,4,\x81\n5\x81,6,\n7,8,\n"
    )

    assert replay(data).columns["X"][rows - 1 :] == ["1.0", "3.0", "", "7.0"]


def test_a_text_that_cannot_be_decoded_is_a_bad_sample(replay, tmp_path):
    file = graphs.identity(tmp_path / "m.onnx", "1", "string")
    model = {"file": file, "inputs": [{"dataPoints": ["A"]}], "outputs": ["X"]}

    result = replay(b"A\n\xc3\x96l\n\xd6l\n", "--encoding", "utf-8", model=model)

    assert (result.columns["X"], result.columns["quality"]) == (["Öl", ""], ["192", "0"])


def test_the_row_of_an_image_is_within_the_limit_and_more_cells_are_refused(replay, tmp_path):
    (tmp_path / "image.csv").write_text("-1.2345678901234567e-100," * 640 * 640 * 3)

    assert len(TextFile(tmp_path / "image.csv", None, print).head) == 1
    assert ":2: the line has over" in replay("Pressure,Oil Temp\n" + "1," * MAX_CELLS, refused=True)


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_an_endless_line_is_refused_within_a_cap_on_memory_and_time(tmp_path, pair):
    config, _ = write_config(tmp_path, {"M": pair})
    (tmp_path / "data.csv").write_bytes(b"Pressure,Oil Temp\n" + b"1.5," * 20_000_000)
    command = [sys.executable, "-c", CAPPED, "replay", tmp_path / "data.csv", "-c", config, "--out", tmp_path / "out"]

    result = subprocess.run(command, capture_output=True, text=True, check=False)

    (tmp_path / "data.csv").unlink()
    assert (result.returncode, ":2: the line has over" in result.stderr) == (2, True), result.stderr
