"""Declaring routes. A handler's type hints say what it takes and returns, and the OpenAPI document is made of them.

    @routes.add("POST /threads/{thread_id}/things", Access.WRITE)
    async def add_thing(call: Call, thread_id: str, body: Thing, dry_run: bool = False) -> Thing: ...

A parameter comes from the path if the path names it, is the JSON body if it is called `body`, and is otherwise read
from the query string. A handler returns a `Response`, None for 204, or anything that msgspec encodes. One that
yields is answered with a list of what it yields, which suits whatever may be long.
"""

import inspect
import types
import typing
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from gateway.auth.gate import Access
from gateway.caller import Caller
from gateway.lists import list_response
from gateway.streaming.outlet import Outlet
from threadwire.protocol.codec import convert, encode
from threadwire.protocol.errors import InvalidArgument
from threadwire.protocol.events import Cursor
from threadwire.protocol.ids import MAX_NAME_LENGTH, parse_id
from threadwire.storage.runs import Idempotency

UUID_PARAMETERS = ("thread_id", "run_id")

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any] | AsyncIterator[Any]])


@dataclass(frozen=True, slots=True)
class Call(Caller):
    """A caller's HTTP request."""

    request: Request
    json: Any
    """The body as it came."""

    @property
    def outlet(self) -> Outlet:
        return Outlet.of(self.request.scope)

    @property
    def cursor(self) -> Cursor | None:
        event_id = self.request.headers.get("last-event-id")
        return Cursor.from_event_id(event_id) if event_id else None

    @property
    def idempotency(self) -> Idempotency | None:
        key = self.request.headers.get("idempotency-key")
        if key and len(key) > MAX_NAME_LENGTH:
            raise InvalidArgument(f"Idempotency-Key may be {MAX_NAME_LENGTH} characters long")
        return Idempotency(key, self.json) if key else None


@dataclass
class Endpoint:
    method: str
    path: str
    access: Access
    handler: Callable[..., Awaitable[Any] | AsyncIterator[Any]]
    follows_caller: bool = False
    """Whether it answers in whichever dialect it is addressed in, rather than that of its table."""
    within: type[msgspec.Struct] | None = None
    """The reply, if what the handler yields is only its one field."""
    body: Any = field(init=False)
    """The type of the body, or None."""
    query: Any = field(init=False)
    """A struct with a field for each query parameter, or None."""
    returns: Any = field(init=False)

    def __post_init__(self) -> None:
        hints = typing.get_type_hints(self.handler, include_extras=True)
        self.body, self.returns = hints.get("body"), hints["return"]
        if typing.get_origin(self.returns) is AsyncIterator:
            self.returns = self.within or types.GenericAlias(list, typing.get_args(self.returns))
        queried = [
            (name, hints[name], msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default)
            for name, parameter in inspect.signature(self.handler).parameters.items()
            if name not in ("call", "body", *UUID_PARAMETERS)
            and f"{{{name}}}" not in self.path
            and f"{{{name}:path}}" not in self.path
        ]
        self.query = msgspec.defstruct("Query", queried, kw_only=True) if queried else None
        self._lists = {name for name, kind, _ in queried if "list[" in str(kind)}

    @property
    def stays_open(self) -> bool:
        """Whether it starts a run and then holds the connection."""
        return self.access is Access.WRITE and self.path.endswith(("/wait", "/stream"))

    @property
    def frees(self) -> bool:
        """Whether it takes no room, or makes some, so that a tenant that has none left must be able to do it."""
        return self.method == "DELETE" or self.path.endswith(("/cancel", "/prune", "/secret"))

    async def respond(self, call: Call) -> Response:
        arguments = {
            name: parse_id(value, name) if name in UUID_PARAMETERS else value
            for name, value in call.request.path_params.items()
        }
        if self.body:
            arguments["body"] = convert({} if call.json is None else call.json, self.body)
        if self.query:
            query = call.request.query_params
            given = {name: query.getlist(name) if name in self._lists else query[name] for name in query}
            arguments |= msgspec.structs.asdict(convert(given, self.query, strict=False))
        answer = self.handler(call, **arguments)
        if isinstance(answer, AsyncIterator):
            items = (call.dialect.amend_reply(item) async for item in answer)
            return await list_response(items, self.within.__struct_fields__[0] if self.within else None)
        result = await answer
        if isinstance(result, Response):
            return result
        return Response(status_code=204) if result is None else json_response(call.dialect.amend_reply(result))


class Routes(list[Endpoint]):
    def add(
        self, route: str, access: Access, *, follows_caller: bool = False, within: type[msgspec.Struct] | None = None
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            method, path = route.split()
            self.append(Endpoint(method, path, access, handler, follows_caller, within))
            return handler

        return register


def json_response(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(encode(content), status, headers, "application/json")
