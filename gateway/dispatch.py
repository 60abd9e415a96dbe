"""From an ASGI request to its handler: admission, the body, the dialect, and the answer to a refusal."""

import contextlib
from collections.abc import Callable
from typing import Any

from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from gateway.auth.gate import Access
from gateway.caller import Caller, Services
from gateway.dialect import Dialect
from gateway.failures import error_body, error_response, make_public
from gateway.routing import Call, Endpoint
from gateway.streaming.outlet import Outlet
from gateway.streaming.websocket import ThreadSocket, refuse
from threadwire.protocol.codec import parse
from threadwire.protocol.errors import ThreadwireError, TooLarge
from threadwire.protocol.ids import parse_id

PickDialect = Callable[[HTTPConnection, Any], Dialect]
"""From a connection and what it sent."""


class Resource:
    """All the endpoints at one path. Where dialects share a method, the request decides between them."""

    def __init__(self, services: Services, pick_dialect: PickDialect) -> None:
        self.endpoints: dict[str, dict[str, tuple[Endpoint, Dialect]]] = {}
        self._services = services
        self._pick_dialect = pick_dialect

    def add(self, endpoint: Endpoint, dialect: Dialect) -> None:
        self.endpoints.setdefault(endpoint.method, {})[dialect.name] = endpoint, dialect

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if not (rivals := self.endpoints.get(request.method)):
            allowed = ", ".join(self.endpoints)
            await error_body(405, "method_not_allowed", f"use {allowed}", {"allow": allowed})(scope, receive, send)
            return
        try:
            endpoint, call, size = await self._receive_call(request, rivals)
            gate = self._services.gate
            # Held from the start, so that a tenant with no connection to spare is refused before it has a run.
            async with gate.hold(call.admission, call.outlet) if endpoint.stays_open else contextlib.nullcontext():
                async with await gate.permit(call.admission, endpoint.access, None if endpoint.frees else size):
                    response = await endpoint.respond(call)
                await response(scope, receive, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            await error_response(make_public(error))(scope, receive, send)

    async def _receive_call(
        self, request: Request, rivals: dict[str, tuple[Endpoint, Dialect]]
    ) -> tuple[Endpoint, Call, int]:
        services = self._services
        endpoint, dialect = next(iter(rivals.values()))
        # Nothing is read from a caller who has not been admitted, so the strictest of the rivals sets the bar.
        admission = await services.gate.admit(request, max(rival.access for rival, _ in rivals.values()))
        body = b"" if request.method == "GET" else await _read_body(request, services.settings.max_body_bytes)
        json = parse(body) if body else None
        picked = self._pick_dialect(request, json)
        if picked.name in rivals:
            endpoint, dialect = rivals[picked.name][0], picked
        elif endpoint.follows_caller:
            dialect = picked
        data = services.storage.tenant(admission.scope)
        return endpoint, Call(services, admission, data, dialect, request, json), len(body)


class SocketResource:
    def __init__(self, services: Services, pick_dialect: PickDialect) -> None:
        self._services = services
        self._pick_dialect = pick_dialect

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        websocket, services = WebSocket(scope, receive, send), self._services
        try:
            try:
                admission = await services.gate.admit(websocket, Access.READ)
                thread_id = parse_id(websocket.path_params["thread_id"], "thread_id")
                data = services.storage.tenant(admission.scope)
                caller = Caller(services, admission, data, self._pick_dialect(websocket, None))
                await ThreadSocket(
                    websocket, caller, thread_id, lambda frame: self._pick_dialect(websocket, frame)
                ).serve()
            except ThreadwireError as refusal:
                if websocket.application_state is WebSocketState.CONNECTING:
                    await websocket.send_denial_response(error_response(refusal))
                else:
                    await refuse(websocket, Outlet.of(scope), refusal)
        except WebSocketDisconnect:
            pass


async def _read_body(request: Request, limit: int) -> bytes:
    too_large = TooLarge(f"a request's body may be {limit} bytes long")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    chunks, size = [], 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise too_large
        chunks.append(chunk)
    return b"".join(chunks)
