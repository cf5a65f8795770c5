"""One kind of a model's retained values, such as its parameters, in <dataDir>/retained/<Model>/<kind>.json."""

import contextlib
import json
import shutil
import zlib
from pathlib import Path
from typing import Any

from opcua_onnx.system.atomic import sync_folder, write_atomically

FORMAT = 1
MAX_BYTES = 8_000_000

Entries = dict[str, Any]  # as JSON has them


class DamagedError(Exception):
    """The file is there, but of no use. The text names it, and says why."""


def retained_file(data_dir: Path, model: str, kind: str) -> Path:
    return data_dir / "retained" / model / f"{kind}.json"


def kept_copy(path: Path) -> Path:
    """Where a damaged file goes when it is replaced."""
    return path.with_name(f"{path.name}.damaged")


def read_entries(path: Path) -> Entries:
    """Empty if there is no file. Raises DamagedError."""
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(MAX_BYTES))
        if content["format"] != FORMAT:
            raise DamagedError(f"{path} has a format that this release cannot read")
        if isinstance(entries := content["values"], dict) and content["check"] == _check(entries):
            return entries
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise DamagedError(f"{path} cannot be read ({error.strerror})") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise DamagedError(f"{path} is damaged")


def write_entries(path: Path, entries: Entries, keep_old: bool = False) -> None:
    """They outlast a power cut once this returns. Raises OSError."""
    data = json.dumps({"format": FORMAT, "check": _check(entries), "values": entries}, indent=1).encode()
    if len(data) > MAX_BYTES:
        raise OSError(0, f"it would have more than {MAX_BYTES:,} bytes")
    if keep_old:  # a copy, since with no file in its place a kill would make the loss a silent one
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(path, kept_copy(path))
    is_first = not path.exists()
    write_atomically(path, data)
    for folder in path.parents[: 3 if is_first else 1]:
        sync_folder(folder)


def _check(entries: Entries) -> int:
    """A changed digit would still be JSON."""
    return zlib.crc32(json.dumps(entries, sort_keys=True).encode())
