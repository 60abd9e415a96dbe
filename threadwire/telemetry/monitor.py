"""The operators' port: `/metrics`, `/ok` and `/ready`. It has its own threads, so a blocked process still answers."""

import asyncio
import contextlib
import logging
import socket
import socketserver
import threading
from collections.abc import Callable, Coroutine, Iterator
from http.server import BaseHTTPRequestHandler
from typing import Any, TypeVar

from prometheus_client import REGISTRY, CollectorRegistry, disable_created_metrics
from prometheus_client.exposition import choose_encoder

from threadwire.protocol.errors import SetupError, Unavailable
from threadwire.settings import Settings

logger = logging.getLogger(__name__)

ANSWER_SECONDS = 2
SECONDS_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

T = TypeVar("T")


class Monitor:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        # The process's CPU, memory and files are there, and whatever agents count for themselves.
        self.registry.register(REGISTRY)
        self._loop = asyncio.get_running_loop()

    def ask(self, question: Coroutine[Any, Any, T]) -> T:
        """For a collector: have the event loop answer. Raises `Unavailable` if that takes too long."""
        answer = asyncio.run_coroutine_threadsafe(question, self._loop)
        try:
            return answer.result(ANSWER_SECONDS)
        except TimeoutError:
            answer.cancel()
            raise Unavailable(f"no answer within {ANSWER_SECONDS} s") from None

    @contextlib.contextmanager
    def serving(self, settings: Settings, check_ready: Callable[[], Coroutine[Any, Any, None]]) -> Iterator[None]:
        """`check_ready` raises `Unavailable` while the process should be given no work."""
        probes = {"/ok": lambda: asyncio.sleep(0), "/ready": check_ready}
        with _Server(settings, self, probes) as server:
            logger.info("metrics on %s port %d", *server.socket.getsockname()[:2])
            threading.Thread(target=server.serve_forever, args=(0.1,), name="monitor", daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, settings: Settings, monitor: Monitor, probes: dict[str, Any]) -> None:
        self.monitor = monitor
        self.probes = probes
        host, port = settings.metrics_host, settings.metrics_port or 0
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise SetupError(
                f"cannot serve metrics on {host} port {port}: {str(error.strerror).lower()}. "
                "Each process needs a --metrics-port of its own"
            ) from None

    def handle_error(self, request: Any, client_address: Any) -> None:
        logger.warning("Could not answer on the metrics port", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        path, monitor = self.path.partition("?")[0], self.server.monitor
        if path == "/metrics":
            encode, content_type = choose_encoder(self.headers.get("accept", ""))
            self._reply(200, encode(monitor.registry), content_type)
        elif probe := self.server.probes.get(path):
            try:
                monitor.ask(probe())
            except Unavailable as error:
                self._reply(503, f"{error}\n".encode())
            else:
                self._reply(200, b"ok\n")
        else:
            self._reply(404, b"this port serves /metrics, /ok and /ready\n")

    def _reply(self, status: int, body: bytes, content_type: str = "text/plain; charset=utf-8") -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Probes would fill the log."""
