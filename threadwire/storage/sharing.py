"""One attempt for all who want the same thing at the same time."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class SharedAttempts(Generic[T]):
    """Unlike taking turns at a lock, this makes a thousand callers wait for one timeout, not for a thousand."""

    def __init__(self) -> None:
        self._attempts: dict[Hashable, asyncio.Task[T]] = {}

    async def join(self, key: Hashable, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if not (attempt := self._attempts.get(key)) or attempt.done():
            attempt = self._attempts[key] = asyncio.create_task(start())
            # Every caller may have left by the time that it fails.
            attempt.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(attempt)

    async def aclose(self) -> None:
        for attempt in self._attempts.values():
            attempt.cancel()
        await asyncio.gather(*self._attempts.values(), return_exceptions=True)
