"""Where the gateway is, how to address it, and how long to keep trying."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar
from urllib.parse import urlsplit

from threadwire.protocol.errors import InvalidArgument, ThreadwireError, Unavailable

logger = logging.getLogger("threadwire.client")

FIRST_DELAY = 0.1
LONGEST_DELAY = 5.0
CONNECT_SECONDS = 10.0

T = TypeVar("T")


class Endpoint:
    def __init__(self, url: str, key: str | None, user: str | None, retry_seconds: float) -> None:
        self.url = _check_url(url)
        self.retry_seconds = retry_seconds
        self.reached = False
        """Whether a gateway has ever answered. Until then a failure is more likely a wrong URL than an outage."""
        self.headers = {"User-Agent": "threadwire-python"}
        if key:
            self.headers["Authorization"] = f"Bearer {_check_header(key.strip(), 'the key')}"
        if user is not None:
            self.headers["X-Threadwire-User"] = _check_header(user, "user")

    async def persist(self, attempt: Callable[[], Awaitable[T]], *, repeatable: bool = True, waits: bool = False) -> T:
        """Try until it works. What is not `repeatable` is sent again only if it is known to have had no effect."""
        backoff = Backoff(self)
        while True:
            began = time.monotonic()
            try:
                return await attempt()
            except ThreadwireError as error:
                if isinstance(error, Unavailable) and not repeatable:
                    raise
                # An attempt that `waits` and lasted was connected, so this outage is a new one.
                if waits and time.monotonic() - began > 2 * CONNECT_SECONDS:
                    backoff = Backoff(self)
                await backoff.wait_out(error)


class Backoff:
    """The pauses within one outage."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._delay = FIRST_DELAY
        self._deadline: float | None = None

    async def wait_out(self, error: ThreadwireError) -> None:
        """Sleep until it is time to try again, or raise `error` if that cannot help or would take too long."""
        self._deadline = self._deadline or time.monotonic() + self._endpoint.retry_seconds
        remaining = self._deadline - time.monotonic()
        if error.retry_after is None or error.retry_after >= remaining or not self._endpoint.reached:
            raise error
        # Jitter keeps the clients of a restarted gateway from all returning at once.
        pause = min(error.retry_after + self._delay * random.uniform(0.5, 1), remaining)
        self._delay = min(self._delay * 2, LONGEST_DELAY)
        logger.info("Trying again in %.1f s: %s", pause, error)
        await asyncio.sleep(pause)


def _check_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https", "ws", "wss") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.query or parts.fragment or "@" in parts.netloc:
        raise InvalidArgument("the gateway's URL must look like http://127.0.0.1:8000 or https://example.com/agents")
    return f"{parts.scheme.replace('ws', 'http')}://{parts.netloc}{parts.path.rstrip('/')}"


def _check_header(value: str, what: str) -> str:
    # HTTP drops the spaces around a header's value, which would make it another user's name.
    if not value or not value.isprintable() or value != value.strip():
        raise InvalidArgument(f"{what} must be printable text, with no space at either end")
    return value
