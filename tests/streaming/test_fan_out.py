"""Many readers, and readers that do not keep up."""

import asyncio
import contextlib
import json
import socket as sockets

import psutil
import pytest
from redis.asyncio import Redis

from tests.support.puppet import AGENTS
from tests.support.stack import stack_fixture
from tests.support.waiting import wait_until
from tests.support.wire import api, data, new_thread, open_socket, streamed_text, watch

stack = stack_fixture(AGENTS, replay_bytes=256 << 20)
impatient = stack_fixture(AGENTS, stall_seconds=0.5)


def narrow_connection(gateway):
    """A connection whose kernel buffer is small, so that a client which stops reading is soon felt."""
    connection = sockets.socket()
    connection.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 16384)
    connection.connect(("127.0.0.1", gateway.port))
    return connection


async def test_a_stalled_reader_delays_nobody_costs_little_and_loses_nothing(stack):
    thread, memory = new_thread(), psutil.Process(stack.gateway.pid).memory_info
    async with contextlib.AsyncExitStack() as connections:
        stalled = []
        for _ in range(10):
            options = {"sock": narrow_connection(stack.gateway), "max_queue": 1}
            stalled.append(await connections.enter_async_context(open_socket(stack.gateway, thread, **options)))
            await stalled[-1].subscribe(["messages", "lifecycle"])
        before = memory().rss
        async with open_socket(stack.gateway, thread) as prompt:
            await prompt.subscribe(["messages", "lifecycle"])
            await prompt.start("puppet", "; ".join(["count 50 10000; step"] * 20))
            live = await prompt.until()
        # Ten readers are each 20 MB behind.
        assert memory().rss - before < 60 << 20
        assert await stalled[0].until() == live


@pytest.mark.parametrize("transport", ["ws", "sse"])
async def test_a_reader_that_makes_no_progress_is_dropped(impatient, transport):
    thread, gateway = new_thread(), impatient.gateway
    async with contextlib.AsyncExitStack() as connections:
        connection = connections.enter_context(narrow_connection(gateway))
        address = connection.getsockname()
        if transport == "ws":
            stalled = await connections.enter_async_context(open_socket(gateway, thread, sock=connection, max_queue=1))
            await stalled.subscribe()
        else:
            body = json.dumps({"channels": ["messages"]})
            head = f"POST /threads/{thread}/stream HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}"
            connection.sendall(f"{head}\r\n\r\n{body}".encode())

        def is_connected():
            return any(tuple(link.raddr) == address for link in psutil.Process(gateway.pid).net_connections())

        await wait_until(is_connected)
        async with api(gateway) as http:
            body = {"agent_id": "puppet", "input": "count 800 10000", "if_not_exists": "create"}
            assert (await http.post(f"/threads/{thread}/runs", json=body)).is_success
        await wait_until(lambda: not is_connected())


async def test_watchers_share_one_subscription_a_thread_and_add_no_redis_connection(stack):
    threads = [new_thread() for _ in range(20)]
    async with Redis.from_url(stack.redis_url) as redis, contextlib.AsyncExitStack() as connections:

        async def join(thread):
            return await connections.enter_async_context(watch("ws", stack.gateway, thread))

        async def subscriptions():
            return len(await redis.pubsub_shardchannels("*:thread:*"))

        streams = [await join(threads[0])]
        before = len(await redis.client_list())
        streams += [await join(thread) for thread in threads[:1] * 30 + threads[1:]]
        await wait_until(lambda: _equals(subscriptions(), len(threads)))
        assert len(await redis.client_list()) == before

        await streams[0].start("puppet", "count 100")
        transcripts = await asyncio.gather(*(stream.until() for stream in streams[:31]))
        assert all(transcript == transcripts[0] for transcript in transcripts)
        await connections.aclose()
        await wait_until(lambda: _equals(subscriptions(), 0))


async def test_an_event_too_large_to_publish_arrives_in_its_place(stack):
    async with open_socket(stack.gateway, new_thread()) as socket:
        await socket.subscribe()
        await socket.start("puppet", "say before; nap 0.01; count 1 2000000; nap 0.01; say after")
        events = await socket.until()
    assert streamed_text(events).split() == ["before", "0", "after"]
    assert data(events[-2])["messages"][-1]["content"] == streamed_text(events)


async def _equals(awaited, expected):
    return await awaited == expected
