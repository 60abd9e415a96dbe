"""Agents that never stop by themselves. Each step is a model call of 100 tokens, as long as the message says."""

import asyncio

from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from tests.support.graphs import chain
from threadwire import BaseAgent, StepBoundary, TextDelta
from threadwire.agents.events import Usage

AGENTS = {"native": "tests.tenancy.runaways:native", "graph": "tests.tenancy.runaways:graph"}
THRIFTY = {"native once": "tests.tenancy.runaways:native_once", "graph once": "tests.tenancy.runaways:graph_once"}
"""These make one such call, and sign off a moment later."""
CALL_SECONDS = 0.005
SIGN_OFF_SECONDS = 0.1


class Runaway(BaseAgent):
    async def stream(self, messages, ctx=None):
        size = int(messages[-1].content)
        while True:
            await asyncio.sleep(CALL_SECONDS)
            yield TextDelta("x" * size)
            yield Usage(input_tokens=60, output_tokens=40)
            yield StepBoundary()


async def call(state: MessagesState):
    await asyncio.sleep(CALL_SECONDS)
    usage = {"input_tokens": 60, "output_tokens": 40, "total_tokens": 100}
    answer = AIMessage("x" * int(state["messages"][0].content), usage_metadata=usage)
    return {"messages": [await FakeMessagesListChatModel(responses=[answer]).ainvoke("go on")]}


class Once(BaseAgent):
    async def stream(self, messages, ctx=None):
        yield Usage(input_tokens=60, output_tokens=40)
        for word in ("good", "bye"):
            await asyncio.sleep(SIGN_OFF_SECONDS)
            yield TextDelta(word)


async def sign_off(state: MessagesState):
    await asyncio.sleep(SIGN_OFF_SECONDS)
    return {"messages": [AIMessage("goodbye")]}


native, native_once = Runaway(), Once()
graph_once = chain(call=call, sign_off=sign_off, again=sign_off).compile()
graph = StateGraph(MessagesState).add_node(call).add_edge(START, "call").add_edge("call", "call").compile()
