"""LangGraph's Python SDK, unchanged, on the streaming protocol."""

import asyncio

import pytest
from langgraph_sdk import get_client

from tests.support.puppet import AGENTS
from tests.support.stack import stack_fixture
from tests.support.wire import say

pytestmark = [
    pytest.mark.filterwarnings(r"ignore:.*threads\.stream\(\)` is deprecated"),
    pytest.mark.parametrize("transport", ["sse", "websocket"]),
]

stack = stack_fixture(AGENTS)


async def turn(handle, text):
    await handle.run.start(input=say(text))
    output = asyncio.ensure_future(handle.output)
    streamed = [await message.text for message in [message async for message in handle.messages]]
    return streamed, (await output)["messages"][-1]["content"]


async def test_a_handle_that_subscribes_after_its_run_has_ended_gets_the_answer(stack, transport):
    async with (
        get_client(url=stack.url, api_key=None) as client,
        client.threads.stream(assistant_id="echo", transport=transport) as handle,
    ):
        started = await handle.run.start(input=say("quick"))
        await client.runs.join(handle.thread_id, started["run_id"])
        assert [await message.text for message in [message async for message in handle.messages]] == ["quick"]
        assert (await handle.output)["messages"][-1]["content"] == "quick"


@pytest.mark.parametrize("history_by", ["handle", "rest", "a handle that left"])
async def test_a_new_handle_that_pauses_before_its_turn_gets_its_own_answer(stack, transport, history_by):
    async with get_client(url=stack.url, api_key=None) as client:
        thread_id = (await client.threads.create())["thread_id"]
        if history_by == "rest":
            await client.runs.wait(thread_id, "puppet", input=say("say one"))
        elif history_by == "handle":
            async with client.threads.stream(thread_id, assistant_id="puppet", transport=transport) as handle:
                assert await turn(handle, "say one") == (["one "], "one ")
        else:
            async with client.threads.stream(assistant_id="puppet", transport=transport) as handle:
                thread_id, started = handle.thread_id, await handle.run.start(input=say("nap 0.5; say one"))
            await client.runs.join(thread_id, started["run_id"])
        async with client.threads.stream(thread_id, assistant_id="puppet", transport=transport) as handle:
            await asyncio.sleep(0.5)  # The pause is what is being tested: the handle's watcher connects during it.
            assert await turn(handle, "nap 0.1; say two") == (["two "], "two ")
