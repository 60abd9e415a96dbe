"""What a WebSocket has received and not yet read. An empty `asyncio.Queue` takes 3 kB, and every socket needs one."""

import asyncio
from typing import Any


class Inbox:
    """As much of a queue as uvicorn uses, for one reader."""

    __slots__ = ("_arrival", "_incoming", "_outgoing")

    def __init__(self) -> None:
        self._incoming: list[Any] = []
        self._outgoing: list[Any] = []
        self._arrival: asyncio.Future[None] | None = None

    def empty(self) -> bool:
        return not (self._incoming or self._outgoing)

    def put_nowait(self, message: Any) -> None:
        self._incoming.append(message)
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    async def get(self) -> Any:
        if self.empty():
            self._arrival = asyncio.get_running_loop().create_future()
            await self._arrival
        if not self._outgoing:
            self._incoming, self._outgoing = [], self._incoming[::-1]
        return self._outgoing.pop()
