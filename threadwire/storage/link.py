"""One Redis connection that any number of tasks share.

Commands sent in one turn of the event loop leave in one write, so Redis syncs its log to disk once for all of them.
"""

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable
from typing import Any

import hiredis
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import ConnectionError as Unreachable
from redis.exceptions import RedisError, ResponseError

Argument = bytes | str | int | float

SILENT_SECONDS = 5


class Link:
    def __init__(self, connection: AbstractConnection, on_close: Callable[["Link"], None]) -> None:
        self.closed = False
        self._connection = connection
        self._on_close = on_close
        self._loop = asyncio.get_running_loop()
        self._unsent: list[bytes] = []
        self._has_unsent = asyncio.Event()
        self._awaited: deque[asyncio.Future[Any]] = deque()
        self._silence = 0
        # A link is shared, so what it calls must not be logged or traced as the work of whoever opened it.
        self._task = self._loop.create_task(self._serve(), context=contextvars.Context())

    def send(self, *command: Argument) -> asyncio.Future[Any]:
        """The reply, or Redis's error, or a `ConnectionError` if the command's fate is unknown."""
        if self.closed:
            raise Unreachable("the connection is closed")
        self._unsent.append(hiredis.pack_command(command))  # type: ignore[arg-type]
        self._has_unsent.set()
        reply = self._loop.create_future()
        self._awaited.append(reply)
        return reply

    def send_and_forget(self, *command: Argument) -> None:
        if not self.closed:
            self.send(*command).cancel()

    def close(self) -> None:
        if not self.closed:
            self._task.cancel()
            self._shut()

    async def aclose(self) -> None:
        self.close()
        await asyncio.wait([self._task])
        await self._connection.disconnect(nowait=True)

    def _shut(self, cause: BaseException | None = None) -> None:
        if self.closed:
            return
        self.closed = True
        # redis-py counts a refused login, and a server that is loading its data, among its connection errors.
        kind = type(cause) if isinstance(cause, Unreachable) else Unreachable
        for reply in self._awaited:
            if not reply.done():
                reply.set_exception(kind(str(cause or "the connection was closed")))
        self._on_close(self)

    def _receive(self, response: Any) -> None:
        reply = self._awaited.popleft()
        if reply.done():
            return
        if isinstance(response, ResponseError):
            reply.set_exception(response)
        else:
            reply.set_result(response)

    async def _serve(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._write())
                tasks.create_task(self._read())
                tasks.create_task(self._watch())
        except* (RedisError, OSError) as failures:
            self._shut(failures.exceptions[0])
        finally:
            self._shut()
            await self._connection.disconnect(nowait=True)

    async def _write(self) -> None:
        while await self._has_unsent.wait():
            self._has_unsent.clear()
            unsent, self._unsent = self._unsent, []
            # redis-py would quietly reconnect, and the replies that are still awaited would never come.
            if not self._connection.is_connected:
                raise Unreachable("the connection was lost")
            await self._connection.send_packed_command(b"".join(unsent), check_health=False)

    async def _read(self) -> None:
        while True:
            try:
                response = await self._connection.read_response()
            except ResponseError as error:
                response = error
            self._silence = 0
            self._receive(response)

    async def _watch(self) -> None:
        # Silence is counted in turns, not by the clock: a loop that agent code blocked has not listened.
        while self._silence <= SILENT_SECONDS:
            await asyncio.sleep(1)
            if self._silence and not self._awaited:
                self.send_and_forget("PING")
            self._silence += 1
        raise Unreachable("Redis stopped answering")
