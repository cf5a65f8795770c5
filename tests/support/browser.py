"""Headless Chromium from PATH, driven by Playwright."""

import asyncio
import contextlib
import shutil

from playwright.async_api import async_playwright, expect

from tests.support.needs import need
from tests.support.servers import free_port, serve_in_process

# Chromium would otherwise call home at each start.
FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


DESKTOP = {"viewport": {"width": 1440, "height": 900}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
WAIT_MS = 60_000


@contextlib.asynccontextmanager
async def chromium():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    need(path, "Chromium on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=FLAGS)
        try:
            yield browser
        finally:
            await browser.close()


async def new_page(browser, **options):
    """A page that has `problems`: its script errors, and whatever its security policy has refused."""
    page = await browser.new_page(**options)
    page.set_default_timeout(WAIT_MS)
    page.problems = problems = []
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    return page


@contextlib.asynccontextmanager
async def browser_page(**options):
    async with chromium() as browser:
        yield await new_page(browser, **options)


class Screens:
    """A desktop's page and a phone's, which are shown the same and must both pass each check."""

    def __init__(self, desktop, phone):
        self.desktop, self.phone = desktop, phone

    def __iter__(self):
        return iter((self.desktop, self.phone))

    async def each(self, act):
        return await asyncio.gather(*map(act, self))

    @contextlib.asynccontextmanager
    async def serving(self, folder, models, server=None, place="", **options):
        """A server with both pages open on it. Neither may have had a script error, or be wider than its screen."""
        web = {"listen": f"127.0.0.1:{free_port()}"}
        async with serve_in_process(folder, models, {"web": web, **(server or {})}, **options) as served:
            served.page_url = f"http://{web['listen']}/"
            try:
                await self.each(lambda page: page.goto(served.page_url + place))
                yield served
                for page in self:
                    assert await page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
                    assert page.problems == []
            finally:
                for page in self:
                    page.problems.clear()
                    await page.goto("about:blank")

    async def show(self, selector, texts):
        """Wait until the element holds this text or pattern or, for a list, the elements each are these."""

        async def check(page):
            await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # so that it asks at once
            found = expect(page.locator(selector))
            await (found.to_have_text if isinstance(texts, list) else found.to_contain_text)(texts, timeout=WAIT_MS)

        await self.each(check)

    async def click(self, selector):
        await self.each(lambda page: page.locator(selector).click())
