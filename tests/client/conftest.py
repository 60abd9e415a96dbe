import pytest

from tests.client.agents import AGENTS
from tests.support.stack import stack_fixture
from threadwire import Client

stack = stack_fixture(AGENTS, lease_seconds=1)


@pytest.fixture(autouse=True)
def no_settings_of_the_developers(monkeypatch):
    monkeypatch.delenv("THREADWIRE_URL", raising=False)
    monkeypatch.delenv("THREADWIRE_API_KEY", raising=False)


@pytest.fixture
async def client(stack):
    async with Client(stack.url) as client:
        yield client
