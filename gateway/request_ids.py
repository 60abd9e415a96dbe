"""An id for each request, which the client gets in `X-Request-Id` and the log repeats if the request fails."""

import re
from contextvars import ContextVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from threadwire.protocol.ids import new_nonce
from threadwire.telemetry import logs

HEADER = b"x-request-id"

request_id: ContextVar[str] = ContextVar("request_id", default="")

_SAFE_TO_LOG = re.compile(rb"[\w.-]{1,64}")
_STARTS = ("http.response.start", "websocket.accept", "websocket.http.response.start")


class RequestIds:
    """Keeps the id that a proxy or a client has chosen, so that one id runs through every log."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = next((value for name, value in scope["headers"] if name == HEADER), b"")
        chosen = given if _SAFE_TO_LOG.fullmatch(given) else new_nonce().encode()
        request_id.set(chosen.decode())
        logs.label(request_id=request_id.get())

        async def send_with_id(message: Message) -> None:
            if message["type"] in _STARTS:
                message["headers"] = [*message.get("headers", ()), (HEADER, chosen)]
            await send(message)

        await self._app(scope, receive, send_with_id)
