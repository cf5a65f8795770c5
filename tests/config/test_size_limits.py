"""An absurd configuration is refused for its size, by a process that may not take more than 500 MB."""

import sys

import pytest

from opcua_onnx.config import limits
from opcua_onnx.config.faults import FaultError
from opcua_onnx.config.loader import load_config
from tests.support.capped import causes_in

CAPPED = """
import json, pathlib, resource, sys
from opcua_onnx.config.faults import FaultError
from opcua_onnx.config.loader import load_config
resource.setrlimit(resource.RLIMIT_DATA, (500_000_000, 500_000_000))
causes = {}
for path in pathlib.Path(sys.argv[1]).glob("*.yaml"):
    try:
        load_config(path).report.raise_faults()
    except FaultError as error:
        causes[path.stem] = [fault.cause for fault in error.faults]
print(json.dumps(causes))
"""


def fleet(table, body="file: m.onnx"):
    return f"models:\n  M$id: {{forEach: {table}, {body}}}\n"


def aliases(first, form, levels, width):
    lines = (f"a{n + 1}: &a{n + 1} {form % ', '.join([f'*a{n}'] * width)}\n" for n in range(levels))
    return f"a0: &a0 {first}\n" + "".join(lines)


def absurd_files():
    """Each configuration with what its refusal says, and the tables that they name."""
    long = "x" * 100_000
    configurations = {
        "aliases": (aliases("x", "[%s]", 11, 10), "1,500,000 keys and values"),
        "merges": (aliases("{k: x}", "{<<: [%s]}", 11, 10), "1,500,000 keys and values"),
        "aliased text": (aliases(long, "[%s]", 5, 10), "50,000,000 characters"),
        "large": ("- x\n" * 12_500_000, "larger than 20 MB"),
        "many values": ("a: [" + "x," * 9_000_000 + "]", "1,000,000 keys and values"),
        "deep": ("a: " + "[" * 1_000_000, "nested too deeply"),
        "deep aliases": (aliases("x", "[%s]", 1000, 1), "nested too deeply"),
        "rows": (fleet("rows.csv"), "more than 10,000 rows"),
        "large table": (fleet("large.yaml"), "larger than 20 MB"),
        "empty rows": (fleet("empty.csv"), "1,500,000 keys and values"),
        "long line": (fleet("line.csv"), "longer than 100,000 characters"),
        "rows times values": (fleet("some.csv", f"inputs: [{'x,' * 1000}]"), "1,500,000 keys and values"),
        "rows times text": (fleet("some.csv", f"file: {long}"), "50,000,000 characters"),
        "cell times uses": (fleet(f"[{{id: {long}}}]", f"file: {'$id' * 100_000}"), "50,000,000 characters"),
        "entries": ("models:\n" + "".join(f"  M{n}: x\n" for n in range(10_001)), "more than 10,000 entries"),
        "columns": (fleet("some.csv", "file: " + "".join(f"$a{n}" for n in range(2000))), "more than 1,000 columns"),
        "two lists": (fleet("some.csv") + "  N$id: {forEach: some.csv}", "more than 10,000 entries"),
    }
    tables = {
        "rows.csv": "id\n" + "1\n" * 1_000_000,
        "empty.csv": "id\n1" + "\n" * 19_000_000,
        "line.csv": "id\n" + "," * 19_000_000,
        "some.csv": "\n".join(["id", *map(str, range(6000))]),
    }
    return configurations, tables


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is a Linux resource limit")
def test_each_absurd_file_is_refused_for_its_size_under_a_memory_cap(tmp_path):
    configurations, tables = absurd_files()
    for name, text in (tables | {f"{name}.yaml": text for name, (text, _) in configurations.items()}).items():
        (tmp_path / name).write_text(text)
    causes = causes_in(tmp_path, CAPPED)
    for name, (_, said) in configurations.items():
        assert [said in cause for cause in causes[name]] == [True], (name, causes[name])


def test_an_alias_counts_as_much_as_what_it_stands_for(tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text("a: &a [x, y]\nb: *a\n")
    monkeypatch.setattr(limits, "MAX_VALUES", 12)
    load_config(tmp_path / "config.yaml")
    monkeypatch.setattr(limits, "MAX_VALUES", 11)
    with pytest.raises(FaultError, match="written out"):
        load_config(tmp_path / "config.yaml")
