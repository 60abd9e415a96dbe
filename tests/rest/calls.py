"""Short ways to say what most REST tests say."""

import redis

from tests.support.waiting import wait_until
from tests.support.wire import say


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def refused(response, status, mentioning=""):
    """The error's code."""
    error = ok(response, status)
    assert error["message"] and mentioning in error["message"], error
    return error["code"]


def contents(state):
    return [message["content"].strip() for message in state.get("messages", [])]


def keys_with(stack, text):
    """The Redis keys that have `text` in their name or, for sorted sets, in a member. Receipts last a minute."""
    with redis.Redis.from_url(stack.redis_url) as client:
        indexes = [
            key for key in client.scan_iter(_type="zset", count=5000) if any(client.zscan_iter(key, f"*{text}*", 5000))
        ]
        return [key for key in client.keys(f"*{text}*") if b"@once:" not in key] + indexes


async def create_thread(http, **fields):
    return ok(await http.post("/threads", json=fields))["thread_id"]


async def get_thread(http, thread):
    return ok(await http.get(f"/threads/{thread}"))


async def start(http, thread, script, **fields):
    """Start a background run, and return its id."""
    return ok(await http.post("/runs", json={"thread_id": thread, "input": say(script), **fields}))["run_id"]


async def start_held(http, thread, script, **fields):
    """Start a run whose script has a latch, and return once its input is saved."""
    run = await start(http, thread, script, **fields)

    async def entered():
        return script.strip() in contents(await get_thread(http, thread))

    await wait_until(entered)
    return run


async def result(http, run):
    return ok(await http.get(f"/runs/{run}/wait"))


async def converse(http, thread, script, **fields):
    return ok(await http.post("/runs/wait", json={"thread_id": thread, "input": say(script), **fields}))
