"""The streaming protocol over HTTP: an event stream, and commands beside it."""

from typing import Annotated, Any

from starlette.responses import Response

from gateway.auth.gate import Access
from gateway.commands import error_reply, execute, read_command, success_reply
from gateway.rest.schemas import shaped_like
from gateway.routing import Call, Routes
from gateway.streaming.sse import EventStream
from threadwire.protocol.commands import Subscribe, read_params
from threadwire.protocol.errors import InvalidArgument

routes = Routes()


@routes.add("POST /threads/{thread_id}/commands", Access.READ, follows_caller=True)
async def send_command(
    call: Call, thread_id: str, body: Annotated[Any, shaped_like("Command")]
) -> Annotated[Response, shaped_like("CommandReply")]:
    """Send a command. A refused one is answered with status 200 and the protocol's error."""
    try:
        command = read_command(body)
        reply = success_reply(command, await execute(call, thread_id, command), call.dialect)
    except Exception as error:
        reply = error_reply(body, error, call.dialect)
    return Response(reply, media_type="application/json")


@routes.add("POST /threads/{thread_id}/stream", Access.READ)
async def stream_events(
    call: Call, thread_id: str, body: Annotated[dict[str, Any], shaped_like("Subscribe")]
) -> EventStream:
    """Subscribe to a thread's events, from `Last-Event-ID`, from `since`, or from the start of its newest run."""
    wanted = read_params(body, Subscribe)
    return EventStream(call, thread_id, wanted.filter, call.cursor or wanted.cursor)


@routes.add("GET /threads/{thread_id}/stream", Access.READ)
async def open_socket(call: Call, thread_id: str) -> None:
    """Upgrade to a WebSocket, for commands and events."""
    raise InvalidArgument("this route needs a WebSocket upgrade; POST to it for server-sent events")
