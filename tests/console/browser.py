"""Driving the console in the Chromium on PATH, as a person would."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import TIMEOUT

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)

expect.set_options(timeout=TIMEOUT * 1000)


@contextmanager
def chromium():
    if not CHROMIUM:
        pytest.skip("the console's tests need Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


class Console:
    """One tab. `faults` gathers uncaught errors, and whatever the content security policy had to block."""

    def __init__(self, browser, **options):
        # Animations would keep a core busy, since there is no GPU to draw them.
        options = {"viewport": {"width": 1200, "height": 720}, "reduced_motion": "reduce"} | options
        self.page = page = browser.new_page(**options)
        page.set_default_timeout(TIMEOUT * 1000)
        self.faults = []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text))
        self.composer = page.get_by_role("textbox", name="Message", exact=True)
        self.status = page.get_by_role("status")
        self.questions = page.locator("main .column > .conversation > .messages > [data-role=user]")
        self.answers = page.locator("main .column > .conversation > .messages > [data-role=assistant] > .body:visible")
        self.threads = page.get_by_role("list", name="Threads").get_by_role("link")
        self.dialog = page.get_by_role("dialog")

    def open(self, url, agent=None):
        self.page.goto(url)
        if agent:
            self.pick(agent)
        return self

    def pick(self, agent):
        self.page.locator(".agent-cards label").filter(has=self.page.locator(f"[value={agent}]")).click()

    def send(self, text):
        self.composer.fill(text)
        self.composer.press("Enter")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def tool(self, name):
        return self.page.locator(f".tool:has(> summary > strong:text-is('{name}'))")

    def show(self, tab):
        self.page.get_by_role("tab", name=tab).click()
        return self.page.get_by_role("tabpanel", name=tab)

    def wait_for(self, status):
        expect(self.status).to_have_text(status)

    @property
    def thread_id(self):
        return self.page.evaluate("location.hash").rpartition("/")[2]
