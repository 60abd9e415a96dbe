"""One Redis connection that any number of tasks share.

Commands sent in one turn of the event loop leave in one write, so Redis syncs its log to disk once for all of them.
redis-py connects and logs in. The link then takes the transport over, since redis-py spends several coroutines and a
turn of the loop on each reply, and a token may be a reply of its own.
"""

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable
from typing import Any, cast

import hiredis
from redis.asyncio.connection import AbstractConnection, DefaultParser
from redis.exceptions import ConnectionError as Unreachable
from redis.exceptions import ResponseError

Argument = bytes | str | int | float

SILENT_SECONDS = 5


class Link(asyncio.Protocol):
    def __init__(self, connection: AbstractConnection, on_close: Callable[["Link"], None]) -> None:
        self.closed = False
        self._connection = connection
        self._on_close = on_close
        self._loop = asyncio.get_running_loop()
        self._unsent: list[bytes] = []
        self._awaited: deque[asyncio.Future[Any]] = deque()
        self._silence = 0
        # A link is shared, so what it calls must not be logged or traced as the work of whoever opened it.
        self._context = contextvars.Context()
        self._task = self._loop.create_task(self._watch(), context=contextvars.Context())
        self._parser = hiredis.Reader(replyError=DefaultParser.parse_error)
        assert connection._writer
        self._transport = cast(asyncio.Transport, connection._writer.transport)
        self._transport.set_protocol(self)

    def send(self, *command: Argument) -> asyncio.Future[Any]:
        """The reply, or Redis's error, or a `ConnectionError` if the command's fate is unknown."""
        if self.closed:
            raise Unreachable("the connection is closed")
        if not self._unsent:
            self._loop.call_soon(self._write, context=self._context)
        self._unsent.append(hiredis.pack_command(command))  # type: ignore[arg-type]
        reply = self._loop.create_future()
        self._awaited.append(reply)
        return reply

    def send_and_forget(self, *command: Argument) -> None:
        if not self.closed:
            self.send(*command).cancel()

    def close(self, cause: Exception | None = None) -> None:
        if self.closed:
            return
        self.closed = True
        self._task.cancel()
        # redis-py counts a refused login, and a server that is loading its data, among its connection errors.
        kind = type(cause) if isinstance(cause, Unreachable) else Unreachable
        for reply in self._awaited:
            if not reply.done():
                reply.set_exception(kind(str(cause or "the connection was closed")))
        self._on_close(self)

    async def aclose(self) -> None:
        self.close()
        await asyncio.wait([self._task])
        await self._connection.disconnect(nowait=True)

    def data_received(self, data: bytes) -> None:
        self._silence = 0
        self._parser.feed(data)
        self._context.run(self._read)

    def connection_lost(self, exc: Exception | None) -> None:
        self._context.run(self.close, exc)

    def _receive(self, response: Any) -> None:
        reply = self._awaited.popleft()
        if reply.done():
            return
        if isinstance(response, ResponseError):
            reply.set_exception(response)
        else:
            reply.set_result(response)

    def _write(self) -> None:
        unsent, self._unsent = self._unsent, []
        if self._transport.is_closing():
            self.close()
        elif not self.closed:
            self._transport.write(b"".join(unsent))

    def _read(self) -> None:
        while not self.closed and (response := self._parser.gets()) is not False:
            if isinstance(response, Unreachable):
                self.close(response)
            else:
                self._receive(response)

    async def _watch(self) -> None:
        try:
            # Silence is counted in turns, not by the clock: a loop that agent code blocked has not listened.
            while self._silence <= SILENT_SECONDS:
                await asyncio.sleep(1)
                if self._silence and not self._awaited:
                    self.send_and_forget("PING")
                self._silence += 1
            self.close(Unreachable("Redis stopped answering"))
        finally:
            self.close()
            await self._connection.disconnect(nowait=True)
