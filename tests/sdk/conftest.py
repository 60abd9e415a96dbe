import pytest
from langgraph_sdk import get_client

from tests.sdk.calls import AGENTS
from tests.support.stack import stack_fixture

stack = stack_fixture(AGENTS, scope="package", heartbeat_seconds=0.2)


@pytest.fixture
async def client(stack):
    async with get_client(url=stack.url, api_key=None) as client:
        yield client


@pytest.fixture
async def thread(client):
    return (await client.threads.create())["thread_id"]
