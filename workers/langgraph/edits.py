"""Checkpoints that no node makes: a thread's earlier state, a client's edit, and what a cancelled run leaves."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.constants import END
from langgraph.errors import InvalidUpdateError
from langgraph.types import Command, StateSnapshot

from threadwire.protocol.codec import decode
from threadwire.protocol.state import State
from workers.langgraph.inputs import update_pairs
from workers.langgraph.messages import from_stored, open_calls, refusal
from workers.langgraph.narrator import Narrator
from workers.langgraph.saver import ROOT, Saver
from workers.langgraph.source import Graph
from workers.runner import RunFailure

_CUT_OFF = "the run stopped before this call returned, so it may or may not have taken effect"


def adopt_state(graph: Graph, saver: Saver, state: State) -> None:
    """Give the graph a checkpoint for a state that a client or a native agent made."""
    assert state.checkpoint is not None
    keys = [] if isinstance(graph.stream_channels_asis, str) else graph.stream_channels_list
    values = {key: decode(value) for key, value in state.values.items() if key in keys}
    if state.messages is not None and "messages" in keys:
        try:
            values["messages"] = [from_stored(decode(message)) for message in state.messages]
        except (KeyError, TypeError, ValueError) as error:
            raise RunFailure(f"the thread holds a message that LangChain cannot read: {error}") from error
    checkpoint = empty_checkpoint()
    checkpoint["id"] = state.checkpoint.id
    checkpoint["channel_values"] = {key: _as_checkpointed(graph, key, value) for key, value in values.items()}
    checkpoint["channel_versions"] = dict.fromkeys(values, 1)
    metadata: Any = {"source": "update", "step": state.checkpoint.step, "parents": {}}
    saver.put({"configurable": {"checkpoint_ns": ROOT}}, checkpoint, metadata, checkpoint["channel_versions"])


async def apply_edit(graph: Graph, config: RunnableConfig, update: Any, as_node: str | None) -> None:
    """Pass an update through the reducers, as if that node had returned it."""
    if update is None and as_node is None:
        as_node = "__copy__"
    elif not isinstance(graph.stream_channels_asis, str) and update is not None:
        pairs = update_pairs(graph, update, "the update")
        update = update if isinstance(update, dict) else Command(update=pairs)
    try:
        await graph.aupdate_state(config, update, as_node)
    except (InvalidUpdateError, NotImplementedError, LookupError, TypeError, ValueError) as error:
        raise RunFailure(f"the graph refused the update: {first_line(error)}") from error


async def keep_what_was_seen(
    graph: Graph, saver: Saver, config: RunnableConfig, stopped: StateSnapshot, narrator: Narrator
) -> bool:
    """End the unfinished step, with its text kept and its calls answered. Returns whether there was any of either."""
    messages = stopped.values.get("messages") if isinstance(stopped.values, dict) else None
    if not isinstance(messages, list) or "messages" not in graph.channels:
        return False
    additions = _left_behind(messages, narrator)
    if not additions:
        return False
    # This applies the writes of the step's finished tasks and drops the rest.
    cleared = await graph.aupdate_state(config, None, END)
    saved = await saver.aget_tuple(cleared)
    assert saved is not None and stopped.config is not None
    checkpoint = saved.checkpoint
    checkpoint["channel_values"]["messages"] = _as_checkpointed(graph, "messages", [*messages, *additions])
    checkpoint["channel_versions"].setdefault("messages", 1)
    saver.put(stopped.config, checkpoint, saved.metadata, {})
    return True


def first_line(error: BaseException) -> str:
    return str(error).partition("\nFor troubleshooting")[0].strip() or type(error).__name__


def _left_behind(messages: list[Any], narrator: Narrator) -> list[BaseMessage]:
    _, calls = open_calls(messages)
    additions: list[BaseMessage] = [narrator.results.get(call["id"] or "") or refusal(call, _CUT_OFF) for call in calls]
    saved_ids = {getattr(message, "id", None) for message in messages}
    for said in narrator.speech.unsaved.values():
        if said.texts and said.id not in saved_ids and said.root_task not in narrator.finished_tasks:
            additions.append(AIMessage("".join(said.texts), id=said.id, metadata={"incomplete": True}))
    return additions


def _as_checkpointed(graph: Graph, key: str, value: Any) -> Any:
    return _DeltaSnapshot(value) if isinstance(graph.channels[key], DeltaChannel) else value
