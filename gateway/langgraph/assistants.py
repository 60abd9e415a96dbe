"""Assistants: saved, versioned configurations of an agent, and what the agent says of itself."""

from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

import msgspec
from starlette.responses import Response

from gateway.auth.gate import Access
from gateway.langgraph.catalog import default_assistant, default_assistant_id, get_assistant, is_default, may_use
from gateway.langgraph.listing import Listing, Shown, all_ids, choose
from gateway.langgraph.threads import delete_threads as delete_all
from gateway.lists import list_response
from gateway.rest.paging import Paged
from gateway.routing import Call, Routes
from threadwire.protocol.agents import AgentInfo
from threadwire.protocol.assistants import Assistant
from threadwire.protocol.codec import convert
from threadwire.protocol.commands import Closed
from threadwire.protocol.errors import Conflict, InvalidArgument, NoSuchAssistant, NoSuchNamespace, NotSupported
from threadwire.protocol.ids import Name, Uuid, new_id, parse_id
from threadwire.protocol.runs import RunConfig
from threadwire.protocol.times import now, to_datetime
from threadwire.storage.portions import READS_AT_ONCE, in_portions, sliced

routes = Routes()

PORTION = 500


class AssistantPatch(Closed, kw_only=True):
    graph_id: Name | None = None
    config: dict[str, Any] | None = None
    context: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    name: Name | None = None
    description: str | None = None


class AssistantCreate(AssistantPatch, kw_only=True):
    assistant_id: Uuid | None = None
    if_exists: Literal["raise", "do_nothing"] | None = None


class AssistantCount(Closed, kw_only=True):
    metadata: dict[str, Any] | None = None
    graph_id: str | None = None
    name: str | None = None


class AssistantSearch(Listing, kw_only=True):
    metadata: dict[str, Any] | None = None
    graph_id: str | None = None
    name: str | None = None
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] | None = None


class VersionSearch(Paged, kw_only=True):
    metadata: dict[str, Any] | None = None


class VersionChoice(Closed, kw_only=True):
    version: Annotated[int, msgspec.Meta(ge=1, le=2**31)]


@routes.add("POST /assistants", Access.WRITE)
async def create_assistant(call: Call, body: AssistantCreate) -> Shown:
    """Save a configuration of an agent."""
    assistant_id = new_id() if body.assistant_id is None else parse_id(body.assistant_id, "assistant_id")
    blank = Assistant(
        id=assistant_id,
        agent_id=(await call.agents.get(body.graph_id)).info.id,
        name="Untitled",
        owner=call.data.scope.user,
        created_at=now(),
        updated_at=now(),
    )
    assistant = _patched(blank, body)
    try:
        if any(default_assistant_id(info.id) == assistant_id for info in await call.agents.all()):
            raise Conflict(f"the assistant id {assistant_id} is that of an agent's default assistant")
        await call.data.assistants.create(assistant)
    except Conflict as taken:
        if body.if_exists != "do_nothing":
            raise
        try:
            assistant = await get_assistant(call, assistant_id)
        except NoSuchAssistant:
            raise taken from None
    return _show(assistant)


@routes.add("POST /assistants/search", Access.READ)
async def search_assistants(call: Call, body: AssistantSearch) -> Response:
    """List assistants, newest first. `name` matches any part of a name, in any case."""
    end, sort_by = body.offset + body.limit, body.sort_by or "created_at"
    found, total = await _find(call, body, end if sort_by == "created_at" else None, sort_by, body.ascending)
    headers = {"x-pagination-total": str(total)} | ({"x-pagination-next": str(end)} if end < total else {})

    async def show(listed: Shown) -> Shown | None:
        try:
            return choose(_show(await get_assistant(call, listed["assistant_id"])), body.select)
        except NoSuchAssistant:
            return None

    return await list_response(in_portions(show, body.page(found, sort_by)), headers=headers)


@routes.add("POST /assistants/count", Access.READ)
async def count_assistants(call: Call, body: AssistantCount) -> int:
    """Count the assistants that a search would find."""
    return (await _find(call, body, 0))[1]


@routes.add("GET /assistants/{assistant_id}", Access.READ)
async def read_assistant(call: Call, assistant_id: str) -> Shown:
    """Get an assistant. An agent's id names its default assistant."""
    return _show(await get_assistant(call, assistant_id))


@routes.add("PATCH /assistants/{assistant_id}", Access.WRITE)
async def patch_assistant(call: Call, assistant_id: str, body: AssistantPatch) -> Shown:
    """Make a new version. `metadata` is merged; the other fields are replaced."""
    assistant = await _get_saved(call, assistant_id)
    if body.graph_id:
        await call.agents.get(body.graph_id)

    def next_version(old: Assistant) -> Assistant:
        version = old.newest_version + 1
        return msgspec.structs.replace(_patched(old, body), version=version, newest_version=version, updated_at=now())

    return _show(await call.data.assistants.change(assistant.id, next_version))


@routes.add("DELETE /assistants/{assistant_id}", Access.WRITE)
async def delete_assistant(call: Call, assistant_id: str, delete_threads: bool = False) -> None:
    """Delete an assistant with its crons and, if asked, the threads that it ran on last."""
    assistant = await _get_saved(call, assistant_id)
    await call.data.assistants.delete(assistant.id)
    await call.data.crons.delete_all(call.data.crons.search(assistant_id=assistant.id))
    while delete_threads and (ids := await call.data.threads.search({"assistant_id": assistant.id}).ids(PORTION)):
        await delete_all(call, ids)


@routes.add("POST /assistants/{assistant_id}/versions", Access.READ)
async def list_versions(call: Call, assistant_id: str, body: VersionSearch) -> AsyncIterator[Shown]:
    """List an assistant's versions, newest first."""
    assistant = await get_assistant(call, assistant_id)
    unread = 0 if body.metadata else body.offset
    versions = _versions(call, assistant, assistant.newest_version - unread)
    found = (version async for version in versions if (body.metadata or {}).items() <= version.metadata.items())
    async for version in sliced(found, body.offset - unread, body.limit):
        yield _show(version) | {"created_at": to_datetime(version.updated_at)}


@routes.add("POST /assistants/{assistant_id}/latest", Access.WRITE)
async def choose_version(call: Call, assistant_id: str, body: VersionChoice) -> Shown:
    """Use one of an assistant's versions from now on."""
    assistant = await _get_saved(call, assistant_id)
    if not (found := await call.data.assistants.versions(assistant.id, body.version, body.version)):
        raise InvalidArgument(f"version must be at most {assistant.newest_version}")

    def go_back(old: Assistant) -> Assistant:
        return msgspec.structs.replace(found[0], newest_version=old.newest_version, updated_at=now())

    return _show(await call.data.assistants.change(assistant.id, go_back))


@routes.add("GET /assistants/{assistant_id}/schemas", Access.READ)
async def get_schemas(call: Call, assistant_id: str) -> Shown:
    """Get the JSON Schemas of an assistant's input, output, state and settings."""
    info = await _agent_of(call, assistant_id)
    exact: Shown = info.details.get("schemas", {})
    return {
        "graph_id": info.id,
        "input_schema": info.input_schema,
        "output_schema": info.output_schema,
        "state_schema": info.state_schema,
        "config_schema": info.config_schema,
        "context_schema": info.config_schema,
    } | exact


@routes.add("GET /assistants/{assistant_id}/graph", Access.READ)
async def get_graph(call: Call, assistant_id: str, xray: str = "false") -> Any:
    """Get a graph's nodes and edges; with `xray`, those of its subgraphs too."""
    info = await _agent_of(call, assistant_id)
    depth = {"true": "999", "false": "0"}.get(xray.lower(), xray)
    if not depth.isdecimal() or len(depth) > 3:
        raise InvalidArgument("xray must be true, false or a depth")
    if info.kind == "native":
        return _NATIVE_GRAPH
    if not (drawings := info.details.get("drawings")):
        raise NotSupported("this graph could not be drawn; its worker's log says why")
    return drawings[min(int(depth), len(drawings) - 1)]


@routes.add("GET /assistants/{assistant_id}/subgraphs", Access.READ)
@routes.add("GET /assistants/{assistant_id}/subgraphs/{namespace}", Access.READ)
async def get_subgraphs(call: Call, assistant_id: str, namespace: str | None = None, recurse: bool = False) -> Shown:
    """Get the schemas of a graph's subgraphs, by namespace."""
    info = await _agent_of(call, assistant_id)
    subgraphs: dict[str, Shown] = info.details.get("subgraphs", {})
    if namespace is None:
        names = [name for name in subgraphs if recurse or "|" not in name]
    elif namespace in subgraphs:
        names = [name for name in subgraphs if name == namespace or (recurse and name.startswith(f"{namespace}|"))]
    else:
        raise NoSuchNamespace(namespace)
    return {name: {"graph_id": info.id, **subgraphs[name]} for name in names}


# A native agent's events name these two nodes.
_NATIVE_GRAPH = {
    "nodes": [{"id": node} for node in ("__start__", "agent", "tools", "__end__")],
    "edges": [
        {"source": "__start__", "target": "agent"},
        {"source": "agent", "target": "tools", "conditional": True},
        {"source": "tools", "target": "agent"},
        {"source": "agent", "target": "__end__", "conditional": True},
    ],
}


async def _find(
    call: Call,
    wanted: AssistantCount | AssistantSearch,
    first: int | None,
    sort_by: str = "created_at",
    ascending: bool = False,
) -> tuple[list[Shown], int]:
    """The id and `sort_by` of the matches, or at least of the `first` in order of creation, and how many there are."""
    metadata, name = wanted.metadata or {}, (wanted.name or "").casefold()
    found: list[Shown] = []

    async def consider(assistant: Assistant) -> None:
        if name in assistant.name.casefold() and await may_use(call, assistant):
            found.append(choose(_show(assistant), ("assistant_id", sort_by)))

    for default in map(default_assistant, await call.agents.all()):
        if wanted.graph_id in (None, default.agent_id) and metadata.items() <= default.metadata.items():
            await consider(default)
    index_decides = not name and (await call.tenant()).agents is None
    unread = 0
    for search in call.data.assistants.searches(metadata, wanted.graph_id):
        if index_decides and first is not None:
            ids = await search.ids(first, ascending=ascending)
            unread += await search.count() - len(ids)
        else:
            ids = await all_ids(search, "name" if name else "sort_by")
        async for saved in call.data.assistants.each(ids):
            await consider(saved)
    return found, len(found) + unread


async def _versions(call: Call, assistant: Assistant, newest: int) -> AsyncIterator[Assistant]:
    """From `newest` back to the first."""
    for last in range(newest, 0, -READS_AT_ONCE):
        first = max(last - READS_AT_ONCE + 1, 1)
        portion = (
            [assistant] if is_default(assistant) else await call.data.assistants.versions(assistant.id, first, last)
        )
        for version in reversed(portion):
            yield version


async def _get_saved(call: Call, assistant_id: str) -> Assistant:
    assistant = await get_assistant(call, assistant_id)
    if is_default(assistant):
        raise NotSupported("an agent's default assistant cannot be changed; create an assistant with its graph_id")
    return assistant


async def _agent_of(call: Call, assistant_id: str) -> AgentInfo:
    return (await call.agents.get((await get_assistant(call, assistant_id)).agent_id)).info


def _patched(old: Assistant, patch: AssistantPatch) -> Assistant:
    convert(patch.config or {}, RunConfig)
    changes = {
        "agent_id": patch.graph_id,
        "name": patch.name,
        "description": patch.description,
        "config": patch.config,
        "context": patch.context,
        "metadata": old.metadata | (patch.metadata or {}),
    }
    return msgspec.structs.replace(old, **{key: value for key, value in changes.items() if value is not None})


def _show(assistant: Assistant) -> Shown:
    return {
        "assistant_id": assistant.id,
        "graph_id": assistant.agent_id,
        "name": assistant.name,
        "description": assistant.description,
        "config": assistant.config,
        "context": assistant.context,
        "metadata": assistant.metadata,
        "version": assistant.version,
        "created_at": to_datetime(assistant.created_at),
        "updated_at": to_datetime(assistant.updated_at),
    }
