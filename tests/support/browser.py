"""Headless Chromium from PATH, driven by Playwright."""

import contextlib
import shutil

from playwright.async_api import async_playwright

from tests.support.needs import need

# Chromium would otherwise call home at each start.
FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextlib.asynccontextmanager
async def browser_page(**options):
    """A page that has `problems`: its script errors, and whatever its security policy has refused."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    need(path, "Chromium on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=FLAGS)
        try:
            page = await browser.new_page(**options)
            page.set_default_timeout(60_000)
            page.problems = problems = []
            page.on("pageerror", lambda error: problems.append(str(error)))
            page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
            yield page
        finally:
            await browser.close()
