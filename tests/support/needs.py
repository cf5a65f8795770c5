"""What some tests need from outside the project. Without it they skip, but in CI a missing peer fails them."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PEERS = ROOT / "tests" / "peers"


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def corpus():
    folder = Path(os.environ.get("OPCUA_ONNX_CORPUS", ROOT.parent / "shared" / "corpus"))
    if not folder.is_dir():  # CI cannot install it, so only a folder that was named must be there
        stop = pytest.fail if "OPCUA_ONNX_CORPUS" in os.environ else pytest.skip
        stop("needs the public models and data: set OPCUA_ONNX_CORPUS to their folder")
    return folder


def node_script(name):
    """The command that runs one of the node-opcua scripts in tests/peers."""
    need(shutil.which("node") and (PEERS / "node_modules" / "node-opcua").is_dir(), "node-opcua: run `make peers`")
    return ["node", str(PEERS / name)]
