import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a file offline. The test fails if the page logs, throws, alerts or fetches anything."""
    contexts, events = [], []

    def run(path, width=1280, **options):
        viewport = {"width": width, "height": 900}
        contexts.append(browser.new_context(offline=True, viewport=viewport, **options))
        contexts[-1].set_default_timeout(120_000)
        page = contexts[-1].new_page()
        for event in ("console", "pageerror"):
            page.on(event, lambda message: events.append(str(message)))
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.is_navigation_request() or events.append(sent.url))
        page.goto(path.as_uri())
        page.locator(".plot:not(:has(svg))").first.wait_for(state="detached")
        return page

    yield run
    for context in contexts:
        context.close()
    assert events == []
