"""One piece of work, shared by all who ask for it while it is under way."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Flights(Generic[T]):
    def __init__(self) -> None:
        self._under_way: dict[Hashable, asyncio.Task[T]] = {}

    def share(self, name: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> Awaitable[T]:
        """The work goes on if a caller is cancelled."""
        flight = self._under_way.get(name)
        if not flight or flight.done():
            flight = self._under_way[name] = asyncio.create_task(work())
            flight.add_done_callback(lambda done: self._land(name, done))
        return asyncio.shield(flight)

    async def aclose(self) -> None:
        for flight in self._under_way.values():
            flight.cancel()
        await asyncio.gather(*self._under_way.values(), return_exceptions=True)

    def _land(self, name: Hashable, flight: asyncio.Task[T]) -> None:
        if self._under_way.get(name) is flight:
            del self._under_way[name]
        # Every caller may have left, and asyncio would log a failure that nobody saw.
        if not flight.cancelled():
            flight.exception()
