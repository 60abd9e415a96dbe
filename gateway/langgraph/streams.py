"""The SDKs' event streams: the streaming protocol's, a run's and a thread's."""

from collections.abc import AsyncIterator
from typing import Literal
from urllib.parse import urlencode

import msgspec

from gateway.auth.gate import Access
from gateway.langgraph.detection import STREAM_PATH
from gateway.langgraph.listing import listed
from gateway.langgraph.messages import show_values
from gateway.langgraph.modes import Mode, Place, RunPresenter, ThreadPresenter, View
from gateway.langgraph.results import run_path
from gateway.langgraph.run_requests import SdkRunCreate, view_of
from gateway.langgraph.runs import start
from gateway.operations.runs import get_run
from gateway.rest.streams import stream_events
from gateway.routing import Call, Routes
from gateway.streaming.sse import EventStream, RunStream
from threadwire.protocol.codec import convert, encode
from threadwire.protocol.errors import InvalidArgument
from threadwire.protocol.events import Batch, Cursor, Event
from threadwire.protocol.filters import Filter
from threadwire.protocol.ids import Name
from threadwire.protocol.runs import RunRecord
from threadwire.storage.states import decode_checkpoint

routes = Routes()
routes.add(f"POST {STREAM_PATH}", Access.READ)(stream_events)

_FROM_THE_START = ("-1", "-", "0", "0-0")
_THREAD_MODES = {
    "run_modes": ("values", "updates", "messages-tuple", "custom", "lifecycle"),
    "lifecycle": ("lifecycle",),
    "state_update": ("state_update",),
}

ThreadMode = Literal["run_modes", "lifecycle", "state_update"]


@routes.add("POST /runs/stream", Access.WRITE)
@routes.add("POST /threads/{thread_id}/runs/stream", Access.WRITE)
async def create_and_stream(call: Call, body: SdkRunCreate, thread_id: str | None = None) -> RunStream:
    """Start a run and stream it."""
    place = _last_place(call)
    return await _stream_run(call, await start(call, body, thread_id), body.view, place, body.on_disconnect == "cancel")


@routes.add("GET /runs/{run_id}/stream", Access.READ)
@routes.add("GET /threads/{thread_id}/runs/{run_id}/stream", Access.READ)
async def join_run_stream(
    call: Call,
    run_id: str,
    thread_id: str | None = None,
    stream_mode: list[str] | None = None,
    cancel_on_disconnect: bool = False,
    checkpoint_id: Name | None = None,
) -> RunStream:
    """Stream a run from `Last-Event-ID`, from one of its checkpoints, or from its start."""
    run = await get_run(call, run_id, thread_id)
    view = view_of(run)
    view = View(tuple(_read_modes(stream_mode, list[Mode])) or view.modes, view.subgraphs)
    place = _last_place(call) or (await _find_checkpoint(call, run, checkpoint_id) if checkpoint_id else None)
    return await _stream_run(call, run, view, place, cancel_on_disconnect)


@routes.add("GET /threads/{thread_id}/stream", Access.READ)
async def join_thread_stream(
    call: Call, thread_id: str, stream_mode: list[str] | None = None, stream_modes: list[str] | None = None
) -> EventStream:
    """Stream a thread's runs, from `Last-Event-ID`, or else from the start of its active run or its next."""
    modes = _read_modes(stream_mode or stream_modes, list[ThreadMode]) or ["run_modes"]
    view = View(tuple(mode for name in modes for mode in _THREAD_MODES[name]))
    thread = await call.data.threads.get(thread_id)
    presenter, log = ThreadPresenter(view, thread.id, "", {}), call.data.log(thread.id)
    greeting = b""
    if place := _last_place(call):
        following = (await log.read(place.cursor.seq)).batches
        run_id = following[0].run_id if following else thread.run_id
        if run := await call.data.runs.find(run_id) if run_id else None:
            greeting = await _resume(call, run, presenter, view.filter, place)
    elif call.request.headers.get("last-event-id"):
        place = Place(Cursor(0))
    else:
        page = await log.read(None, with_state=True)
        place = Place(Cursor(page.run_from) if page.active else page.end)
    headers = {"location": f"/threads/{thread.id}/stream?{urlencode({'stream_mode': modes}, doseq=True)}"}
    # An id ahead of any event, so that a client that is cut off before the first misses nothing.
    greeting += place.mark()
    return EventStream(
        call, thread.id, view.filter, place.cursor, presenter=presenter, headers=headers, greeting=greeting
    )


async def _stream_run(call: Call, run: RunRecord, view: View, place: Place | None, cancel: bool) -> RunStream:
    presenter = RunPresenter(view, run.thread_id, run.id, run.spec.labels, run.spec.output_keys)
    if place:
        greeting = await _resume(call, run, presenter, view.filter, place)
    else:
        place = Place(Cursor(run.after_seq))
        greeting = presenter.greeting() + place.mark()
    query = urlencode({"stream_mode": view.modes, "cancel_on_disconnect": int(cancel)}, doseq=True)
    return RunStream(
        call,
        run,
        view.filter,
        place.cursor,
        cancel_on_disconnect=cancel,
        presenter=presenter,
        headers={"content-location": run_path(run), "location": f"{run_path(run)}/stream?{query}"},
        greeting=greeting,
    )


async def _resume(call: Call, run: RunRecord, presenter: RunPresenter, wanted: Filter, place: Place) -> bytes:
    """Bring `presenter` to where its client left off. Returns what the client must be told first."""
    presenter.resumes_at, reader = place, None
    async for batch, seq, event in _events_of(call, run):
        if seq > place.cursor.seq:
            break
        if wanted.matches(event.channel, event.namespace):
            reader = reader or call.data.threads.reader(run.thread_id, batch.generation)
            if event.refers_to_messages:
                event.data = msgspec.Raw(await reader.expand(bytes(event.data)))
            presenter.recall(batch, seq, event)
    if reader and presenter.checkpoint:
        presenter.values = msgspec.Raw(encode(show_values(await reader.read(presenter.checkpoint))))
    return b"".join(part + b"\n" for part in presenter.messages.doubt())


async def _find_checkpoint(call: Call, run: RunRecord, checkpoint_id: str) -> Place | None:
    """Where the run saved that checkpoint, unless a message was under way there, whose start the client would lack."""
    open_messages: set[str] = set()
    async for batch, seq, event in _events_of(call, run):
        if event.message_id:
            ends = bytes(event.data).startswith((b'{"event":"message-finish"', b'{"event":"error"'))
            (open_messages.discard if ends else open_messages.add)(event.message_id)
        elif event.refers_to_state and decode_checkpoint(event.data).id == checkpoint_id:
            return None if open_messages else Place(Cursor(seq, batch.nonce))
    return None


async def _events_of(call: Call, run: RunRecord) -> AsyncIterator[tuple[Batch, int, Event]]:
    """Those that the log still has."""
    log, after = call.data.log(run.thread_id), run.after_seq
    while after < (run.ended_seq or after + 1) and (batches := (await log.read(after)).batches):
        for batch in batches:
            if batch.run_id in (run.id, run.absorbed_by):
                events = (event for entry in batch.events or () for event in entry.split())
                for seq, event in enumerate(events, batch.first):
                    yield batch, seq, event
        after = batches[-1].last


def _last_place(call: Call) -> Place | None:
    event_id = call.request.headers.get("last-event-id")
    return Place.from_event_id(event_id) if event_id and event_id not in _FROM_THE_START else None


def _read_modes(parameter: list[str] | None, kind: type) -> list[str]:
    try:
        modes: list[str] = convert(listed(parameter), kind)
    except InvalidArgument as error:
        raise InvalidArgument(f"stream_mode: {error}") from None
    return modes
