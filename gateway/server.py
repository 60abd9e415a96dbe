"""Starting a gateway, and running its app under uvicorn."""

import asyncio
import contextlib
import logging
import signal
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING

import uvicorn
from starlette.types import ASGIApp

from gateway.agents import AgentDirectory
from gateway.app import create_app
from gateway.auth.gate import Gate
from gateway.caller import Services
from gateway.protocols import KEEP_ALIVE_SECONDS, HttpProtocol, WebSocketProtocol
from gateway.streaming.hub import Hub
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
    class Http(HttpProtocol):
        stall_seconds = services.settings.stall_seconds

    class WebSocket(WebSocketProtocol):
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
