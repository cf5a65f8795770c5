import pytest

from tests.support.accounts import Accounts


@pytest.fixture
def accounts(plc, monkeypatch):
    return Accounts(plc, monkeypatch)
