"""A client's connection, written to directly. Going through ASGI's `send` costs half as much again for each token."""

import asyncio
import struct
from collections.abc import Callable
from typing import Any

from starlette.types import Scope

from threadwire.protocol.errors import ThreadwireError

EXTENSION = "threadwire.outlet"


class Outlet:
    __slots__ = ("_drained", "_sealed", "_stall_seconds", "_transport", "_wrap", "ended", "writable")

    def __init__(
        self, transport: asyncio.Transport, stall_seconds: float, wrap: Callable[[bytes], bytes] | None
    ) -> None:
        self.writable = True
        self.ended: asyncio.Future[ThreadwireError | None] = asyncio.get_running_loop().create_future()
        """Why the gateway wants the connection closed, or None if the client has gone."""
        self._transport = transport
        self._stall_seconds = stall_seconds
        self._wrap = wrap
        self._sealed = False
        self._drained: asyncio.Event | None = None

    @classmethod
    def of(cls, scope: Scope) -> "Outlet":
        outlet: Outlet = scope["extensions"][EXTENSION]()
        return outlet

    @property
    def closed(self) -> bool:
        return self._transport.is_closing()

    def write(self, data: bytes) -> None:
        if data and not (self._sealed or self._transport.is_closing()):
            self._transport.write(self._wrap(data) if self._wrap else data)

    def write_last(self, data: bytes) -> None:
        """End the connection with `data`, but leave it open for whatever the client is still sending."""
        self.write(data)
        self._sealed = True
        self._transport.write_eof()
        self.end(None)

    async def drain(self) -> None:
        """Wait for room to write. A client that reads nothing for too long is dropped."""
        while not self.writable:
            drained = self._drained = self._drained or asyncio.Event()
            backlog = self._transport.get_write_buffer_size()
            try:
                async with asyncio.timeout(self._stall_seconds):
                    await drained.wait()
            except TimeoutError:
                if self._transport.get_write_buffer_size() >= backlog:
                    self.abort()

    async def outlast(self, work: asyncio.Future[Any], seconds: float | None = None) -> bool:
        """Wait until `work` is done or the connection has ended. False if `seconds` pass first."""
        done, _ = await asyncio.wait([work, self.ended], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        return bool(done)

    def end(self, why: ThreadwireError | None) -> None:
        if not self.ended.done():
            self.ended.set_result(why)

    def abort(self) -> None:
        """Unlike closing, this does not wait for the client to read what is buffered."""
        self._transport.abort()
        self.resume()

    def pause(self) -> None:
        self.writable = False

    def resume(self) -> None:
        self.writable = True
        if self._drained:
            self._drained.set()
            self._drained = None


def http_chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def text_frame(data: bytes) -> bytes:
    """A whole, unmasked WebSocket text message (RFC 6455, section 5.2)."""
    size = len(data)
    if size < 126:
        return _SHORT(0x81, size) + data
    return (_MEDIUM(0x81, 126, size) if size < 65536 else _LONG(0x81, 127, size)) + data


_SHORT, _MEDIUM, _LONG = (struct.Struct(layout).pack for layout in ("!BB", "!BBH", "!BBQ"))
