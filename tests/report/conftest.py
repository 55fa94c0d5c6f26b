import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        pytest.skip("needs a browser: install Chromium, or set CHROMIUM to its path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[*QUIET, "--enable-unsafe-swiftshader"]
        )


@pytest.fixture
def browse(browser):
    """Opens a folder's report, and fails the test on any console error or network request."""
    faults, requests, opened = [], [], []
    page = browser.new_page(viewport={"width": 1366, "height": 2000}, offline=True)
    page.set_default_timeout(120_000)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(folder):
        opened.append((folder / "report.html").as_uri())
        page.goto(opened[-1])
        return page

    yield open_report
    page.close()
    files = {url.partition("?")[0] for url in requests if not url.startswith(("blob:", "data:"))}
    assert files == set(opened)  # a page reads its own file again, to follow it
    assert faults == []
