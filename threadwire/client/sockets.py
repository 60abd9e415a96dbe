"""A thread's WebSocket, and the pool that keeps idle ones for the next turn.

A socket has one user at a time and no task of its own. Nothing is read until that user asks, so a slow consumer holds
the gateway back through TCP instead of filling memory.
"""

import asyncio
import contextlib
import itertools
from typing import Any

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode
from websockets.protocol import State

from threadwire.client.endpoint import CONNECT_SECONDS, Endpoint
from threadwire.client.errors import Unreachable, http_refusal, refusal
from threadwire.protocol.codec import encode
from threadwire.protocol.errors import ThreadwireError, TooLarge
from threadwire.protocol.events import Namespace

REPLY_SECONDS = 30.0
IDLE_SECONDS = 30.0
MAX_IDLE = 16


class EventParams(msgspec.Struct, omit_defaults=True, gc=False):
    namespace: Namespace
    timestamp: int
    data: Any
    node: str = ""


class EventFrame(msgspec.Struct, tag="event", rename="camel", omit_defaults=True, kw_only=True, gc=False):
    """An event as the gateway sent it. One that was made up from the thread's state has no id, and `seq` 0."""

    event_id: str = ""
    seq: int = 0
    run_id: str = ""
    """Set on `lifecycle` events."""
    method: str
    params: EventParams


class SuccessFrame(msgspec.Struct, tag="success"):
    id: int
    result: dict[str, Any]
    meta: dict[str, Any] = {}


class ErrorFrame(msgspec.Struct, tag="error"):
    id: int | None
    message: str
    meta: dict[str, Any]

    def error(self) -> ThreadwireError:
        return refusal(self.meta["code"], self.message, self.meta.get("retryAfter"))


_decode_frame = msgspec.json.Decoder(EventFrame | SuccessFrame | ErrorFrame).decode


class Socket:
    def __init__(self, connection: ClientConnection, url: str) -> None:
        self._connection = connection
        self._url = url
        self._ids = itertools.count(1)

    @classmethod
    async def open(cls, endpoint: Endpoint, thread_id: str) -> "Socket":
        try:
            connection = await connect(
                f"ws{endpoint.url.removeprefix('http')}/threads/{thread_id}/stream",
                # The gateway reads UTF-8, and websockets writes Latin-1.
                additional_headers={name: value.encode().decode("latin-1") for name, value in endpoint.headers.items()},
                user_agent_header=None,
                compression=None,
                proxy=None,
                open_timeout=CONNECT_SECONDS,
                max_size=None,
            )
        except InvalidStatus as denied:
            response = denied.response
            error = http_refusal(endpoint.url, response.status_code, response.body, response.headers.get("Retry-After"))
            endpoint.reached |= not isinstance(error, Unreachable)
            raise error from None
        except (OSError, WebSocketException) as error:
            raise Unreachable(f"cannot reach a gateway at {endpoint.url}: {str(error) or 'timed out'}") from error
        endpoint.reached = True
        return cls(connection, endpoint.url)

    def abort(self) -> None:
        """A closing handshake would first have to read all that the gateway has sent."""
        # asyncio fails to abort a transport that has closed after draining its buffer.
        if self._connection.state is not State.CLOSED:
            self._connection.transport.abort()

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._connection.close(), 1)
        self.abort()

    async def send(self, method: str, params: dict[str, Any]) -> int:
        """Send a command, less its parameters that are None, and return its id."""
        given = {name: value for name, value in params.items() if value is not None}
        command_id = next(self._ids)
        try:
            await self._connection.send(encode({"id": command_id, "method": method, "params": given}), text=True)
        except ConnectionClosed as closed:
            raise self._explain(closed) from closed
        return command_id

    async def command(self, method: str, params: dict[str, Any]) -> SuccessFrame:
        """Send a command and await its reply, passing over what was left for an earlier user of the socket."""
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                command_id = await self.send(method, params)
                while True:
                    frame = await self.receive()
                    if isinstance(frame, ErrorFrame) and frame.id == command_id:
                        raise frame.error()
                    if isinstance(frame, SuccessFrame) and frame.id == command_id:
                        return frame
        except TimeoutError:
            raise Unreachable(f"the gateway at {self._url} did not answer {method} in time") from None

    async def receive(self) -> EventFrame | SuccessFrame | ErrorFrame:
        try:
            frame: EventFrame | SuccessFrame | ErrorFrame = _decode_frame(await self._connection.recv(decode=False))
        except ConnectionClosed as closed:
            raise self._explain(closed) from closed
        if type(frame) is ErrorFrame and frame.id is None:
            raise frame.error()
        return frame

    def _explain(self, closed: ConnectionClosed) -> ThreadwireError:
        if closed.rcvd and closed.rcvd.code == CloseCode.MESSAGE_TOO_BIG:
            return TooLarge(f"the gateway refused a command for its size: {closed.rcvd.reason}")
        return Unreachable(f"lost the connection to the gateway at {self._url}")


class Sockets:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._idle: dict[str, tuple[Socket, asyncio.TimerHandle]] = {}
        self._in_use: set[Socket] = set()
        self._closed = False

    async def close(self) -> None:
        self._closed = True
        for socket in self._in_use:
            socket.abort()
        await asyncio.gather(*[self._take(thread_id).close() for thread_id in list(self._idle)])

    async def command(self, thread_id: str, method: str, params: dict[str, Any]) -> SuccessFrame:
        """A command that is safe to repeat."""

        async def attempt() -> SuccessFrame:
            async with self.lease(thread_id) as socket:
                return await socket.command(method, params)

        return await self.endpoint.persist(attempt)

    def lease(self, thread_id: str, *, fresh: bool = False) -> "Lease":
        """A socket for the block alone. An idle one may have died unnoticed, which a `fresh` one rules out."""
        return Lease(self, thread_id, fresh)

    async def lend(self, thread_id: str, fresh: bool) -> Socket:
        if self._closed:
            raise RuntimeError("this client has been closed")
        reuse = thread_id in self._idle and not fresh
        socket = self._take(thread_id) if reuse else await Socket.open(self.endpoint, thread_id)
        self._in_use.add(socket)
        return socket

    def take_back(self, thread_id: str, socket: Socket, *, reusable: bool) -> None:
        self._in_use.discard(socket)
        if reusable:
            self._keep(thread_id, socket)
        else:
            socket.abort()

    def _keep(self, thread_id: str, socket: Socket) -> None:
        if self._closed or thread_id in self._idle:
            socket.abort()
            return
        if len(self._idle) >= MAX_IDLE:
            self._drop(next(iter(self._idle)))
        self._idle[thread_id] = socket, asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop, thread_id)

    def _take(self, thread_id: str) -> Socket:
        socket, expiry = self._idle.pop(thread_id)
        expiry.cancel()
        return socket

    def _drop(self, thread_id: str) -> None:
        self._take(thread_id).abort()


class Lease:
    """Not a generator: a loop that is shutting down could close that before the generator which holds the lease."""

    def __init__(self, sockets: Sockets, thread_id: str, fresh: bool) -> None:
        self._sockets = sockets
        self._thread_id = thread_id
        self._fresh = fresh

    async def __aenter__(self) -> Socket:
        self._socket = await self._sockets.lend(self._thread_id, self._fresh)
        return self._socket

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._sockets.take_back(self._thread_id, self._socket, reusable=failure is None)
