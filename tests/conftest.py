import contextlib
import gc
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest
from hypothesis import HealthCheck, settings

from opcua_onnx.cli.process import new_event_loop
from tests.support.servers import serve_in_process

pytest_plugins = ["tests.support.fixtures"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Each server leaves its nodes as garbage. The collector need not look for that among all the imports."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(500_000, 3, 3)  # a server is 60,000 objects, and should be gone before they are first looked at


def pytest_asyncio_loop_factories(config, item):
    """Servers in the test's own process run on the loop that the command uses."""
    return {"loop": new_event_loop}


@pytest.fixture
async def serve(tmp_path):
    """`await serve(models)` starts a real server on a free port, and gives it with a client connected."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(models, **options):
            return await stack.enter_async_context(serve_in_process(tmp_path, models, **options))

        yield start
