"""Looks beside a model for the scaler that it was trained with."""

import json
import keyword
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from opcua_onnx.config.faults import UnusableError
from opcua_onnx.loading.formulas.files import PICKLE_SUFFIXES, read_values

MAX_FILES = 20  # that are opened
FORGOTTEN = "A model that was trained on scaled data gives plausible, wrong results without its scaler."

_MAX_DEPTH = 3
# The keys of `scaler`, and the names under which scikit-learn and notebooks save them, the surest first.
_PAIRS = {
    ("mean", "std"): (r"(.*_)?(means?|mu|center)_?", r"(.*_)?(stds?|sigma|scale|stdev)_?"),
    ("min", "max"): (r"(.*_)?min(s|imum)?_?", r"(.*_)?max(s|imum)?_?"),
}


class Found(NamedTuple):
    """A file that may hold the scaler."""

    path: Path
    keys: dict[str, str]  # the formula for each key of `scaler`; empty for a pickle
    size: int = 0  # how many numbers each has


def find_scalers(model: Path) -> list[Found]:
    """Those whose names say most come first. A pickle is judged by its name alone."""

    def rank(path: Path) -> tuple[bool, bool, str]:
        return not re.search("scal|norm|prep|stat", path.stem.lower()), model.stem not in path.stem, path.name

    try:
        beside = sorted((path for path in model.parent.iterdir() if path.is_file()), key=rank)
    except OSError:
        return []
    found = []
    for path in [path for path in beside if path.suffix.lower() in (".json", ".npz")][:MAX_FILES]:
        try:
            found += [Found(path, *each) for each in _scalers_in(read_values(path, path), "fit", 0)]
        except UnusableError:
            continue
    pickles = [path for path in beside if path.suffix.lower() in PICKLE_SUFFIXES and not path.suffix.startswith(".pt")]
    return found + [Found(path, {}) for path in pickles[:MAX_FILES]]


def _scalers_in(content: Any, formula: str, depth: int) -> Iterator[tuple[dict[str, str], int]]:
    if not isinstance(content, Mapping) or depth > _MAX_DEPTH:
        return
    sizes = {key: size for key, value in content.items() if (size := _size(value))}
    for keys, patterns in _PAIRS.items():
        # Both must have one prefix: a MinMaxScaler's `min_` is not its minimum, nor is `y_std` the inputs' deviation.
        first, second = (
            {match[1]: key for key in sizes if (match := re.fullmatch(pattern, key.lower()))} for pattern in patterns
        )
        for pair in ((key, second[prefix]) for prefix, key in first.items() if prefix in second):
            if sizes[pair[0]] == sizes[pair[1]]:
                yield {key: formula + _step(name) for key, name in zip(keys, pair, strict=True)}, sizes[pair[0]]
    for key, value in content.items():
        yield from _scalers_in(value, formula + _step(key), depth + 1)


def _size(value: Any) -> int:
    if isinstance(value, list):
        return len(value) * all(isinstance(each, float) for each in value)
    return 1 if isinstance(value, float) else int(getattr(value, "size", 0))


def _step(key: str) -> str:
    return f".{key}" if key.isidentifier() and not keyword.iskeyword(key) else f"[{json.dumps(key)}]"
