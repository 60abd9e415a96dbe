"""Agents, threads, runs and the store, over REST."""

from collections.abc import Sequence
from types import NoneType
from typing import Any, Literal
from urllib.parse import quote

from threadwire.client.http import Http
from threadwire.protocol.errors import NoSuchItem
from threadwire.protocol.ids import new_id, parse_id
from threadwire.protocol.runs import Strategy
from threadwire.protocol.store import Item, labels
from threadwire.protocol.threads import ThreadStatus
from threadwire.protocol.views import (
    Agent,
    AgentSchema,
    Run,
    RunWaitResponse,
    SearchItemsResponse,
    Status,
    Thread,
    ThreadState,
    Ticket,
)

Object = dict[str, Any]


class Resource:
    def __init__(self, http: Http) -> None:
        self._call = http.call


class Agents(Resource):
    async def search(
        self, *, name: str | None = None, metadata: Object | None = None, limit: int = 100, offset: int = 0
    ) -> list[Agent]:
        """The default agent comes first."""
        fields = {"name": name, "metadata": metadata, "limit": limit, "offset": offset}
        return await self._call(list[Agent], "POST /agents/search", fields)

    async def get(self, agent_id: str) -> Agent:
        return await self._call(Agent, f"GET /agents/{quote(agent_id, safe='')}")

    async def schemas(self, agent_id: str) -> AgentSchema:
        return await self._call(AgentSchema, f"GET /agents/{quote(agent_id, safe='')}/schemas")


class Threads(Resource):
    async def create(self, thread_id: str | None = None, *, metadata: Object | None = None) -> Thread:
        """A thread that already has this id is returned as it is."""
        fields = {"thread_id": thread_id or new_id(), "metadata": metadata, "if_exists": "do_nothing"}
        return await self._call(Thread, "POST /threads", fields)

    async def get(self, thread_id: str) -> Thread:
        """With its current state and pending questions."""
        return await self._call(Thread, f"GET {_thread(thread_id)}")

    async def search(
        self,
        *,
        metadata: Object | None = None,
        values: Object | None = None,
        status: ThreadStatus | None = None,
        limit: int = 10,
        offset: int = 0,
    ) -> list[Thread]:
        """Newest first."""
        fields = {"metadata": metadata, "values": values, "status": status, "limit": limit, "offset": offset}
        return await self._call(list[Thread], "POST /threads/search", fields)

    async def update(
        self,
        thread_id: str,
        *,
        metadata: Object | None = None,
        values: Object | None = None,
        messages: list[Any] | None = None,
        checkpoint_id: str | None = None,
    ) -> Thread:
        """Merge into the current state, or into that of an earlier checkpoint."""
        checkpoint = None if checkpoint_id is None else {"checkpoint_id": checkpoint_id}
        fields = {"metadata": metadata, "values": values, "messages": messages, "checkpoint": checkpoint}
        return await self._call(Thread, f"PATCH {_thread(thread_id)}", fields, repeatable=False)

    async def history(self, thread_id: str, *, limit: int = 10, before: str | None = None) -> list[ThreadState]:
        """Past states, newest first. `before` is a checkpoint's id."""
        fields = {"limit": limit, "before": before}
        return await self._call(list[ThreadState], f"GET {_thread(thread_id)}/history", fields)

    async def copy(self, thread_id: str) -> Thread:
        return await self._call(Thread, f"POST {_thread(thread_id)}/copy", repeatable=False)

    async def delete(self, thread_id: str) -> None:
        await self._call(NoneType, f"DELETE {_thread(thread_id)}", repeatable=False)

    async def ticket(self, thread_id: str, *, seconds: float = 60, read_only: bool = False) -> Ticket:
        """Lets a browser open this thread's stream without holding the key."""
        fields = {"seconds": seconds, "read_only": read_only}
        return await self._call(Ticket, f"POST {_thread(thread_id)}/tickets", fields)


class Runs(Resource):
    async def create(
        self,
        input: Any,
        *,
        agent: str | None = None,
        thread_id: str | None = None,
        config: Object | None = None,
        metadata: Object | None = None,
        if_busy: Strategy = "enqueue",
        on_completion: Literal["delete", "keep"] | None = None,
        webhook: str | None = None,
        timeout: float | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        """Start a run in the background: without `thread_id`, on a thread that by default goes when the run ends."""
        fields = {
            "input": input,
            "agent_id": agent,
            "thread_id": thread_id,
            "config": config,
            "metadata": metadata,
            "multitask_strategy": if_busy,
            "on_completion": on_completion,
            "webhook": webhook,
            "timeout": timeout,
            "if_not_exists": "create",
        }
        return await self._call(Run, "POST /runs", fields, headers={"Idempotency-Key": idempotency_key or new_id()})

    async def get(self, run_id: str) -> Run:
        return await self._call(Run, f"GET {_run(run_id)}")

    async def wait(self, run_id: str) -> RunWaitResponse:
        """The run once it has ended, however it did, and the state that it left."""
        return await self._call(RunWaitResponse, f"GET {_run(run_id)}/wait", waits=True)

    async def search(
        self,
        *,
        thread_id: str | None = None,
        agent: str | None = None,
        status: Status | None = None,
        metadata: Object | None = None,
        limit: int = 10,
        offset: int = 0,
    ) -> list[Run]:
        """Newest first."""
        fields = {"thread_id": thread_id, "agent_id": agent, "status": status, "metadata": metadata}
        return await self._call(list[Run], "POST /runs/search", {**fields, "limit": limit, "offset": offset})

    async def cancel(self, run_id: str, *, rollback: bool = False) -> None:
        """Returns once the run has stopped."""
        query = f"wait=true&action={'rollback' if rollback else 'interrupt'}"
        await self._call(NoneType, f"POST {_run(run_id)}/cancel?{query}")

    async def delete(self, run_id: str) -> None:
        await self._call(NoneType, f"DELETE {_run(run_id)}", repeatable=False)


class RemoteStore(Resource):
    """The same `Store` that agents reach as `ctx.store`."""

    async def put(self, namespace: Sequence[str], key: str, value: Object, *, ttl: float | None = None) -> None:
        fields = {"namespace": labels(namespace), "key": key, "value": value, "ttl_seconds": ttl}
        await self._call(NoneType, "PUT /store/items", fields)

    async def get(self, namespace: Sequence[str], key: str) -> Item | None:
        try:
            return await self._call(Item, "GET /store/items", {"namespace": labels(namespace), "key": key})
        except NoSuchItem:
            return None

    async def delete(self, namespace: Sequence[str], key: str) -> bool:
        try:
            await self._call(NoneType, "DELETE /store/items", {"namespace": labels(namespace), "key": key})
        except NoSuchItem:
            return False
        return True

    async def search(
        self, prefix: Sequence[str] = (), *, filter: Object | None = None, limit: int = 10, offset: int = 0
    ) -> list[Item]:
        fields = {"namespace_prefix": labels(prefix), "filter": filter, "limit": limit, "offset": offset}
        return (await self._call(SearchItemsResponse, "POST /store/items/search", fields)).items

    async def namespaces(
        self,
        prefix: Sequence[str] = (),
        *,
        suffix: Sequence[str] = (),
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[list[str]]:
        fields = {"prefix": labels(prefix), "suffix": labels(suffix), "max_depth": max_depth}
        return await self._call(list[list[str]], "POST /store/namespaces", {**fields, "limit": limit, "offset": offset})


def _thread(thread_id: str) -> str:
    return f"/threads/{parse_id(thread_id, 'thread_id')}"


def _run(run_id: str) -> str:
    return f"/runs/{parse_id(run_id, 'run_id')}"
