"""Runs, as the SDKs create, await, list and cancel them. Their streams are in streams.py."""

import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

import msgspec
from starlette.responses import Response

from gateway.auth.gate import Access
from gateway.langgraph.catalog import default_assistant_id
from gateway.langgraph.listing import Shown, choose, listed
from gateway.langgraph.results import RunResult, run_path
from gateway.langgraph.run_requests import SdkRunCreate, read_run, view_of
from gateway.langgraph.threads import Ids
from gateway.operations import runs
from gateway.rest.paging import Limit, Offset
from gateway.routing import Call, Routes, json_response
from threadwire.protocol.commands import Closed, read_params
from threadwire.protocol.errors import InvalidArgument, NoSuchRun, ThreadwireError
from threadwire.protocol.ids import Name, Uuid, parse_id
from threadwire.protocol.runs import CancelAction, RunRecord, RunStatus
from threadwire.protocol.times import to_datetime
from threadwire.storage.portions import WRITES_AT_ONCE, collect, in_portions, sliced
from threadwire.storage.runs import Idempotency
from threadwire.storage.search import EVERY

routes = Routes()


class BatchedRun(SdkRunCreate, kw_only=True):
    thread_id: Uuid | None = None


class RunsCancel(Closed, kw_only=True):
    thread_id: Uuid | None = None
    run_ids: Ids | None = None
    status: Literal["pending", "running", "all"] | None = None


async def start(call: Call, body: SdkRunCreate, thread_id: str | None) -> RunRecord:
    async def accept() -> RunRecord:
        spec, create_thread = await read_run(call, body, thread_id), body.if_not_exists == "create"
        return await runs.start_run(call, thread_id, spec, create_thread=create_thread, idempotency=call.idempotency)

    return await runs.unless_repeated(call, thread_id, call.idempotency, accept)


@routes.add("POST /runs", Access.WRITE)
@routes.add("POST /threads/{thread_id}/runs", Access.WRITE)
async def create_run(call: Call, body: SdkRunCreate, thread_id: str | None = None) -> Response:
    """Start a run in the background."""
    run = await start(call, body, thread_id)
    return json_response(show_run(run), headers={"content-location": run_path(run)})


@routes.add("POST /runs/batch", Access.WRITE)
async def create_runs(call: Call, body: Annotated[list[dict[str, Any]], msgspec.Meta(max_length=1000)]) -> list[Shown]:
    """Start several runs in the background, in order. None starts unless all are well formed."""
    checked = []
    # The JS SDK sends these with its own camelCase keys.
    for request in (read_params(given, BatchedRun) for given in body):
        thread_id = None if request.thread_id is None else parse_id(request.thread_id, "thread_id")
        spec = await runs.check_run(call, await read_run(call, request, thread_id))
        checked.append((thread_id, spec, request.if_not_exists == "create"))
    started: list[RunRecord] = []
    for thread_id, spec, create in checked:
        once = call.idempotency and Idempotency(f"{call.idempotency.key}\n{len(started)}", body[len(started)])
        try:
            started.append(await runs.start_run(call, thread_id, spec, create_thread=create, idempotency=once))
        except ThreadwireError as refusal:
            refusal.args = (f"{refusal}; the first {len(started)} runs of the batch have started",)
            raise
    return list(map(show_run, started))


@routes.add("POST /runs/wait", Access.WRITE)
@routes.add("POST /threads/{thread_id}/runs/wait", Access.WRITE)
async def create_and_wait(call: Call, body: SdkRunCreate, thread_id: str | None = None) -> RunResult:
    """Start a run and wait for its values."""
    return RunResult(call, await start(call, body, thread_id), body.on_disconnect == "cancel")


@routes.add("GET /threads/{thread_id}/runs/{run_id}/join", Access.READ)
async def join_run(call: Call, thread_id: str, run_id: str, cancel_on_disconnect: bool = False) -> RunResult:
    """Wait for a run's values."""
    return RunResult(call, await runs.get_run(call, run_id, thread_id), cancel_on_disconnect)


@routes.add("GET /threads/{thread_id}/runs", Access.READ)
async def list_runs(
    call: Call,
    thread_id: str,
    limit: Limit = 10,
    offset: Offset = 0,
    status: RunStatus | None = None,
    select: list[str] | None = None,
) -> AsyncIterator[Shown]:
    """List a thread's runs, newest first."""
    thread = await call.data.threads.get(thread_id)
    if status:
        # The index has running runs as pending, and those that paused as interrupted.
        indexed = {"running": "pending", "success": None}.get(status, status)
        candidates = call.data.runs.each(await call.data.runs.search(status=indexed, thread=thread).ids(EVERY))
        found = sliced((run async for run in candidates if _status(run) == status), offset, limit)
    else:
        found = call.data.runs.each(await call.data.runs.search(thread=thread).ids(limit, offset))
    async for run in found:
        yield choose(show_run(run), listed(select))


@routes.add("GET /runs/{run_id}", Access.READ)
@routes.add("GET /threads/{thread_id}/runs/{run_id}", Access.READ)
async def get_run(call: Call, run_id: str, thread_id: str | None = None) -> Shown:
    """Get a run."""
    return show_run(await runs.get_run(call, run_id, thread_id))


@routes.add("POST /threads/{thread_id}/runs/{run_id}/cancel", Access.WRITE)
async def cancel_run(
    call: Call,
    thread_id: str,
    run_id: str,
    wait: bool = False,
    action: CancelAction = "interrupt",
    reason: Name = "cancelled",
) -> None:
    """Cancel a run. `rollback` also returns its thread to the state before it."""
    run = await runs.get_run(call, run_id, thread_id)
    await call.data.runs.cancel(run.id, action, reason)
    if wait:
        await runs.wait_for_run(call, run)


@routes.add("POST /runs/cancel", Access.WRITE)
async def cancel_runs(call: Call, body: RunsCancel, action: CancelAction = "interrupt") -> None:
    """Cancel the runs named, or those with a status."""
    thread_id = None if body.thread_id is None else parse_id(body.thread_id, "thread_id")
    if (body.run_ids is None) == (body.status is None):
        raise InvalidArgument("give either run_ids or status")
    if body.run_ids is not None:
        found = in_portions(lambda run_id: runs.get_run(call, run_id, thread_id), body.run_ids)
    else:
        thread = await call.data.threads.get(thread_id) if thread_id else None
        found = call.data.runs.each(await call.data.runs.search(status="pending", thread=thread).ids(EVERY))
    statuses = {run.id: run.status async for run in found if body.status in (None, "all", run.status)}

    async def cancel(run_id: str) -> None:
        with contextlib.suppress(NoSuchRun):
            await call.data.runs.cancel(run_id, action, "cancelled")

    # Those that wait go first, or the end of an active run would start one of them.
    for status in ("pending", "running"):
        await collect(in_portions(cancel, [key for key in statuses if statuses[key] == status], WRITES_AT_ONCE))


def show_run(run: RunRecord) -> Shown:
    spec, view = run.spec, view_of(run)
    labels = spec.labels or {"graph_id": spec.agent_id, "assistant_id": default_assistant_id(spec.agent_id)}
    command = {"resume": spec.answers or spec.options.get("resume"), "update": spec.update, "goto": spec.goto}
    return {
        "run_id": run.id,
        "thread_id": run.thread_id,
        "assistant_id": labels["assistant_id"],
        "status": _status(run),
        "cancel_reason": run.reason if run.status == "interrupted" else None,
        "error": None if run.status == "interrupted" else run.reason,
        "created_at": to_datetime(run.created_at),
        "updated_at": to_datetime(run.updated_at),
        "metadata": labels | spec.metadata,
        "multitask_strategy": spec.multitask_strategy,
        "kwargs": {
            "input": spec.input,
            "command": {key: value for key, value in command.items() if value is not None} or None,
            "config": spec.config,
            "context": spec.context,
            "stream_mode": view.modes,
            "subgraphs": view.subgraphs,
            "interrupt_before": spec.options.get("interrupt_before"),
            "interrupt_after": spec.options.get("interrupt_after"),
            "webhook": spec.webhook,
            "temporary": spec.on_completion == "delete",
        },
    }


def _status(run: RunRecord) -> RunStatus:
    """To the SDKs a run that paused has succeeded; only its thread is interrupted."""
    return "success" if run.status == "interrupted" and not run.reason else run.status
