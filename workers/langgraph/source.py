"""Getting a compiled graph from whatever a project names: a graph, a builder or a factory of either."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, asynccontextmanager
from typing import Any, TypeAlias

from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from threadwire.protocol.errors import SetupError

Graph: TypeAlias = Pregel[Any, Any, Any, Any]

_WANTED = "a BaseAgent, a LangGraph graph or a function that returns a graph"


class GraphSource:
    def __init__(self, target: object) -> None:
        self.graph: Graph | None = None
        """The one graph, unless a factory makes one for each run."""
        self._factory: Callable[..., Any] | None = None
        self._parameters: list[inspect.Parameter] = []
        if isinstance(target, Pregel | StateGraph):
            self.graph = _adopt(target)
        elif callable(target) and not isinstance(target, type):
            self._factory = target
            self._parameters = _injected_parameters(target)
        else:
            raise SetupError(f"it is a {type(target).__name__}, not {_WANTED}")

    @property
    def takes_arguments(self) -> bool:
        return bool(self._parameters)

    @asynccontextmanager
    async def open(self, config: RunnableConfig, runtime: Callable[[], object]) -> AsyncIterator[Graph]:
        """A factory is given the config, the server's runtime or both, as its signature asks."""
        if self._factory is None:
            assert self.graph is not None
            yield self.graph
            return
        given = {one.name: runtime() if _is_runtime(one) else config for one in self._parameters}
        positional = [given.pop(one.name) for one in self._parameters if one.kind is one.POSITIONAL_ONLY]
        async with AsyncExitStack() as exits:
            # A sync factory may connect to something, and so must not run on the loop.
            made = await asyncio.to_thread(self._factory, *positional, **given)
            if inspect.isawaitable(made):
                made = await made
            if isinstance(made, AbstractAsyncContextManager):
                made = await exits.enter_async_context(made)
            elif isinstance(made, AbstractContextManager):
                made = exits.enter_context(made)
            if not isinstance(made, Pregel | StateGraph):
                raise SetupError(f"it returned a {type(made).__name__}, not a LangGraph graph")
            yield _adopt(made)


def _injected_parameters(factory: Callable[..., Any]) -> list[inspect.Parameter]:
    named = [
        one
        for one in inspect.signature(factory).parameters.values()
        if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    ]
    injected = [one for one in named if one.default is one.empty or _is_runtime(one) or _is_config(one)]
    if sum(not _is_runtime(one) for one in injected) > 1:
        raise SetupError(
            f"a graph's factory may take a config and a runtime, not {', '.join(one.name for one in injected)}"
        )
    return injected


def _is_runtime(parameter: inspect.Parameter) -> bool:
    return parameter.name == "runtime" or "Runtime" in str(parameter.annotation)


def _is_config(parameter: inspect.Parameter) -> bool:
    return parameter.name == "config" or "RunnableConfig" in str(parameter.annotation)


def _adopt(made: Graph | StateGraph[Any, Any, Any, Any]) -> Graph:
    """The checkpointer and the store in a run's config outrank a graph's own, except where it has refused any."""
    graph: Graph = made.compile() if isinstance(made, StateGraph) else made
    if graph.checkpointer is not None:
        graph = graph.copy({"checkpointer": None})
    _snapshot_every_change(graph)
    return graph


def _snapshot_every_change(graph: Graph) -> None:
    """A snapshot costs the pool only what changed, while replaying deltas costs a read for each."""
    for channel in graph.channels.values():
        if isinstance(channel, DeltaChannel):
            channel.snapshot_frequency = 1
    for node in graph.nodes.values():
        for subgraph in node.subgraphs:
            if isinstance(subgraph, Pregel):
                _snapshot_every_change(subgraph)
