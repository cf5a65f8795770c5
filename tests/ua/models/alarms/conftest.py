import pytest

from tests.support import wire
from tests.support.alarms import AlarmClient


@pytest.fixture
async def watch():
    """`await watch(served, *items)` gives an AlarmClient that has subscribed."""
    clients = []

    async def connect(served, *items):
        clients.append(await wire.connect(served.url))
        await (client := AlarmClient(clients[-1])).subscribe(*items)
        return client

    yield connect
    for client in clients:
        client.cut()
