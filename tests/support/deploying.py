"""Uploads to a model's Candidate, as any client makes them."""

import io
import zipfile
from pathlib import Path

from asyncua import ua

from tests.support.waiting import until

FILE = "M.Candidate.File"


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    """Each value is bytes, or a file's path."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, bytes) else Path(content).read_bytes())
    return buffer.getvalue()


async def open_file(visitor, mode=6):
    """The status, and the handle as an argument."""
    status, values = await visitor.call(f"{FILE}.Open", ua.Variant(mode, ua.VariantType.Byte))
    return status, ua.Variant(values[0], ua.VariantType.UInt32) if values else None


async def write(visitor, handle, data):
    return (await visitor.call(f"{FILE}.Write", handle, ua.Variant(data)))[0]


async def upload(visitor, content):
    data = content if isinstance(content, bytes) else Path(content).read_bytes()
    _, handle = await open_file(visitor)
    for piece in (data[:50], data[50:]):
        assert await write(visitor, handle, piece) == "Good"
    assert await visitor.call(f"{FILE}.Close", handle) == ("Good", [])


async def stage(visitor, content):
    """The status of Stage, and the candidate's Error."""
    await upload(visitor, content)
    return (await visitor.call("M.Candidate.Stage"))[0], await visitor.value("M.Candidate.Error")


async def until_clean(folder):
    """No upload is left in this folder's dataDir."""
    await until(lambda: not list((folder / "data" / "uploads").glob("*/*")))
