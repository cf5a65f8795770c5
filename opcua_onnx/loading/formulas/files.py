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


def _require_size(size: int, limit: int, configured: Path) -> None:
    if size > limit:
        remedy = f"Keep only what the formulas use. JSON may have {MAX_JSON_BYTES:,} bytes, and .npz {MAX_NPZ_BYTES:,}."
        raise UnusableError(f"{configured} holds {size:,} bytes", remedy)


def _read_json(path: Path, configured: Path) -> Any:
    _require_size(path.stat().st_size, MAX_JSON_BYTES, configured)
    try:
        return json.loads(path.read_bytes(), parse_int=float, object_pairs_hook=_unique)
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
    _require_size(path.stat().st_size, MAX_NPZ_BYTES, configured)
    arrays, name = {}, "it"
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            _require_size(sum(member.file_size for member in members), MAX_NPZ_BYTES, configured)
            if len(members) > MAX_NPZ_ARRAYS:
                raise ValueError(f"it has more than {MAX_NPZ_ARRAYS:,} arrays")
            for member in members:
                name = f"`{member.filename.removesuffix('.npy')}`"
                with archive.open(member) as file:
                    array = np.lib.format.read_array(file, allow_pickle=False)
                if not array.itemsize:  # it could claim any length
                    raise ValueError("its elements are empty")
                arrays[member.filename.removesuffix(".npy")] = array
    except (ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        remedy = "Save plain arrays with numpy.savez. An array of objects is a pickle: use .astype(float) or (str)."
        raise UnusableError(
            f"{configured} is not a usable .npz, since {name} cannot be read: {error}", remedy
        ) from None
    return arrays
