"""Graphs that each use one more of LangGraph's features."""

import asyncio
import contextlib
import dataclasses
import operator
import time
from pathlib import Path
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.channels import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel

from tests.support import graphs
from tests.support.graphs import EchoModel, FakeModel, act, chain, chunk, speaker, tool_loop

NAMES = [
    "gated", "interview", "fan_out", "nested_question", "delegating", "remembering", "blocking", "rich", "editing",
    "typed", "identity", "memory", "functional", "deltas", "transcript", "two_calls", "builder", "factory", "managed",
    "endless",
    "unsaved",
    "handing_over",
    "sent_calls",
    "eventful",
    "plain",
    "appending",
    "retrying",
]  # fmt: skip


class Log(TypedDict):
    log: Annotated[list, operator.add]
    items: list
    topic: str


def note(text):
    return lambda state: {"log": [text]}


gated = chain(Log, a=note("a"), b=note("b"), c=note("c")).compile(interrupt_before=["b"])
endless = chain(Log, a=note("a")).add_edge("a", "a").compile()


async def ask_twice(state):
    return {"log": [interrupt("first?"), interrupt("second?")]}


interview = chain(Log, intro=note("intro"), ask=ask_twice, outro=note("outro")).compile()


async def work(item):
    await act(item)
    return {"log": [f"{item}={interrupt(item)}" if item.endswith("?") else item]}


fan_out = StateGraph(Log).add_node(work).add_conditional_edges(START, lambda s: [Send("work", i) for i in s["items"]])

nested_question = chain(outer=chain(model=speaker(EchoModel()), inner=graphs.asking).compile()).compile()


@tool("add")
async def ask_helper(a: int, b: int) -> str:
    """Have another graph do it."""
    return (await graphs.subgraph.ainvoke({"messages": [f"{a}+{b}"]}))["messages"][-1].text


delegating = tool_loop(ask_helper).compile()


class Counter(MessagesState):
    turns: Annotated[int, operator.add]


def count_turn(state):
    return {"turns": 1, "messages": [AIMessage(f"turn {state['turns'] + 1}")]}


remembering = chain(child=chain(Counter, count=count_turn).compile(checkpointer=True)).compile()


class SlowModel(FakeModel):
    """Streams until it is stopped, and then leaves a file to say so."""

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        try:
            for _ in range(6000):
                yield chunk("more ")
                time.sleep(0.01)
        finally:
            Path(messages[-1].text).touch()


def speak_sync(state):
    model = SlowModel() if state["messages"][-1].text.startswith("/") else EchoModel()
    return {"messages": [model.invoke(state["messages"])]}


_sync_child = chain(model=speak_sync).compile()


async def call_on_the_loop(state):
    return _sync_child.invoke(state)


blocking = chain(threaded=lambda state: _sync_child.invoke(state), on_loop=call_on_the_loop).compile()


async def say_everything(state):
    call = {"id": "call_1", "name": "look", "args": {"at": "sky"}}
    asking = AIMessage(
        [{"type": "text", "text": "Looking"}, {"type": "image", "url": "https://example.com/sky.png"}],
        name="bot",
        tool_calls=[call],
        additional_kwargs={"reasoning_content": "hm", "signature": "abc"},
        response_metadata={"finish_reason": "tool_calls"},
        usage_metadata={"input_tokens": 1, "output_tokens": 2, "total_tokens": 3},
    )
    return {"messages": [asking, ToolMessage("blue", tool_call_id="call_1", name="look", artifact={"rgb": [0, 0, 1]})]}


rich = chain(say=say_everything).compile()


async def edit_history(state):
    first, *_, last = state["messages"] * 2
    if last.text == "forget":
        return {"messages": [RemoveMessage(first.id)]}
    first.content += "!"
    if last.text == "crash":
        raise RuntimeError
    return {"messages": [first]}


editing = chain(edit=edit_history).compile()


@dataclasses.dataclass
class Point:
    x: int


class Typed(BaseModel):
    count: int
    point: Point | None = None
    kinds: list[str] = []


typed = chain(Typed, move=lambda s: {"kinds": [type(s.point).__name__], "point": Point(s.count)}).compile()


@dataclasses.dataclass
class Tone:
    tone: str = "plain"


async def introduce(state, config, runtime):
    user, conf = runtime.server_info.user, config["configurable"]
    await EchoModel().ainvoke("hello")
    seen = {key: conf.get(key) for key in ("thread_id", "langgraph_auth_user_id", "threadwire_tenant", "colour")}
    return {
        "items": [{**seen, "user": user and user.identity, "tone": runtime.context.tone, "tags": config.get("tags")}]
    }


identity = StateGraph(Log, context_schema=Tone).add_node(introduce).add_edge(START, "introduce")


async def remember(state, runtime):
    await runtime.store.aput(("facts", "pets"), state["topic"], {"legs": 4})
    if state["topic"] == "semantic":
        await runtime.store.asearch(("facts",), query="dogs")


def recall(state):
    store = get_store()
    found = [item.key for item in store.search(("facts",), filter={"legs": {"$gt": 2}})]
    return {
        "items": [found, store.get(("facts", "pets"), state["topic"]).value, store.list_namespaces(prefix=("facts",))]
    }


memory = chain(Log, remember=remember, recall=recall).compile(InMemorySaver(), store=InMemoryStore())


@task
async def draft(path):
    await act(f"touch {path}")
    return "draft"


@entrypoint()
async def functional(path: str):
    return f"{await draft(path)} is {interrupt('good?')}"


def add_batches(messages, batches):
    for batch in batches:
        messages = add_messages(messages, batch)
    return messages


class Deltas(TypedDict):
    messages: Annotated[list, DeltaChannel(add_batches)]


class Transcript(TypedDict):
    messages: Annotated[list, TranscriptChannel]


deltas = chain(Deltas, idle=lambda state: None, model=speaker(EchoModel())).compile()
transcript = chain(Transcript, model=speaker(EchoModel())).compile()


@tool
async def do(step: str, runtime: ToolRuntime) -> str:
    """Take a step of the puppet's."""
    runtime.emit_output_delta("working")
    await act(step)
    return interrupt(step) if step.endswith("?") else "done"


async def call_twice(state):
    steps = state["messages"][-1].text.split(";")
    return {"messages": [AIMessage("", tool_calls=[{"id": s, "name": "do", "args": {"step": s}} for s in steps])]}


two_calls = chain(model=call_twice, tools=ToolNode([do])).compile()

nested_puppet = chain(child=graphs.puppet).compile()


async def speak_in_events(state):
    return {"messages": [await (await EchoModel().astream_events(state["messages"], version="v3"))]}


eventful = chain(model=speak_in_events).compile()

sent_calls = (
    chain(model=call_twice)
    .add_node("tools", ToolNode([do]))
    .add_conditional_edges("model", lambda state: [Send("tools", [call]) for call in state["messages"][-1].tool_calls])
)

_forgetful = chain(model=speak_sync).compile(checkpointer=False)
unsaved = chain(child=_forgetful, threaded=lambda state: _forgetful.invoke(state)).compile(checkpointer=False)


def hand_over(state):
    return Command(graph=Command.PARENT, goto="second", update=state)


handing_over = chain(first=chain(model=speak_sync, leave=hand_over).compile()).add_node("second", speak_sync)

plain = chain(
    pair=lambda state: {"messages": [("ai", "one"), {"role": "assistant", "content": "one"}]},
    child=chain(bare=lambda state: Command(update={"messages": ("ai", "two")})).compile(),
    text=lambda state: {"messages": "three"},
    wrapped=lambda state: {"messages": [("ai", speak_sync(state)["messages"][0].text)]},
).compile()


class Appended(TypedDict):
    messages: Annotated[list, operator.add]


appending = chain(
    Appended,
    say=lambda state: {"messages": [("ai", "one"), {"role": "assistant", "content": "two"}, AIMessage("three")]},
).compile()


def fail_once(state, runtime):
    reply = speak_sync(state)
    if runtime.execution_info.node_attempt == 1:
        raise ConnectionError
    return reply


retrying = StateGraph(MessagesState).add_node(fail_once, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
retrying.add_edge(START, "fail_once")


async def work_once(state, config):
    await act(config["configurable"]["work"])
    return {"log": ["a"]}


_steps = chain(Log, a=work_once, b=note("b"))
_hidden = {"before": _steps.compile(interrupt_before=["b"]), "after": _steps.compile(interrupt_after=["a"])}


def hide(name):
    async def call(state):
        return await _hidden.get(name).ainvoke(state)

    return call


nested_gates = {
    "hidden before": chain(Log, child=hide("before")).compile(),
    "hidden after": chain(Log, child=hide("after")).compile(),
    "before": chain(Log, child=_steps.compile(interrupt_before=["b"])).compile(),
    "after": chain(Log, outer=chain(Log, inner=_steps.compile(interrupt_after=["a"])).compile()).compile(),
}

builder = chain(model=speaker(EchoModel()))


def factory(config):
    return chain(Log, say=note(config["configurable"]["word"]))


@contextlib.asynccontextmanager
async def managed(runtime, config):
    await asyncio.sleep(0)
    yield chain(Log, say=note(runtime.access_context)).compile()
    if path := config["configurable"].get("closed"):
        Path(path).touch()


@contextlib.asynccontextmanager
async def lingering(config):
    """Holds its run at `linger` once the graph has stopped, so that a test can kill the worker just then."""
    options = config["configurable"]
    yield {"gated": gated, "interview": interview, **nested_gates}[options.get("graph", "gated")]
    await act(options.get("linger", ""))
