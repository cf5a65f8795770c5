"""Reads one of a model's `files`: JSON or .npz. Nothing is ever unpickled."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from opcua_onnx.config.faults import UnusableError

MAX_JSON_BYTES = 8_000_000
MAX_NPZ_BYTES = 32_000_000  # packed, and unpacked
MAX_NPZ_ARRAYS = 1000
MAX_NUMBERS = 4_000_000  # each becomes a float64, however it was stored
MAX_PARTS = 100_000  # lists, keys and texts, each of which costs far more than a number in a list

_PARTS = "lists, keys and texts"

PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".sav", ".save", ".pt", ".pth")


def conversion_line(pickle: Path) -> str:
    """The line of Python that writes a pickled scikit-learn scaler as JSON beside it."""
    return (
        f"import joblib, json; s = joblib.load({pickle.as_posix()!r}); json.dump("
        "{k: v.tolist() for k, v in vars(s).items() if hasattr(v, 'tolist')}, "
        f"open({pickle.with_suffix('.json').as_posix()!r}, 'w'))"
    )


def read_values(path: Path, configured: Path) -> Any:
    """`path` may be a stored copy, so the content says what it is, and messages name the `configured` one."""
    try:
        if not path.is_file():
            remedy = "Check the path, which is relative to the configuration."
            raise UnusableError(f"there is no file {configured}", remedy)
        with path.open("rb") as file:
            start = file.read(6)
        if start.startswith(b"\x80") or configured.suffix.lower() in PICKLE_SUFFIXES:
            remedy = "Write it as JSON where it was made, and use fit.mean_ and fit.scale_ of that: "
            cause = f"{configured} is a pickle, which could run any code, and is never opened"
            raise UnusableError(cause, remedy + conversion_line(configured))
        if start == b"\x93NUMPY":
            raise UnusableError(
                f"{configured} is one array without a name", "Save it with numpy.savez(path, mean=...)."
            )
        return _read_npz(path, configured) if start.startswith(b"PK") else _read_json(path, configured)
    except OSError as error:
        raise UnusableError(f"cannot read {configured}: {error.strerror}", "Check the rights to it.") from None


def require_size(size: int, limit: int, configured: Path) -> None:
    if size > limit:
        remedy = f"Keep only what the formulas use. JSON may have {MAX_JSON_BYTES:,} bytes, and .npz {MAX_NPZ_BYTES:,}."
        raise UnusableError(f"{configured} holds {size:,} bytes", remedy)


def _require_count(count: int, limit: int, what: str, configured: Path) -> None:
    if count > limit:
        remedy = "Keep only what the formulas use, with the numbers in a few long lists or arrays."
        raise UnusableError(f"{configured} holds more than {limit:,} {what}", remedy)


def _require_few_parts(content: Any, configured: Path) -> None:
    parts = [content]
    for part in parts:
        if isinstance(part, dict):
            parts += part.values()
        elif isinstance(part, list) and not set(map(type, part)) <= {float, bool}:
            parts += part
        _require_count(len(parts), MAX_PARTS, _PARTS, configured)


def _read_json(path: Path, configured: Path) -> Any:
    require_size(path.stat().st_size, MAX_JSON_BYTES, configured)
    data = path.read_bytes()
    _require_count(data.count(b"[") + data.count(b"{"), MAX_PARTS, _PARTS, configured)  # before they are built
    try:
        content = json.loads(data, parse_int=float, object_pairs_hook=_unique)
        _require_few_parts(content, configured)
        return content
    except json.JSONDecodeError as error:
        why = f"{error.msg} at line {error.lineno}, column {error.colno}"
    except ValueError as error:
        why = "it is not text in UTF-8" if isinstance(error, UnicodeError) else str(error)
    except RecursionError:
        why = "it is nested too deeply"
    remedy = "Write it with json.dump, and `.tolist()` for each array; or with numpy.savez."
    raise UnusableError(f"{configured} is neither JSON nor .npz: {why}", remedy)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is given twice")
        found[key] = value
    return found


def _read_npz(path: Path, configured: Path) -> dict[str, Any]:
    require_size(path.stat().st_size, MAX_NPZ_BYTES, configured)
    # Counted by their signatures, since opening the archive already builds an object for each.
    _require_count(path.read_bytes().count(b"PK\1\2"), MAX_NPZ_ARRAYS, "arrays", configured)
    arrays, name = {}, "it"
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            require_size(sum(member.file_size for member in members), MAX_NPZ_BYTES, configured)
            for member in members:
                name = f"`{member.filename.removesuffix('.npy')}`"
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError("numpy did not pack it")  # zipfile unpacks the others without a bound
                with archive.open(member) as file:
                    array = np.lib.format.read_array(file, allow_pickle=False)
                if not array.itemsize:  # it could claim any length
                    raise ValueError("its elements are empty")
                arrays[member.filename.removesuffix(".npy")] = array
    except (ValueError, OverflowError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        remedy = "Save plain arrays with numpy.savez. An array of objects is a pickle: use .astype(float) or (str)."
        raise UnusableError(
            f"{configured} is not a usable .npz, since {name} cannot be read: {error}", remedy
        ) from None
    _require_count(sum(array.size for array in arrays.values()), MAX_NUMBERS, "numbers", configured)
    _require_count(sum(a.size for a in arrays.values() if a.dtype.kind == "U"), MAX_PARTS, "texts", configured)
    return arrays
