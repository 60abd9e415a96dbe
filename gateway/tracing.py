"""A span for each request, within the trace that its `traceparent` names."""

from http import HTTPMethod
from typing import TYPE_CHECKING

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from threadwire.telemetry import logs

if TYPE_CHECKING:
    from threadwire.telemetry.otel import Tracer

PROBES = ("/ok", "/ready")


class TracedRequests:
    def __init__(self, app: ASGIApp, tracer: "Tracer") -> None:
        self._app = app
        self._tracer = tracer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in PROBES:
            await self._app(scope, receive, send)
            return
        with self._tracer.serving(Headers(scope=scope)):
            # A socket may be open for days, so it has no span. Its commands do.
            await (self._trace if scope["type"] == "http" else self._app)(scope, receive, send)

    async def _trace(self, scope: Scope, receive: Receive, send: Send) -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "_OTHER"

        async def send_noted(message: Message) -> None:
            if status := message.get("status"):
                span.describe({"http.response.status_code": status})
                if status >= 500:
                    span.fail(str(status))
            await send(message)

        with self._tracer.span(method, {"http.request.method": method}, "server") as span:
            logs.label(trace_id=span.trace_id)
            try:
                await self._app(scope, receive, send_noted)
            finally:
                # The route's pattern and not the URL, which may hold a credential.
                if route := scope.get("route"):
                    span.describe({"http.route": route.path}, f"{method} {route.path}")
