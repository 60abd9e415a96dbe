"""Agents for the client's tests. As with the puppet, the last user message says what to do."""

import asyncio
import os

from tests.support.puppet import AGENTS as PUPPETS
from tests.support.puppet import puppet
from threadwire import (
    AgentTool,
    BaseAgent,
    Context,
    LiteLLMAgent,
    ReasoningDelta,
    ScriptedModel,
    TextDelta,
    ToolError,
    tool,
)

AGENTS = PUPPETS | {name: f"tests.client.agents:{name}" for name in ("clerk", "thinker")}


@tool
def add(a: int, b: int) -> int:
    """Add."""
    return a + b


@tool
def broken() -> str:
    """Fail."""
    raise ToolError("out of order")


@tool
async def wait(path: str) -> str:
    """Wait for a latch."""
    while not os.path.exists(path):
        await asyncio.sleep(0.01)
    return "opened"


@tool(approval=True)
def refund(amount: int) -> str:
    """Pay back."""
    return f"refunded {amount}"


def _decide(messages):
    if messages[-1].role == "tool":
        results = []
        while messages[-1].role == "tool":
            results.append(messages.pop().text)
        return f"Got {', '.join(sorted(results))}"
    match messages[-1].text.split():
        case ["add", a, b]:
            return ["Adding.", ScriptedModel.call("add", a=int(a), b=int(b))]
        case ["break"]:
            return ScriptedModel.call("broken")
        case ["wait", path]:
            return ["Waiting.", ScriptedModel.call("wait", path=path)]
        case ["refund" | "Refund", *amounts]:
            return [ScriptedModel.call("refund", amount=int(amount)) for amount in amounts]
        case ["delegate", *task]:
            return ScriptedModel.call("helper", task=" ".join(task))
        case ["script", *task]:
            return ScriptedModel.call("puppet", task=" ".join(task))
    return f"Heard {messages[-1].text}"


helper = LiteLLMAgent(model=ScriptedModel(_decide), name="helper", description="Helps.", tools=[add, refund])
clerk = LiteLLMAgent(
    model=ScriptedModel(_decide), tools=[add, broken, wait, refund, helper, AgentTool(puppet, name="puppet")]
)


class Thinker(BaseAgent):
    """Says something else each time that it starts, and then waits for the latch if there is one."""

    async def stream(self, messages, ctx: Context | None = None):
        yield ReasoningDelta("Let me think.")
        yield TextDelta("I am ")
        yield TextDelta(f"process {os.getpid()}.")
        if messages[-1].text.startswith("wait "):
            await wait(messages[-1].text.removeprefix("wait "))


thinker = Thinker()
