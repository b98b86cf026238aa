"""Headless Chromium for the tests of pages. Import both fixtures, and mark the test slow."""

import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "These tests need Chromium on PATH; on Debian, `apt-get install chromium`."
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        options = ["--disable-quic", "--no-proxy-server", only_loopback]
        browser = playwright.chromium.launch(executable_path=program, args=options)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page that fails its test on a console error, a dialog, or a request for another host.

    A test that provokes one on purpose removes it from `page.problems`.
    """
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    problems = page.problems = []

    def note_other_host(request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1"):
            problems.append(f"request: {request.url}")

    page.on("request", note_other_host)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(f"dialog: {dialog.message}"), dialog.dismiss()))
    yield page
    page.close()
    assert not problems
