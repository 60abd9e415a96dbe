"""The manual's examples run, its links lead somewhere, and it lists every setting."""

import json
import re

import msgspec
import pytest

from tests.support.stack import ROOT, Stack
from tests.support.wire import new_thread, open_socket
from threadwire.settings import PREFIX, Settings

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def block(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]


def contains(whole, part):
    if not isinstance(part, dict):
        return whole == part
    return isinstance(whole, dict) and all(contains(whole.get(key), value) for key, value in part.items())


async def test_the_readmes_agents_give_its_exchange(tmp_path):
    (tmp_path / "agents.py").write_text(block("python"))
    (tmp_path / "threadwire.toml").write_text(block("toml"))
    lines = block("text").splitlines()
    with Stack(config=tmp_path / "threadwire.toml") as stack:
        async with open_socket(stack.gateway, new_thread()) as socket:
            for line in lines[:2]:
                await socket.websocket.send(line.removeprefix("→ "))
            events = await socket.until()
    for line in lines[2:]:
        shown = json.loads(line.removeprefix("← "))
        assert any(contains(event, shown) for event in events), events


def test_every_setting_is_listed_with_its_default(monkeypatch):
    listed = dict(
        re.findall(r"^\| `(\w+)` \| ?`?([^|`]*?)`? \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    )
    assert listed.keys() == set(Settings.__struct_fields__)
    for name, default in listed.items():
        monkeypatch.setenv(PREFIX + name.upper(), default)
    assert Settings.load() == Settings()
    assert all(listed[field.name] for field in msgspec.structs.fields(Settings) if field.default)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
