"""Agents that never stop by themselves. Each step is a model call of 100 tokens, as long as the message says."""

import asyncio

from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from threadwire import BaseAgent, StepBoundary, TextDelta
from threadwire.agents.events import Usage

AGENTS = {"native": "tests.tenancy.runaways:native", "graph": "tests.tenancy.runaways:graph"}
CALL_SECONDS = 0.005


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


native = Runaway()
graph = StateGraph(MessagesState).add_node(call).add_edge(START, "call").add_edge("call", "call").compile()
