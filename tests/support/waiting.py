"""Waiting on conditions, so that no test sleeps for a guessed time."""

import asyncio
import inspect
import time

TIMEOUT = 60
POLL = 0.02


async def wait_until(condition, what=None, timeout=TIMEOUT):
    """Poll `condition`, plain or async, and return its first true result."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        _check(deadline, what or condition)
        await asyncio.sleep(POLL)


def block_until(condition, what=None, timeout=TIMEOUT):
    """`wait_until` for code outside an event loop."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        _check(deadline, what or condition)
        time.sleep(POLL)
    return result


def _check(deadline, what):
    if time.monotonic() > deadline:
        raise TimeoutError(f"gave up waiting for {what}")
