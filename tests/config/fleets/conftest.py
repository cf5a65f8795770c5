import pytest

from opcua_onnx.config.loader import load_config
from opcua_onnx.config.wiring import check_wiring


@pytest.fixture
def load(tmp_path):
    """Loads a configuration, with `pumps.csv` beside it."""

    def load(text, table=""):
        (tmp_path / "config.yaml").write_text(text, "utf-8")
        (tmp_path / "pumps.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
        config = load_config(tmp_path / "config.yaml")
        check_wiring(config)
        return config

    return load
