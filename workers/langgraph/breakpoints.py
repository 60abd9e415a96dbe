"""Static breakpoints after a takeover. LangGraph takes going on from one as leave to pass it."""

from typing import Any

from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER
from langgraph.constants import START
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from workers.langgraph.saver import Saver
from workers.langgraph.source import Graph


def includes(breakpoints: Any, nodes: set[str]) -> bool:
    return bool(nodes) if breakpoints == "*" else not nodes.isdisjoint(breakpoints)


def has_nested_breakpoints(graph: Graph) -> bool:
    return any(
        isinstance(child, Pregel) and (child.interrupt_before_nodes or child.interrupt_after_nodes)
        for _, child in graph.get_subgraphs(recurse=True)
    )


async def step_back(graph: Graph, state: StateSnapshot, saver: Saver, run_id: str) -> None:
    """Have each subgraph that this run left at a breakpoint reach it again, from its previous checkpoint.

    The results of that step's tasks are stored, so no node runs twice.
    """
    children = dict(graph.get_subgraphs())
    for task in state.tasks:
        child, stopped = children.get(task.name), task.state
        if not (isinstance(child, Pregel) and isinstance(stopped, StateSnapshot)):
            continue
        made = stopped.metadata or {}
        if stopped.parent_config and made.get("run_id") == run_id and made.get("source") == "loop":
            place = stopped.parent_config["configurable"]
            previous = await child.aget_state({"configurable": {**place, CONFIG_KEY_CHECKPOINTER: saver}})
            ran = {one.name for one in previous.tasks} - {START}
            if includes(child.interrupt_before_nodes, set(stopped.next)) or includes(child.interrupt_after_nodes, ran):
                saver.heads[place["checkpoint_ns"]] = place["checkpoint_id"]
                continue
        await step_back(child, stopped, saver, run_id)
