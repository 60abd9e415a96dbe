"""Crons: runs on a schedule. Workers start them."""

import math
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec

from gateway.auth.gate import Access
from gateway.langgraph.catalog import default_assistant_id, get_assistant
from gateway.langgraph.listing import Listing, Shown, all_ids, choose
from gateway.langgraph.run_requests import RunSettings, read_settings
from gateway.operations.runs import check_run
from gateway.routing import Call, Routes
from threadwire.protocol.codec import convert
from threadwire.protocol.commands import Closed
from threadwire.protocol.crons import Cron
from threadwire.protocol.errors import Conflict, InvalidArgument, NoSuchAgent, NoSuchAssistant
from threadwire.protocol.ids import Name, Uuid, new_id, parse_id
from threadwire.protocol.runs import RunSpec, has_messages
from threadwire.protocol.times import LATEST, now, to_datetime
from threadwire.storage.search import Search

routes = Routes()


class CronCreate(RunSettings, kw_only=True):
    schedule: Annotated[str, msgspec.Meta(max_length=1024)]
    timezone: Name | None = None
    end_time: datetime | None = None
    enabled: bool | None = None
    on_run_completed: Literal["delete", "keep"] | None = None


class CronCount(Closed, kw_only=True):
    assistant_id: Name | None = None
    thread_id: Uuid | None = None
    metadata: dict[str, Any] | None = None
    enabled: bool | None = None


class CronSearch(Listing, kw_only=True):
    assistant_id: Name | None = None
    thread_id: Uuid | None = None
    metadata: dict[str, Any] | None = None
    enabled: bool | None = None
    sort_by: (
        Literal["cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"] | None
    ) = None


@routes.add("POST /runs/crons", Access.WRITE)
@routes.add("POST /threads/{thread_id}/runs/crons", Access.WRITE)
async def create_cron(call: Call, body: CronCreate, thread_id: str | None = None) -> Shown:
    """Start a run at each tick of a schedule: on one thread, or each on a new one."""
    thread = await call.data.threads.get(thread_id) if thread_id else None
    blank = Cron(
        id=new_id(),
        schedule="",
        spec=RunSpec(agent_id="", user=call.data.scope.user),
        thread_id=thread_id,
        thread_generation=thread.generation if thread else None,
        request={},
        owner=call.data.scope.user,
        created_at=now(),
        updated_at=now(),
    )
    cron = await _plan(call, blank, call.json)
    if cron.enabled and not cron.due_at:
        raise InvalidArgument("schedule has no tick between now and end_time")
    await call.data.crons.create(cron)
    return _show(cron)


@routes.add("PATCH /runs/crons/{cron_id}", Access.WRITE)
async def patch_cron(call: Call, cron_id: str, body: dict[str, Any]) -> Shown:
    """Change any field that a cron was created with. `metadata` is merged."""
    old = await call.data.crons.get(parse_id(cron_id, "cron_id"))
    request = old.request | body
    if isinstance(body.get("metadata"), dict):
        request["metadata"] = (old.request.get("metadata") or {}) | body["metadata"]
    new = await _plan(call, old, request)

    def replace(current: Cron) -> Cron:
        if current.request != old.request:
            raise Conflict("another request changed this cron at the same time; try again")
        # A tick that is due is not lost to a change that leaves the schedule as it was.
        same = (new.schedule, new.timezone, new.enabled) == (old.schedule, old.timezone, old.enabled)
        keeps = same and current.due_at and current.due_at <= (new.ends_at or math.inf)
        return msgspec.structs.replace(new, due_at=current.due_at) if keeps else new

    return _show(await call.data.crons.change(old.id, replace))


@routes.add("GET /runs/crons/{cron_id}", Access.READ)
async def get_cron(call: Call, cron_id: str) -> Shown:
    """Get a cron."""
    return _show(await call.data.crons.get(parse_id(cron_id, "cron_id")))


@routes.add("DELETE /runs/crons/{cron_id}", Access.WRITE)
async def delete_cron(call: Call, cron_id: str) -> None:
    """Delete a cron. Runs that it has started go on."""
    await call.data.crons.delete(parse_id(cron_id, "cron_id"))


@routes.add("POST /runs/crons/search", Access.READ)
async def search_crons(call: Call, body: CronSearch) -> AsyncIterator[Shown]:
    """List crons, newest first."""
    crons, search = call.data.crons, await _search(call, body)
    if body.sort_by and body.sort_by != "created_at":
        matches = crons.each(await all_ids(search, "sort_by"))
        ids = await body.page_of_ids((_show(cron) async for cron in matches), "cron_id", body.sort_by)
    else:
        ids = await search.ids(body.limit, body.offset, ascending=body.ascending)
    async for cron in crons.each(ids):
        yield choose(_show(cron), body.select)


@routes.add("POST /runs/crons/count", Access.READ)
async def count_crons(call: Call, body: CronCount) -> int:
    """Count the crons that a search would find."""
    return await (await _search(call, body)).count()


async def _plan(call: Call, old: Cron, request: dict[str, Any]) -> Cron:
    body = convert(request, CronCreate)
    if body.starting_point:
        raise InvalidArgument("a cron cannot start from a checkpoint")
    if old.thread_id and body.on_run_completed == "delete":
        raise InvalidArgument("on_run_completed cannot be delete for a cron that has a thread")
    spec = await check_run(call, await read_settings(call, body))
    if (await call.agents.get(spec.agent_id)).info.kind == "native" and has_messages(spec.input):
        # The check gave each message an id, under which every tick's would replace the last one's.
        spec.input["messages"] = [{**message, "id": None} for message in spec.input["messages"]]
    assistant_id = spec.labels["assistant_id"]
    ends = body.end_time and body.end_time.replace(tzinfo=body.end_time.tzinfo or UTC)
    cron = msgspec.structs.replace(
        old,
        schedule=body.schedule,
        timezone=body.timezone,
        enabled=body.enabled is not False,
        ends_at=min(max(round(ends.timestamp() * 1000), 1), LATEST) if ends else None,
        spec=msgspec.structs.replace(
            spec,
            config=body.config or {},
            context=body.context or {},
            metadata=(body.metadata or {}) | {"cron_id": old.id},
            user=old.spec.user,
            on_completion=body.on_run_completed or ("keep" if old.thread_id else "delete"),
        ),
        assistant_id=None if assistant_id == default_assistant_id(spec.agent_id) else assistant_id,
        request=request,
        updated_at=now(),
    )
    cron.due_at = cron.tick_after(now())
    return cron


async def _search(call: Call, wanted: CronCount | CronSearch) -> Search:
    thread_id = None if wanted.thread_id is None else parse_id(wanted.thread_id, "thread_id")
    try:
        assistant_id = wanted.assistant_id and (await get_assistant(call, wanted.assistant_id)).id
    except (NoSuchAgent, NoSuchAssistant):
        assistant_id = wanted.assistant_id
    return call.data.crons.search(wanted.metadata, assistant_id, thread_id, wanted.enabled)


def _show(cron: Cron) -> Shown:
    return {
        "cron_id": cron.id,
        "assistant_id": cron.spec.labels["assistant_id"],
        "thread_id": cron.thread_id,
        "user_id": cron.owner,
        "schedule": cron.schedule,
        "timezone": cron.timezone,
        "enabled": cron.enabled,
        "end_time": to_datetime(cron.ends_at) if cron.ends_at else None,
        "next_run_date": to_datetime(cron.due_at) if cron.due_at else None,
        "on_run_completed": None if cron.thread_id else cron.spec.on_completion,
        "last_refusal": cron.last_refusal,
        "payload": cron.request,
        "metadata": cron.request.get("metadata") or {},
        "created_at": to_datetime(cron.created_at),
        "updated_at": to_datetime(cron.updated_at),
        "now": to_datetime(now()),
    }
