import pytest

from tests.support import puppet
from tests.support.stack import stack_fixture
from tests.support.wire import api

AGENTS = puppet.AGENTS | {name: f"tests.rest.agents:{name}" for name in ("scribe", "clerk", "listener")}

stack = stack_fixture(AGENTS, gateways=2, scope="session")


@pytest.fixture
async def http(stack):
    async with api(stack.gateway) as client:
        yield client


@pytest.fixture
async def other(stack):
    """A client of the second gateway."""
    async with api(stack.gateways[1]) as client:
        yield client
