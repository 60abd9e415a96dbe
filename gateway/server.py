"""Running the app under uvicorn, whose connections are extended to hand out an `Outlet`."""

import asyncio
import contextlib
import logging
import signal
import socket
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.http11 import Request

from gateway.agents import AgentDirectory
from gateway.app import create_app
from gateway.auth.gate import Gate
from gateway.caller import Services
from gateway.streaming.hub import Hub
from gateway.streaming.inbox import Inbox
from gateway.streaming.outlet import EXTENSION, Outlet, http_chunk
from gateway.tracing import TracedRequests
from threadwire.protocol.errors import SetupError, ShuttingDown
from threadwire.settings import Settings
from threadwire.storage import Storage
from threadwire.storage.storage import until_available
from threadwire.telemetry import tracing

if TYPE_CHECKING:
    from gateway.metrics import GatewayMetrics

logger = logging.getLogger(__name__)

BACKLOG = 4096
SHUTDOWN_SECONDS = 5
# Longer than load balancers keep an idle connection, so that they never send a request into one as it closes.
KEEP_ALIVE_SECONDS = 75
MAX_HEAD_BYTES = 64 * 1024


async def serve(settings: Settings, listener: socket.socket | None = None) -> None:
    """Run until SIGTERM or SIGINT."""
    with listener or listen(settings) as listener:
        async with Storage.open(settings, waits=True) as storage:
            metrics = _make_metrics(settings, storage)
            hub = Hub(metrics.sample if metrics else None)
            services = Services(settings, storage, AgentDirectory(storage.agents), hub, Gate(settings, storage))
            await until_available(services.gate.directory.refresh)
            with _observed_server(services, metrics) as server:
                async with asyncio.TaskGroup() as tasks:
                    duties = [tasks.create_task(hub.keep_sweeping()), tasks.create_task(services.gate.keep_reviewing())]
                    logger.info("gateway ready on %s port %d", *listener.getsockname()[:2])
                    await server.serve([listener])
                    for duty in duties:
                        duty.cancel()


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise SetupError(
            f"cannot listen on {settings.host} port {settings.port}: {cause}. Choose another with --port"
        ) from None


def _make_metrics(settings: Settings, storage: Storage) -> "GatewayMetrics | None":
    if settings.metrics_port is None:
        return None
    from gateway.metrics import GatewayMetrics

    return GatewayMetrics(storage)


@contextlib.contextmanager
def _observed_server(services: Services, metrics: "GatewayMetrics | None") -> Iterator["_Server"]:
    async def check_ready() -> None:
        if server.should_exit:
            raise ShuttingDown
        await services.storage.ping()

    with contextlib.ExitStack() as stack:
        app: ASGIApp = create_app(services)
        if tracer := stack.enter_context(tracing.exporting("threadwire-gateway")):
            app = TracedRequests(app, tracer)
        server = _Server(_configure(services, metrics.counting_responses(app) if metrics else app))
        if metrics:
            metrics.count_clients(services.hub, server.server_state.connections)
            stack.enter_context(metrics.monitor.serving(services.settings, check_ready))
        yield server


def _configure(services: Services, app: ASGIApp) -> uvicorn.Config:
    class Http(_HttpProtocol):
        stall_seconds = services.settings.stall_seconds

    class WebSocket(_WebSocketProtocol):
        stall_seconds = services.settings.stall_seconds

    # At info level uvicorn logs each socket's query string, which may hold a credential.
    logging.getLogger("uvicorn.error").setLevel(logging.WARNING)
    return uvicorn.Config(
        app,
        interface="asgi3",
        http=Http,
        ws=WebSocket,
        ws_max_size=services.settings.max_body_bytes,
        # Compression would keep connections from sharing an event's bytes.
        ws_per_message_deflate=False,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        # uvicorn's own version raises the signal again afterwards, before storage has been closed.
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.handle_exit, number, None)
        yield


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


class _HttpProtocol(_WithOutlet, HttpToolsProtocol):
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


class _WebSocketProtocol(_WithOutlet, WebSocketsSansIOProtocol):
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
