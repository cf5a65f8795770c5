import contextlib

import aiohttp
import pytest
import pytest_asyncio

from tests.support.browser import DESKTOP, PHONE, Screens, chromium, new_page
from tests.support.secured import PASSWORD
from tests.support.servers import free_port


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def screens():
    """One browser for all tests, which must therefore run in the session's event loop."""
    options = {
        "permissions": ["clipboard-read", "clipboard-write"],
        "http_credentials": {"username": "observer", "password": PASSWORD},
        "timezone_id": "UTC",
    }
    async with chromium() as browser:
        yield Screens(*[await new_page(browser, **size, **options) for size in (DESKTOP, PHONE)])


@pytest.fixture
async def site(serve):
    """Like `serve`, with the web server on. It also has `port`, `page_url`, `get` and `report`."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(models, server=None, host="127.0.0.1", **options):
            port = free_port()
            served = await serve(models, server={"web": {"listen": f"{host}:{port}"}, **(server or {})}, **options)
            session = await stack.enter_async_context(aiohttp.ClientSession())
            served.port, served.page_url = port, f"http://127.0.0.1:{port}/"

            async def get(path, method="GET", **options):
                response = await session.request(method, served.page_url + path, **options)
                await response.read()
                return response

            async def report(*cards, **options):
                return await (await get(f"status.json?cards={','.join(cards)}", **options)).json()

            served.get, served.report = get, report
            return served

        yield start
