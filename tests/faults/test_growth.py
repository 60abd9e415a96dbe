"""Storage grows with the text, and a delete gives all of it back."""

from contextlib import closing

import pytest
import redis

from tests.faults.growth import AGENTS, Conversation
from tests.support.stack import Stack
from tests.support.wire import api


@pytest.mark.parametrize(("agent", "times"), [("native", 10), ("graph", 15)])
async def test_a_hundred_turns_take_a_bounded_multiple_of_their_text_until_the_thread_is_deleted(agent, times):
    with (
        Stack({agent: AGENTS[agent]}, replay_seconds=0.1, lease_seconds=2) as stack,
        closing(redis.Redis.from_url(stack.redis.url)) as server,
    ):
        conversation = Conversation(stack, server, agent)
        await conversation.talk(100)
        await conversation.expire()

        assert conversation.text_bytes >= 43_000
        assert sum(conversation.usage().values()) <= times * conversation.text_bytes, conversation.usage()

        async with api(stack.gateway) as http:
            assert (await http.delete(f"/threads/{conversation.thread}")).is_success
        # What the tenant has used, day by day, is its own record and no part of the thread.
        assert [key for key in conversation.usage() if ":usage:" not in key] == []
