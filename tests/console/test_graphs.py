"""What only a LangGraph graph brings: subgraphs that no call started, and input that is not a message."""

import pytest
from playwright.sync_api import expect

from tests.support.puppet import Latch
from tests.support.stack import Stack


@pytest.fixture(scope="module")
def stack(browser):
    with Stack({name: f"tests.console.graphs:{name}" for name in ("editor", "counter")}) as running:
        yield running


def test_a_subgraph_shows_its_own_messages_while_it_works(console, stack):
    latch = Latch(stack)
    console.open(stack.url, "editor").send(str(latch.path))
    expect(console.tool("writer").locator(".message")).to_have_text(["A draft."])
    latch.open()
    expect(console.answers).to_have_text(["A draft."])
    expect(console.tool("writer")).to_have_count(0)


def test_an_agent_without_messages_takes_json_and_shows_its_state(console, stack):
    console.open(stack.url, "counter").send("one")
    expect(console.page.locator(".toast")).to_contain_text("must be JSON")
    console.send('{"n": 1}')
    expect(console.page.get_by_role("region", name="Result")).to_contain_text('"n": 2')
