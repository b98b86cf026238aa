"""Headless Chromium and Firefox for the tests of pages. Import both fixtures, and mark the test slow."""

import shutil
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

# Neither browser can look up a name or use a proxy, so they reach only 127.0.0.1.
CHROMIUM_OPTIONS = [
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,  # nor over HTTPS
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"These tests need {names[0]} on PATH; on Debian, `apt-get install {names[0]}`."
    return found


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with sync_playwright() as playwright:
        if request.param == "chromium":
            path = program("chromium", "chromium-browser")
            browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_OPTIONS)
        else:  # this channel drives an ordinary Firefox, through WebDriver BiDi
            browser = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=program("firefox-esr", "firefox"),
                firefox_user_prefs=FIREFOX_PREFERENCES,
            )
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page that fails its test on a console error, a refusal, a dialog, or a request for another host.

    A test that provokes one on purpose removes it from `page.problems`.
    """
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    problems = page.problems = []

    def note_other_host(request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1"):
            problems.append(f"request: {request.url}")

    def note_error(message):
        # Only Chromium logs failed requests, so the responses tell of those.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    page.on("request", note_other_host)
    page.on("response", lambda response: response.status >= 400 and problems.append(str(response.status)))
    page.on("console", note_error)
    # Firefox also reports a failed request that the page has dealt with, as an uncaught error.
    page.on("pageerror", lambda error: error.name == "ServiceError" or problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(f"dialog: {dialog.message}"), dialog.dismiss()))
    yield page
    page.close()
    assert not problems


def check_accessible(page):
    """Fail on whatever axe-core finds, and on a page that is wider than its window."""
    violations = Axe().run(page).response["violations"]
    assert not {each["id"]: [node["html"] for node in each["nodes"]][:3] for each in violations}
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
