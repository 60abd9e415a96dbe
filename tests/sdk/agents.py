"""Agents for the SDKs' tests, beside those in tests/support."""

import json
from typing import TypedDict

from langchain_core.messages import AIMessage
from langgraph.func import entrypoint
from langgraph.graph import START, StateGraph

from tests.support import graphs
from threadwire import BaseAgent, LiteLLMAgent, ScriptedModel, TextDelta, tool


@tool
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@tool(approval=True)
def pay(amount: int) -> str:
    """Pay an amount."""
    return "paid"


def calling(name, **args):
    def reply(history):
        return f"echo: {history[-1].content}" if history[-1].role == "tool" else ScriptedModel.call(name, **args)

    return ScriptedModel(reply)


class Settings(BaseAgent):
    async def stream(self, messages, ctx=None):
        yield TextDelta(json.dumps(ctx.config))


class Wary(BaseAgent):
    async def stream(self, messages, ctx=None):
        ctx.interrupt("may I say?")
        yield TextDelta(str(ctx.user))


@entrypoint()
async def double(number):
    return number * 2


class Answer(TypedDict):
    answer: str


class Workings(Answer):
    question: str
    draft: str


discreet = (
    StateGraph(Workings, output_schema=Answer)
    .add_sequence([("think", lambda _: {"draft": "hm"}), ("reply", lambda _: {"answer": "yes", "draft": "done"})])
    .add_edge(START, "think")
    .compile()
)
signed = graphs.chain(sign=lambda _: {"messages": [AIMessage("hi", name="bot", additional_kwargs={"k": 1})]}).compile()
adder = LiteLLMAgent(calling("add", a=2, b=3), tools=[add])
payer = LiteLLMAgent(calling("pay", amount=5), tools=[pay])
settings, wary = Settings(), Wary()
nested_question = graphs.chain(child=graphs.asking).compile()
