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
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 900})
    context.set_default_timeout(120_000)
    page, events = context.new_page(), []
    for event in ("console", "pageerror"):
        page.on(event, lambda message: events.append(str(message)))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.is_navigation_request() or events.append(sent.url))

    def run(path):
        page.goto(path.as_uri())
        return page

    yield run
    context.close()
    assert events == []
