"""A gateway that needs credentials, from the console and from a page of one's own."""

import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.stack import ROOT, Stack


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Another origin, with a copy of the client."""
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "gateway/console/static/client", folder / "client")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield SimpleNamespace(folder=folder, url=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


@pytest.fixture(scope="module")
def stack(browser, site):
    with Stack(no_auth=False, cors_origins=[site.url]) as running:
        yield running


def create_key(stack, tenant):
    return stack.cli("keys", "create", "--tenant", tenant).stdout.strip()


def test_a_key_is_asked_for_kept_and_asked_for_again_once_revoked(console, stack):
    key = create_key(stack, "acme")
    addresses = []
    console.page.on("websocket", lambda socket: addresses.append(socket.url))
    console.open(stack.url)
    field = console.dialog.get_by_label("API key")
    field.fill("not-a-key")
    field.press("Enter")
    expect(console.dialog.get_by_role("alert")).not_to_be_empty()
    field.fill(f" {key} ")
    with console.page.expect_event("load"):
        field.press("Enter")

    console.send("hello there")
    expect(console.answers).to_have_text("hello there")
    console.page.reload()
    expect(console.answers).to_have_text("hello there")
    assert "ticket=" in addresses[-1] and key not in "".join(addresses)

    revoked = stack.cli("keys", "revoke", key)
    assert revoked.returncode == 0, revoked.stderr
    expect(console.dialog).to_contain_text("Your key no longer works")


def test_the_documented_client_example_runs_on_another_origin(console, stack, site):
    (example,) = re.findall(r"```js\n(import .*?)```", (ROOT / "docs/console.md").read_text(), re.DOTALL)
    script = f"const key = {create_key(stack, 'other')!r};" + example.replace("http://127.0.0.1:8000", stack.url)
    (site.folder / "index.html").write_text(f"<pre id=log></pre><script type=module>{script}</script>")
    console.open(site.url)
    expect(console.page.locator("#log")).to_have_text("user: Hello assistant: Hello")
