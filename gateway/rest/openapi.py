"""The OpenAPI document, made from the type hints of the handlers and commands."""

import functools
import inspect
import re
import typing
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Annotated, Any

import msgspec
from starlette.responses import Response

from gateway.auth.gate import Access
from gateway.commands import COMMANDS
from gateway.dialect import Dialect
from gateway.rest.schemas import FIXED_SCHEMAS, REFERENCE, reference
from gateway.routing import UUID_PARAMETERS, Call, Endpoint, Routes
from gateway.streaming.sse import EventStream
from threadwire.protocol.codec import encode
from threadwire.protocol.commands import Subscribe, camel_case

Json = dict[str, Any]

_PATH_PARAMETER = re.compile(r"\{(\w+)(?::path)?\}")
_SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "An API key or a JWT."},
    "apiKey": {"type": "apiKey", "in": "header", "name": "X-Api-Key"},
}
_ERRORS = {
    "4XX": "Refused: 401 or 403 for the credential, 404 if missing, 409 in conflict, 413 or 422 if invalid, "
    "429 over quota.",
    "5XX": "503 while storage is unavailable, 507 while it is full.",
}


def document_routes(tables: Sequence[tuple[Dialect, Sequence[Endpoint]]]) -> Routes:
    """Serves each dialect a document of its own routes, and of those that it shares with the first."""
    routes = Routes()

    @functools.cache
    def encoded(name: str) -> bytes:
        chosen = [table for wanted in (tables[0][0].name, name) for dialect, table in tables if dialect.name == wanted]
        return encode(describe({(each.method, each.path): each for table in chosen for each in table}.values()))

    @routes.add("GET /openapi.json", Access.PUBLIC, follows_caller=True)
    async def get_openapi(call: Call) -> Response:
        """This document."""
        return Response(encoded(call.dialect.name), media_type="application/json")

    return routes


def describe(endpoints: Iterable[Endpoint]) -> Json:
    schemas, paths = _Schemas(), dict[str, Json]()
    for endpoint in endpoints:
        path = _PATH_PARAMETER.sub(r"{\1}", endpoint.path)
        paths.setdefault(path, {})[endpoint.method.lower()] = _operation(endpoint, path, schemas)
    command = {"oneOf": [_command(name, schemas.of(method.params)) for name, method in COMMANDS.items()]}
    params = [schemas.of(kind) for kind in (Subscribe, *(method.params for method in COMMANDS.values()))]
    components = schemas.resolve()
    for each in params:
        _spell_in_camel_case(components[each["$ref"].rpartition("/")[2]])
    return {
        "openapi": "3.1.0",
        "info": {"title": "Threadwire", "version": version("threadwire")},
        "paths": paths,
        "security": [{name: []} for name in _SECURITY_SCHEMES],
        "components": {
            "schemas": components | FIXED_SCHEMAS | {"Command": command},
            "securitySchemes": _SECURITY_SCHEMES,
        },
    }


class _Schemas:
    """Hands out schemas to be filled in later: msgspec must see all types at once to give each a unique name."""

    def __init__(self) -> None:
        self._kinds: list[Any] = []
        self._blanks: list[Json] = []

    def of(self, kind: Any) -> Json:
        self._kinds.append(kind)
        self._blanks.append({})
        return self._blanks[-1]

    def resolve(self) -> Json:
        """Fill them in, and return the components that they refer to."""
        filled, components = msgspec.json.schema_components(self._kinds, ref_template=REFERENCE)
        for blank, schema in zip(self._blanks, filled, strict=True):
            blank.update(schema)
        return components


def _operation(endpoint: Endpoint, path: str, schemas: _Schemas) -> Json:
    summary, *details = re.split(r"(?<=\.)\s+", inspect.getdoc(endpoint.handler) or "", maxsplit=1)
    error = {"application/json": {"schema": reference("ErrorResponse")}}
    operation: Json = {
        "operationId": "_".join([endpoint.method.lower(), *re.findall(r"\w+", path)]),
        "summary": summary,
        "description": "".join(details),
        "tags": [endpoint.handler.__module__.rpartition(".")[2]],
        "parameters": _parameters(endpoint, schemas),
        "responses": _success(endpoint.returns, schemas)
        | {"400": {"description": "Bad HTTP, or the URL and headers are too long.", "content": {"text/plain": {}}}}
        | {status: {"description": meaning, "content": error} for status, meaning in _ERRORS.items()},
    }
    if endpoint.body:
        operation["requestBody"] = {"content": {"application/json": {"schema": schemas.of(endpoint.body)}}}
    if endpoint.access is Access.PUBLIC:
        operation["security"] = []
    return operation


def _parameters(endpoint: Endpoint, schemas: _Schemas) -> list[Json]:
    parameters: list[Json] = []
    for name in _PATH_PARAMETER.findall(endpoint.path):
        schema: Json = {"type": "string", "format": "uuid"} if name in UUID_PARAMETERS else {"type": "string"}
        parameters.append({"name": name, "in": "path", "required": True, "schema": schema})
    for field in msgspec.structs.fields(endpoint.query) if endpoint.query else ():
        schema = schemas.of(field.type)
        if isinstance(field.default, str | int | float):
            schema["default"] = field.default
        parameters.append({"name": field.name, "in": "query", "required": field.required, "schema": schema})
    return parameters


def _success(returns: Any, schemas: _Schemas) -> Json:
    """A handler that makes its own `Response` may describe the JSON in it with `Annotated`."""
    if returns is type(None):
        return {"204": {"description": "Done."}}
    kind, *notes = typing.get_args(returns) if typing.get_origin(returns) is Annotated else (returns,)
    responses = [
        each for each in (kind, *typing.get_args(kind)) if inspect.isclass(each) and issubclass(each, Response)
    ]
    if any(issubclass(each, EventStream) for each in responses):
        content = {"text/event-stream": {"schema": reference("ServerSentEvent")}}
        return {"200": {"description": "Server-sent events.", "content": content}}
    if responses:
        returns = Annotated[Any, *notes] if notes else Any
    return {"200": {"description": "Success.", "content": {"application/json": {"schema": schemas.of(returns)}}}}


def _command(name: str, params: Json) -> Json:
    properties = {"id": {"type": "integer", "minimum": 0}, "method": {"const": name}, "params": params}
    return {"title": name, "type": "object", "required": ["id", "method"], "properties": properties}


def _spell_in_camel_case(schema: Json) -> None:
    schema["properties"] = {camel_case(name): field for name, field in schema["properties"].items()}
    schema["required"] = list(map(camel_case, schema["required"]))
