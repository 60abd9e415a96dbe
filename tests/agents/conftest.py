import pytest

from tests.support.provider import Provider
from tests.support.stack import Stack
from tests.support.waiting import wait_until

AGENTS = {name: f"tests.agents.served:{name}" for name in ("assistant", "steps", "whole", "survey", "surveyor")}


class Traces:
    """What the tools in served.py have done, and the switch that lets the waiting ones go on."""

    def __init__(self, folder):
        self.folder = folder

    def of(self, chat):
        path = self.folder / chat.thread_id
        return path.read_text().splitlines() if path.exists() else []

    async def reach(self, chat, count):
        await wait_until(lambda: len(self.of(chat)) >= count, f"{count} tool calls")

    def release(self, chat):
        (self.folder / f"{chat.thread_id}.release").touch()


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    return Traces(tmp_path_factory.mktemp("traces"))


@pytest.fixture(scope="module")
def stack(provider, traces):
    with Stack(AGENTS, env={"PROVIDER_URL": provider.url, "TRACES": str(traces.folder)}, lease_seconds=1) as stack:
        yield stack
