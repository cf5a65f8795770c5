"""What a formula can reach in one of the model's `files`."""

from typing import Any, NamedTuple

import numpy as np

from opcua_onnx.core.formulas.terms import FormulaError, Kind, Term
from opcua_onnx.core.suggestions import suggest


def prepared(content: Any) -> Any:
    """The content with an array in place of each list that can be one, so that no formula converts it again."""
    if isinstance(content, dict):
        return {key: prepared(value) for key, value in content.items()}
    if isinstance(content, list):
        types = set(map(type, content))
        if types == {str}:
            return np.array(content, object)
        if types and types <= {int, float, bool}:
            return np.array(content, bool if types == {bool} else np.float64)
        items = [prepared(item) for item in content]
        forms = {(item.shape, item.dtype) if isinstance(item, np.ndarray) else None for item in items}
        return np.array(items) if len(forms) == 1 and None not in forms else items
    if content is None:
        return None
    array = np.asarray(content, object if isinstance(content, str) else np.float64 if type(content) is int else None)
    kind = array.dtype.kind
    return array.astype(np.float64 if kind in "iuf" else object if kind == "U" else array.dtype, copy=False)


class FileValue(NamedTuple):
    """A prepared file, or a part of one, with the path that led to it."""

    path: str
    content: Any

    def member(self, key: str, path: str) -> "FileValue":
        if not isinstance(self.content, dict):
            raise FormulaError(f"`{self.path}` has no keys", "Remove the key. An element of a list is x[0].")
        if key not in self.content:
            raise FormulaError(f"`{self.path}` has no `{key}`", suggest(key, self.content))
        return FileValue(path, self.content[key])

    def term(self) -> Term:
        content = self.content
        if isinstance(content, dict):
            remedy = f"Add one of its keys: {', '.join(list(content)[:24])}."
            raise FormulaError(f"`{self.path}` is a mapping, not a value", remedy)
        kinds = {"f": Kind.NUMBER, "b": Kind.BOOLEAN, "O": Kind.TEXT}
        if not isinstance(content, np.ndarray) or content.dtype.kind not in kinds or not content.size:
            cause = f"`{self.path}` is not a number, text, or an even table of either"
            raise FormulaError(cause, "Look in the file for null, an empty list, or rows of different lengths.")
        return Term.of(kinds[content.dtype.kind], content[()])
