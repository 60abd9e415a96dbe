"""The Starlette app: every dialect's routes, at the root and under the prefix that forces a dialect."""

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute

from gateway import console, langgraph, rest
from gateway.auth import admin
from gateway.auth import routes as auth
from gateway.caller import Services
from gateway.dialect import SPEC
from gateway.dispatch import Resource, SocketResource
from gateway.failures import error_body
from gateway.request_ids import RequestIds
from gateway.rest.openapi import document_routes

TABLES = [(SPEC, rest.ROUTES), (langgraph.DIALECT, langgraph.ROUTES), (SPEC, auth.routes), (SPEC, admin.routes)]
TABLES.append((SPEC, document_routes(TABLES)))
PREFIXES = ["", langgraph.PREFIX]
SOCKET_PATHS = ["/threads/{thread_id}/stream", langgraph.STREAM_PATH]


def create_app(services: Services) -> Starlette:
    resources: dict[str, Resource] = {}
    for dialect, endpoints in TABLES:
        for endpoint in endpoints:
            resource = resources.setdefault(endpoint.path, Resource(services, langgraph.pick_dialect))
            resource.add(endpoint, dialect)
    sockets = SocketResource(services, langgraph.pick_dialect)

    routes: list[BaseRoute] = []
    for prefix in PREFIXES:
        routes += [WebSocketRoute(prefix + path, sockets) for path in SOCKET_PATHS]
        routes += [Route(prefix + path, resources[path]) for path in sorted(resources, key=_precedence)]
    routes += console.routes()
    middleware = [Middleware(RequestIds), *services.gate.browsers.middleware()]
    app = Starlette(routes=routes, middleware=middleware, exception_handlers={404: _no_such_route})
    app.router.redirect_slashes = False
    return app


def _precedence(path: str) -> tuple[bool, list[bool]]:
    """Routes are tried in turn: the busiest come first, and `/runs/search` before `/runs/{run_id}`."""
    return not path.startswith("/threads"), [segment.startswith("{") for segment in path.split("/")]


async def _no_such_route(request: Request, error: Exception) -> Response:
    return error_body(404, "not_found", "there is no such route; /openapi.json lists them", {})
