"""One of a model's `files` that is past a limit is refused for its size, by a process that may take 500 MB."""

import io
import sys
import zipfile

import numpy as np
import pytest

from tests.support.capped import causes_in
from tests.support.exports import check, model
from tests.support.graphs import identity

CAPPED = """
import json, pathlib, resource, sys
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.core.formulas.file_values import prepared
from opcua_onnx.loading.formulas.files import read_values
resource.setrlimit(resource.RLIMIT_DATA, (500_000_000, 500_000_000))
causes = {}
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        prepared(read_values(path, path))
        causes[path.name] = "accepted"
    except UnusableError as error:
        causes[path.name] = error.cause
print(json.dumps(causes))
"""


def npz(descr, count, data=b"", packing=zipfile.ZIP_DEFLATED):
    """One array, whose header need not be true."""
    header, packed = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": descr, "fortran_order": False, "shape": (count,)})
    with zipfile.ZipFile(packed, "w", packing, compresslevel=1) as archive:
        archive.writestr("a.npy", header.getvalue() + data)
    return packed.getvalue()


def absurd_files():
    """Each file's content, with what its refusal says."""
    parts = "100,000 lists, keys and texts"
    entry = (one := npz("<f8", 0))[one.index(b"PK\1\2") : one.index(b"PK\5\6")]
    return {
        "large": (b" " * 8_000_001, "8,000,001 bytes"),
        "lists": (b"[" + b"[1]," * 1_900_000 + b"[1]]", parts),
        "mappings": (b"[" + b"{}," * 2_600_000 + b"{}]", parts),
        "mixed": (b"[" + b"1," * 3_900_000 + b'"a"]', parts),
        "keys": (b"{" + b",".join(b'"%d":1' % n for n in range(100_001)) + b"}", parts),
        "deep": (b"[" * 90_000, "nested too deeply"),
        "unpacked": (npz("|u1", 40_000_000, bytes(40_000_000)), "40,000,128 bytes"),
        "small numbers": (npz("|u1", 31_000_000, bytes(31_000_000)), "4,000,000 numbers"),
        "texts": (npz("<U1", 3_000_000, "泵".encode("utf-32-le") * 3_000_000), "100,000 texts"),
        "false header": (npz("<f8", 10**12), "cannot be read"),
        "absurd header": (npz("<f8", 10**30), "cannot be read"),
        "other packing": (npz("<f8", 1, bytes(8), zipfile.ZIP_BZIP2), "numpy did not pack it"),
        "arrays": (one.replace(entry, entry * 600_000), "1,000 arrays"),
        "most numbers": (npz("|u1", 4_000_000, bytes(4_000_000)), "accepted"),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is a Linux resource limit")
def test_each_absurd_file_is_refused_for_its_size_under_a_memory_cap(tmp_path):
    files = absurd_files()
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    causes = causes_in(tmp_path, CAPPED)
    for name, (_, said) in files.items():
        assert said in causes[name], name


@pytest.mark.skipif(sys.platform == "win32", reason="the file would not be sparse")
def test_a_huge_file_is_refused_before_it_is_hashed(tmp_path):
    with (tmp_path / "fit.json").open("wb") as file:
        file.truncate(10**12)
    settings = model(identity(tmp_path / "m.onnx"), {"dataPoints": ["A", "B"]}) | {"files": {"fit": "fit.json"}}
    result = check(tmp_path, settings)
    (tmp_path / "fit.json").unlink()
    assert result.exit_code == 2 and "1,000,000,000,000 bytes" in result.stderr
