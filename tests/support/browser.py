"""A report's page in a real browser."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

from support.needs import need


@contextlib.contextmanager
def opened(path):
    """Yields the page. It must fetch nothing, and give no message, error or dialog."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    need(browser, "Chromium")
    trouble, requests = [], []
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=browser).new_context(offline=True).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(str(what)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page
    assert (trouble, requests) == ([], [path.as_uri()])
