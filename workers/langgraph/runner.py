"""A LangGraph graph as one of a worker's agents."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from cachetools import LRUCache
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph_sdk.runtime import _ExecutionRuntime, _ReadRuntime

from threadwire.protocol.agents import AgentInfo
from threadwire.protocol.errors import SetupError
from workers.attempt import Attempt
from workers.langgraph.breakpoints import hold_breakpoints
from workers.langgraph.config import run_config, run_context
from workers.langgraph.description import describe
from workers.langgraph.durability import allow_subgraphs_without_checkpoints
from workers.langgraph.pool import Parts
from workers.langgraph.records import Records
from workers.langgraph.relay import Relay
from workers.langgraph.saver import Saver
from workers.langgraph.source import GraphSource
from workers.langgraph.store import GraphStore
from workers.langgraph.tool_calls import keep_finished_calls
from workers.langgraph.turn import Turn
from workers.runner import Pause

logger = logging.getLogger(__name__)

MAX_THREADS = 256
CACHE_BYTES = 64 * 1024 * 1024
MIN_CACHED_PARTS = 8
"""Most threads end after a turn or two, and so little is quick to read again."""


class GraphRunner:
    def __init__(self, agent_id: str, target: object) -> None:
        self.info = AgentInfo(id=agent_id, kind="graph")
        self._source = GraphSource(target)
        self._cache: LRUCache[tuple[str, str], Parts] = LRUCache(CACHE_BYTES, lambda parts: parts.weight)

    async def prepare(self) -> None:
        # Sync nodes wait for their models in the default executor, which has only a few more threads than cores.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(MAX_THREADS, "graph"))
        allow_subgraphs_without_checkpoints()
        hold_breakpoints()
        keep_finished_calls()
        agent_id = self.info.id
        config: Any = {"configurable": {"graph_id": agent_id, "assistant_id": agent_id}, "metadata": {}}
        runtime = partial(_ReadRuntime, access_context="assistants.read", store=InMemoryStore())
        try:
            async with self._source.open(config, runtime) as graph:
                self.info = describe(agent_id, graph)
        except Exception as error:  # A factory may need what only a run's config holds.
            if isinstance(error, SetupError) or not self._source.takes_arguments:
                raise
            logger.warning("Graph %s has no schemas, since its factory fails without a run: %r", agent_id, error)

    async def run(self, attempt: Attempt) -> Pause | None:
        config = run_config(attempt)
        if attempt.spec.checkpoint_id and not attempt.resumed:
            await attempt.check_out(attempt.spec.checkpoint_id)
        relay, start = Relay(), attempt.state.checkpoint
        store, saver = GraphStore(attempt, relay), Saver(attempt.thread.id, Records(attempt, relay))
        # Taken out, so that a run that ends badly leaves no objects that its threads may still be changing.
        key = attempt.scope.tenant, attempt.thread.id
        await saver.open(self._cache.pop(key, None), start.id if start else None)
        try:
            async with self._source.open(config, partial(_server_runtime, attempt, config, store)) as graph:
                pause = await Turn(attempt, graph, config, saver, store, relay).run()
            parts = saver.pool.parts
            if len(parts.blobs) >= MIN_CACHED_PARTS and parts.weight <= CACHE_BYTES:
                self._cache[key] = saver.stamp()
            return pause
        finally:
            relay.close()


def _server_runtime(attempt: Attempt, config: Any, store: BaseStore) -> object:
    user = config["configurable"].get("langgraph_auth_user")
    if attempt.spec.edit:
        return _ReadRuntime(access_context="threads.update", user=user, store=store)
    context = run_context(attempt, None)
    return _ExecutionRuntime(access_context="threads.create_run", user=user, store=store, context=context)
