"""Searching and counting threads."""

import re
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

import msgspec

from gateway.auth.gate import Access
from gateway.langgraph.listing import Listing, Shown, all_ids, choose
from gateway.langgraph.threads import Ids, show_thread
from gateway.operations.threads import with_states
from gateway.routing import Call, Routes
from threadwire.protocol.codec import decode, encode
from threadwire.protocol.commands import Closed
from threadwire.protocol.errors import InvalidArgument
from threadwire.protocol.ids import Name, parse_id
from threadwire.protocol.threads import ThreadRecord, ThreadStatus

routes = Routes()

_PATH = re.compile(r"(values|metadata|interrupts)(\.[^.\[\]]+|\[-?[0-9]{1,9}\])*")
_STEP = re.compile(r"\[(-?[0-9]+)\]|([^.\[\]]+)")


class ThreadCount(Closed, kw_only=True):
    metadata: dict[str, Any] | None = None
    values: dict[str, Any] | None = None
    status: ThreadStatus | None = None


class SdkThreadSearch(Listing, kw_only=True):
    metadata: dict[str, Any] | None = None
    values: dict[str, Any] | None = None
    status: ThreadStatus | None = None
    ids: Ids | None = None
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] | None = None
    extract: Annotated[dict[Name, Name], msgspec.Meta(max_length=10)] | None = None


@routes.add("POST /threads/search", Access.READ)
async def search_threads(call: Call, body: SdkThreadSearch) -> AsyncIterator[Shown]:
    """List threads, newest first. Each given field of `metadata` and `values` must be equal."""
    paths = body.extract or {}
    if not all(map(_PATH.fullmatch, paths.values())):
        raise InvalidArgument("each path in extract must look like values.messages[-1].content")
    threads = call.data.threads.each(await _find(call, body))
    if not body.select or "values" in body.select or any(path.startswith("values") for path in paths.values()):
        found = (show_thread(thread, state) async for thread, state in with_states(call, threads))
    else:
        found = (show_thread(thread) async for thread in threads)
    async for shown in found:
        yield choose(shown, body.select) | _extract(shown, paths)


@routes.add("POST /threads/count", Access.READ)
async def count_threads(call: Call, body: ThreadCount) -> int:
    """Count the threads that a search would find."""
    return await call.data.threads.search(body.metadata, body.values, body.status).count()


async def _find(call: Call, body: SdkThreadSearch) -> list[str]:
    threads, sort_by = call.data.threads, body.sort_by or "created_at"
    search = threads.search(body.metadata, body.values, body.status)
    if body.ids is not None:
        matches = _named(call, body, body.ids)
    elif sort_by in ("created_at", "updated_at"):
        ordered = search.ids if sort_by == "created_at" else search.ids_by_use
        return await ordered(body.limit, body.offset, ascending=body.ascending)
    else:
        matches = threads.each(await all_ids(search, "sort_by"))
    return await body.page_of_ids((show_thread(thread) async for thread in matches), "thread_id", sort_by)


def _named(call: Call, body: SdkThreadSearch, ids: list[str]) -> AsyncIterator[ThreadRecord]:
    matches = (
        thread
        async for thread in call.data.threads.each(list(dict.fromkeys(parse_id(given, "ids") for given in ids)))
        if body.status in (None, thread.status) and (body.metadata or {}).items() <= thread.metadata.items()
    )
    if not (wanted := body.values):
        return matches
    return (
        thread
        async for thread, state in with_states(call, matches)
        if all(key in state.values and decode(state.values[key]) == value for key, value in wanted.items())
    )


def _extract(shown: Shown, paths: dict[str, str]) -> Shown:
    if not paths:
        return {}
    thread = decode(encode(shown))
    return {"extracted": {alias: _follow(thread, path) for alias, path in paths.items()}}


def _follow(value: Any, path: str) -> Any:
    for index, key in _STEP.findall(path):
        if key:
            value = value.get(key) if isinstance(value, dict) else None
        else:
            value = value[int(index)] if isinstance(value, list) and -len(value) <= int(index) < len(value) else None
    return value
