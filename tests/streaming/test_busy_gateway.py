"""A gateway with more to do than it has time for."""

import asyncio
import time

from gateway.streaming.hub import Hub
from tests.support.stack import stack_fixture
from tests.support.wire import new_thread
from threadwire.protocol.ids import Scope
from threadwire.storage import Storage
from threadwire.storage.storage import PATIENCE_SECONDS

stack = stack_fixture(gateways=0, workers=0)


async def test_a_slow_turn_of_the_loop_is_not_taken_for_an_outage(stack):
    async with Storage.open(stack.settings) as storage:
        feed = Hub(None).join(storage.tenant(Scope("default")), new_thread(), object())
        ready = asyncio.create_task(feed.ready())
        asyncio.get_running_loop().call_soon(time.sleep, PATIENCE_SECONDS)
        [refusal] = await asyncio.gather(ready, return_exceptions=True)
        feed.close()
    assert refusal is None
