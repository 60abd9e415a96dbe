"""The JS SDK in Node, and both `useStream` hooks in Chromium. To opt in, run `npm install` in tests/sdk/js."""

import functools
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import httpx
import pytest
from playwright.sync_api import expect

from tests.console.browser import chromium
from tests.sdk.calls import PUPPETS
from tests.support.puppet import Latch
from tests.support.waiting import TIMEOUT, block_until

JS = Path(__file__).with_name("js")
PAGE = '<!doctype html><link rel="icon" href="data:,"><div id="chat"></div><script src="chat.js"></script>'

pytestmark = pytest.mark.skipif(not (JS / "node_modules").exists(), reason="run `npm install` in tests/sdk/js")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "index.html").write_text(PAGE)
    bundle = ["chat.jsx", "--bundle", "--minify", "--jsx=automatic", f"--outfile={folder / 'chat.js'}"]
    subprocess.run([JS / "node_modules/.bin/esbuild", *bundle], cwd=JS, check=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def gateway(stack, site):
    return stack.add_gateway(cors_origins=site)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


class Chat:
    def __init__(self, page, address):
        self.page = page
        self._address = address

    def open(self, agent):
        self.page.goto(f"{self._address}&assistantId={agent}")

    def press(self, button, text=""):
        self.page.get_by_role("textbox").fill(text)
        self.page.get_by_role("button", name=button).click()

    def shows(self, status, *messages):
        expect(self.page.get_by_role("listitem")).to_have_text(list(messages))
        expect(self.page.get_by_role("status")).to_have_text(status)


@pytest.fixture(params=["sse", "websocket", "classic"])
def chat(request, browser, site, gateway):
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        yield Chat(page, f"{site}/?{urlencode({'apiUrl': gateway.url, 'hook': request.param})}")
    assert faults == []


@pytest.mark.parametrize("prefix", ["", "/langgraph"])
def test_the_sdk_works_in_node(stack, prefix):
    command = ["node", "--experimental-websocket", JS / "client.js", stack.url + prefix]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)

    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("agent", PUPPETS)
def test_a_chat(chat, agent):
    chat.open(agent)
    chat.press("Send", "say one")
    chat.shows("idle", "human: say one", "ai: one")
    chat.press("Send", "say two")
    chat.shows("idle", "human: say one", "ai: one", "human: say two", "ai: two")


@pytest.mark.parametrize("agent", ["adder", "tools"])
def test_a_tool_call(chat, agent):
    chat.open(agent)
    chat.press("Send", "go")
    chat.shows("idle", "human: go", 'ai: add({"a":2,"b":3})', "tool: 5", "ai: echo: 5")


@pytest.mark.parametrize("reloads", [False, True])
@pytest.mark.parametrize(
    ("agent", "call", "answer", "result"),
    [("payer", 'pay({"amount":5})', "approve", "paid"), ("approval", 'add({"a":2,"b":3})', "yes", "5")],
)
def test_an_approval(chat, agent, call, answer, result, reloads):
    chat.open(agent)
    chat.press("Send", "go")
    chat.shows("asking", "human: go", f"ai: {call}")
    if reloads:
        chat.page.reload()
        chat.shows("asking", "human: go", f"ai: {call}")
    chat.press("Answer", answer)
    chat.shows("idle", "human: go", f"ai: {call}", f"tool: {result}", f"ai: echo: {result}")


@pytest.mark.parametrize("said", ["one", ""])
@pytest.mark.parametrize("agent", PUPPETS)
def test_a_stop(stack, chat, agent, said):
    def status():
        thread = chat.page.evaluate("location.hash")[1:]
        runs = httpx.get(f"{stack.url}/langgraph/threads/{thread}/runs")
        return runs.is_success and runs.json() and runs.json()[0]["status"]

    script = f"say {said}; {Latch(stack)}; say two"
    shown = [f"human: {script}", *([f"ai: {said}"] if said else [])]
    chat.open(agent)
    chat.press("Send", script)
    chat.shows("running", *shown)
    block_until(lambda: status() == "running")
    chat.press("Stop")

    block_until(lambda: status() == "interrupted")
    chat.shows("idle", *shown)
    chat.press("Send", "say three")
    chat.shows("idle", *shown, "human: say three", "ai: three")


@pytest.mark.parametrize("agent", PUPPETS)
def test_a_reload_in_the_middle_of_a_message(stack, chat, agent):
    script = f"say one; {(latch := Latch(stack))}; say two"
    chat.open(agent)
    chat.press("Send", script)
    chat.shows("running", f"human: {script}", "ai: one")
    chat.page.reload()
    chat.shows("running", f"human: {script}", "ai: one")
    latch.open()
    chat.shows("idle", f"human: {script}", "ai: one two")
