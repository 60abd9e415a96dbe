"""Runs: in the background, awaited or streamed; at `/runs`, and under their thread."""

from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

import msgspec

from gateway.auth.gate import Access
from gateway.operations import continuing, runs
from gateway.rest.paging import Limit, Offset, Paged
from gateway.routing import Call, Routes
from gateway.streaming.sse import RunStream
from threadwire.protocol.commands import Closed
from threadwire.protocol.errors import InvalidArgument
from threadwire.protocol.events import Cursor
from threadwire.protocol.filters import Filter
from threadwire.protocol.ids import Name, Uuid, parse_id
from threadwire.protocol.runs import CancelAction, Duration, RunRecord, RunSpec, Strategy
from threadwire.protocol.views import MESSAGES, Run, RunWaitResponse, Status, messages_of

routes = Routes()

StreamMode = Literal["values", "messages", "updates", "custom"]


class RunCreate(Closed, kw_only=True):
    thread_id: Uuid | None = None
    agent_id: Name | None = None
    input: Any = None
    messages: Annotated[list[Any], MESSAGES] | None = None
    answers: Annotated[dict[Name, Any], msgspec.Meta(max_length=1000, description="Responses, by interrupt id.")] = {}
    metadata: dict[str, Any] = {}
    config: dict[str, Any] = {}
    webhook: Annotated[str, msgspec.Meta(min_length=1, max_length=65536)] | None = None
    on_completion: Literal["delete", "keep"] | None = None
    on_disconnect: Literal["cancel", "continue"] = "cancel"
    if_not_exists: Literal["create", "reject"] = "reject"
    stream_mode: StreamMode | list[StreamMode] = "values"
    multitask_strategy: Strategy = "enqueue"
    timeout: Duration | None = None


class RunSearchRequest(Paged, kw_only=True):
    metadata: dict[str, Any] | None = None
    status: Status | None = None
    thread_id: Uuid | None = None
    agent_id: str | None = None


@routes.add("POST /runs", Access.WRITE)
@routes.add("POST /threads/{thread_id}/runs", Access.WRITE)
async def create_run(call: Call, body: RunCreate, thread_id: str | None = None) -> Run:
    """Start a run in the background."""
    return Run.of(await _start(call, body, thread_id))


@routes.add("POST /runs/wait", Access.WRITE)
@routes.add("POST /threads/{thread_id}/runs/wait", Access.WRITE)
async def create_and_wait(call: Call, body: RunCreate, thread_id: str | None = None) -> RunWaitResponse:
    """Start a run and wait for its result."""
    return await _wait(call, await _start(call, body, thread_id), body.on_disconnect == "cancel")


@routes.add("POST /runs/stream", Access.WRITE)
@routes.add("POST /threads/{thread_id}/runs/stream", Access.WRITE)
async def create_and_stream(call: Call, body: RunCreate, thread_id: str | None = None) -> RunStream:
    """Start a run and stream its events."""
    run = await _start(call, body, thread_id)
    return _stream(call, run, call.cursor or Cursor(run.after_seq), body.on_disconnect == "cancel")


@routes.add("POST /runs/search", Access.READ)
async def search_runs(call: Call, body: RunSearchRequest) -> AsyncIterator[Run]:
    """List runs, newest first."""
    thread = None if body.thread_id is None else await call.data.threads.get(parse_id(body.thread_id, "thread_id"))
    ids = await call.data.runs.search(body.metadata, body.status, thread, body.agent_id).ids(body.limit, body.offset)
    async for run in call.data.runs.each(ids):
        yield Run.of(run)


@routes.add("GET /threads/{thread_id}/runs", Access.READ)
def list_runs(
    call: Call, thread_id: str, limit: Limit = 10, offset: Offset = 0, status: Status | None = None
) -> AsyncIterator[Run]:
    """List a thread's runs, newest first."""
    return search_runs(call, RunSearchRequest(thread_id=thread_id, status=status, limit=limit, offset=offset))


@routes.add("GET /runs/{run_id}", Access.READ)
@routes.add("GET /threads/{thread_id}/runs/{run_id}", Access.READ)
async def get_run(call: Call, run_id: str, thread_id: str | None = None) -> Run:
    """Get a run."""
    return Run.of(await runs.get_run(call, run_id, thread_id))


@routes.add("GET /runs/{run_id}/wait", Access.READ)
@routes.add("GET /threads/{thread_id}/runs/{run_id}/wait", Access.READ)
async def wait_for_run(call: Call, run_id: str, thread_id: str | None = None) -> RunWaitResponse:
    """Wait for a run's result."""
    return await _wait(call, await runs.get_run(call, run_id, thread_id), cancel_on_disconnect=False)


@routes.add("GET /runs/{run_id}/stream", Access.READ)
@routes.add("GET /threads/{thread_id}/runs/{run_id}/stream", Access.READ)
async def join_run(call: Call, run_id: str, thread_id: str | None = None) -> RunStream:
    """Stream a run's events from now on, or after `Last-Event-ID`; 0 is its start."""
    return _stream(call, await runs.get_run(call, run_id, thread_id), call.cursor, cancel_on_disconnect=False)


@routes.add("POST /runs/{run_id}/cancel", Access.WRITE)
@routes.add("POST /threads/{thread_id}/runs/{run_id}/cancel", Access.WRITE)
async def cancel_run(
    call: Call, run_id: str, thread_id: str | None = None, wait: bool = False, action: CancelAction = "interrupt"
) -> None:
    """Cancel a run. `rollback` also deletes it, and returns its thread to the state before it."""
    run = await runs.get_run(call, run_id, thread_id)
    await call.data.runs.cancel(run.id, action, "cancelled")
    if wait:
        await runs.wait_for_run(call, run)


@routes.add("DELETE /runs/{run_id}", Access.WRITE)
@routes.add("DELETE /threads/{thread_id}/runs/{run_id}", Access.WRITE)
async def delete_run(call: Call, run_id: str, thread_id: str | None = None) -> None:
    """Delete a run that has finished."""
    run = await runs.get_run(call, run_id, thread_id)
    if not run.finished:
        raise InvalidArgument("this run has not finished; cancel it first")
    await call.data.runs.delete(run.id)


async def _start(call: Call, body: RunCreate, thread_id: str | None) -> RunRecord:
    if body.thread_id is not None:
        named = parse_id(body.thread_id, "thread_id")
        if thread_id not in (None, named):
            raise InvalidArgument("thread_id in the body differs from the one in the path")
        thread_id = named
    run_input = body.input
    if body.messages is not None:
        if not isinstance(run_input, dict | None) or "messages" in (run_input or {}):
            raise InvalidArgument("with messages, input must be an object that has no messages of its own")
        run_input = {**(run_input or {}), "messages": body.messages}
    spec = RunSpec(
        agent_id=body.agent_id or "",
        input=run_input,
        answers=body.answers,
        config=body.config,
        metadata=body.metadata,
        options={} if body.stream_mode == "values" else {"stream_mode": body.stream_mode},
        multitask_strategy=body.multitask_strategy,
        on_completion=body.on_completion or ("keep" if thread_id else "delete"),
        webhook=body.webhook,
        timeout=body.timeout,
    )
    if body.answers:
        return await _answer(call, spec, thread_id)
    create_thread = body.if_not_exists == "create"
    return await runs.start_run(call, thread_id, spec, create_thread=create_thread, idempotency=call.idempotency)


async def _answer(call: Call, spec: RunSpec, thread_id: str | None) -> RunRecord:
    if not thread_id or spec.input is not None or spec.multitask_strategy != "enqueue":
        raise InvalidArgument("answers need a thread_id, and go with no input, messages or multitask_strategy")
    thread = await call.data.threads.get(thread_id)
    if spec.agent_id not in ("", thread.agent_id):
        raise InvalidArgument(f"agent_id must be {thread.agent_id!r}, whose questions these are")
    return await continuing.continue_thread(call, thread, spec, call.idempotency)


async def _wait(call: Call, run: RunRecord, cancel_on_disconnect: bool) -> RunWaitResponse:
    shown = Run.of(await runs.wait_while_connected(call, run, call.outlet, cancel_on_disconnect=cancel_on_disconnect))
    state = (await call.data.runs.result(run.id)).only(run.spec.output_keys)
    return RunWaitResponse(shown, shown.status, state.raw_values(), messages_of(state))


def _stream(call: Call, run: RunRecord, cursor: Cursor | None, cancel_on_disconnect: bool) -> RunStream:
    modes = run.spec.options.get("stream_mode", "values")
    modes = [modes] if isinstance(modes, str) else modes
    # Whatever the mode, a client has to learn how the run ended and what it asks.
    wanted = Filter((*modes, "lifecycle", "input", "custom:threadwire.run_ended", "custom:threadwire.retry"))
    headers = {"content-location": f"/runs/{run.id}", "location": f"/runs/{run.id}/stream"}
    return RunStream(call, run, wanted, cursor, cancel_on_disconnect=cancel_on_disconnect, headers=headers)
