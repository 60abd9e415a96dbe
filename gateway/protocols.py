"""uvicorn's two kinds of connection, extended to hand out an `Outlet` and to bound what a client can cost."""

import asyncio
from collections.abc import Callable
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.http11 import Request

from gateway.streaming.inbox import Inbox
from gateway.streaming.outlet import EXTENSION, Outlet, http_chunk
from threadwire.protocol.errors import ShuttingDown

# Longer than load balancers keep an idle connection, so that they never send a request into one as it closes.
KEEP_ALIVE_SECONDS = 75
MAX_HEAD_BYTES = 64 * 1024


class _WithOutlet(asyncio.Protocol):
    stall_seconds: ClassVar[float]
    wrap: ClassVar[Callable[[bytes], bytes] | None] = None
    transport: asyncio.Transport
    _outlet: Outlet | None = None
    _paused = False

    def outlet(self) -> Outlet:
        if not self._outlet:
            self._outlet = Outlet(self.transport, self.stall_seconds, type(self).wrap)
            self._outlet.writable = not self._paused
            if self.transport.is_closing():
                self._outlet.end(None)
        return self._outlet

    def pause_writing(self) -> None:
        super().pause_writing()
        self._paused = True
        if self._outlet:
            self._outlet.pause()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._paused = False
        if self._outlet:
            self._outlet.resume()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._paused = False
        if self._outlet:
            self._outlet.resume()
            self._outlet.end(None)


class HttpProtocol(_WithOutlet, HttpToolsProtocol):
    """uvicorn itself limits neither the size of a request's head nor the time that it takes to arrive."""

    wrap = http_chunk
    _head_bytes = 0
    _head_deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_awaiting_head()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"a request's URL and headers may be {MAX_HEAD_BYTES} bytes long")
        elif self in self.connections and (not self.cycle or self.cycle.response_complete):
            # It has not become a WebSocket, and no request is being answered.
            self._await_head()

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        self._stop_awaiting_head()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        # A proxy may send another caller's request next, which must not inherit the end of this one's credential.
        if self._outlet and self._outlet.ended.done():
            self._outlet = None
        super().on_response_complete()

    def _await_head(self) -> None:
        self._head_deadline = self._head_deadline or self.loop.call_later(KEEP_ALIVE_SECONDS, self.transport.close)

    def _stop_awaiting_head(self) -> None:
        if self._head_deadline:
            self._head_deadline.cancel()
            self._head_deadline = None

    def on_message_begin(self) -> None:
        super().on_message_begin()
        extensions: dict[str, Any] = {EXTENSION: self.outlet}
        self.scope["extensions"] = extensions

    def shutdown(self) -> None:
        super().shutdown()
        # uvicorn would wait for a stream to end by itself.
        self.outlet().end(ShuttingDown())


class WebSocketProtocol(_WithOutlet, WebSocketsSansIOProtocol):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.queue = Inbox()  # type: ignore[assignment]

    def start_keepalive(self) -> None:
        # The handshake is over. Its headers would take 5 kB for as long as the socket is open.
        self.request.headers.clear()
        self.response.headers.clear()
        super().start_keepalive()

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if not self.close_sent:
            extensions: dict[str, Any] = self.scope["extensions"]
            extensions[EXTENSION] = self.outlet

    def handle_parser_exception(self) -> None:
        # uvicorn closes at once. With the rest of a large frame unread that is a reset, which loses the close code.
        if self.close_sent:
            return
        self.close_sent = True
        self.stop_keepalive()
        self.queue.put_nowait({"type": "websocket.disconnect", "code": 1006})
        self.outlet().write_last(b"".join(self.conn.data_to_send()))
        self.close_timer = self.loop.call_later(self.close_timeout, self.transport.abort)

    def keepalive_timeout(self) -> None:
        # A pong is late if its ping is queued behind events. `Outlet.drain` judges a client that is merely slow.
        if self._paused:
            self.pong_timer = self.loop.call_later(self.stall_seconds, self.keepalive_timeout)
            return
        super().keepalive_timeout()
        self.transport.abort()

    def shutdown(self) -> None:
        super().shutdown()
        if self._paused:
            self.transport.abort()
