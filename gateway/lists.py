"""A reply that is a list, written while it is read: a gateway holds a few of its items, however many there are."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gateway.failures import make_public
from gateway.streaming.outlet import Outlet
from threadwire.protocol.codec import encode

PIECE_BYTES = 256 * 1024
# Items may come without any waiting, as a history's do, and other connections need their turn.
TURN_SECONDS = 0.002


async def list_response(
    items: AsyncIterator[Any], field: str | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    """With `field`, the list is that of an object. Whatever is raised within the first piece is an ordinary error."""
    pieces = _pieces(items, *((b'{"%b":[' % field.encode(), b"]}") if field else (b"[", b"]")))
    first, more = await anext(pieces)
    return _LongList(first, pieces, headers) if more else Response(first, 200, headers, "application/json")


async def _pieces(items: AsyncIterator[Any], opening: bytes, closing: bytes) -> AsyncIterator[tuple[bytes, bool]]:
    """Each with whether another follows."""
    parts, size, separator = [opening], 0, b""
    turn_ends = time.monotonic() + TURN_SECONDS
    async for item in items:
        parts += separator, encode(item)
        size, separator = size + len(parts[-1]), b","
        if size >= PIECE_BYTES:
            yield b"".join(parts), True
            parts, size = [], 0
        if time.monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + TURN_SECONDS
    yield b"".join([*parts, closing]), False


class _LongList(Response):
    def __init__(
        self, first: bytes, rest: AsyncIterator[tuple[bytes, bool]], headers: Mapping[str, str] | None
    ) -> None:
        self.init_headers({"content-type": "application/json", **(headers or {})})
        self._first = first
        self._rest = rest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        outlet = Outlet.of(scope)
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self._first, "more_body": True})
        try:
            async for piece, more in self._rest:
                await outlet.drain()
                if outlet.closed:
                    break
                await send({"type": "http.response.body", "body": piece, "more_body": more})
                if not more:
                    return
        except Exception as error:  # The status has been sent, so only an abrupt end can tell the client.
            make_public(error)
        outlet.abort()
        while (await receive())["type"] != "http.disconnect":
            pass
