"""Agents for the SDKs' tests, beside those in tests/support."""

import json

from langgraph.func import entrypoint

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


@entrypoint()
async def double(number):
    return number * 2


adder = LiteLLMAgent(calling("add", a=2, b=3), tools=[add])
payer = LiteLLMAgent(calling("pay", amount=5), tools=[pay])
settings = Settings()
nested_question = graphs.chain(child=graphs.asking).compile()
