"""Working through many records, a few at a time, so that neither they nor Redis's replies pile up."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Sequence
from typing import TypeVar

READS_AT_ONCE = 16
# Writes that leave together share one sync to disk.
WRITES_AT_ONCE = 100

K = TypeVar("K")
T = TypeVar("T")


async def in_portions(
    act: Callable[[K], Awaitable[T | None]], keys: Sequence[K], at_once: int = READS_AT_ONCE
) -> AsyncIterator[T]:
    """What `act` gives for each key, in order, unless that is None."""
    for first in range(0, len(keys), at_once):
        for result in await asyncio.gather(*map(act, keys[first : first + at_once])):
            if result is not None:
                yield result


async def sliced(items: AsyncIterable[T], offset: int, limit: int) -> AsyncIterator[T]:
    seen = 0
    async for item in items:
        if (seen := seen + 1) > offset:
            yield item
        if seen >= offset + limit:
            return


async def collect(items: AsyncIterable[T]) -> list[T]:
    return [item async for item in items]
