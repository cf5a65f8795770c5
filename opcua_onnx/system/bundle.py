"""Where the files that ship beside the code are: the NodeSet, the demo's configuration and its models."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]

# A wheel carries them inside the package; a checkout has them at its root.
BUNDLE = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent
