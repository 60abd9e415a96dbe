"""The agents that the end-to-end tests put on a worker. Tools leave their traces in a folder."""

import asyncio
import os
from pathlib import Path

from threadwire import (
    AgentTool,
    BaseAgent,
    Context,
    Custom,
    Function,
    LiteLLMAgent,
    Message,
    OpenAICompatibleModel,
    StateUpdate,
    StepBoundary,
    TextDelta,
    ToolCall,
    tool,
)

MODEL = OpenAICompatibleModel("small", base_url=os.environ["PROVIDER_URL"], retries=0)
TRACES = Path(os.environ["TRACES"])


def trace(ctx, line):
    with (TRACES / ctx.thread_id).open("a") as file:
        print(line, file=file)


async def released(ctx):
    while not (TRACES / f"{ctx.thread_id}.release").exists():
        await asyncio.sleep(0.01)


@tool
def note(text: str, ctx: Context):
    trace(ctx, text)
    ctx.output("noting")
    ctx.emit({"text": text}, name="noted")
    ctx.update(notes=ctx.state.get("notes", 0) + 1)
    return "noted"


@tool
async def wait(ctx: Context):
    trace(ctx, f"wait {ctx.tool_call_id}")
    await released(ctx)
    return "waited"


@tool(approval=True)
async def pay(amount: int, ctx: Context):
    trace(ctx, f"pay {amount}")
    return "paid"


helper = LiteLLMAgent(MODEL, name="helper", tools=[note, wait, pay])
assistant = LiteLLMAgent(MODEL, tools=[note, wait, pay, helper])


class Steps(BaseAgent):
    """Cannot resume. It saves a step, then waits or asks as its input says, and ends with a second step."""

    async def stream(self, messages, ctx=None):
        yield TextDelta("first")
        yield StateUpdate({"count": ctx.state.get("count", 0) + 1})
        yield StepBoundary()
        if ctx.input["then"] == "ask":
            yield TextDelta(f"{ctx.interrupt('Who?')} in {ctx.config['place']}")
            return
        while not (TRACES / f"{ctx.thread_id}.release").exists():
            await ctx.take_injected()
            await asyncio.sleep(0.01)
        yield TextDelta("second")


class Whole(BaseAgent):
    """Yields whole messages, and a result with no `ToolStarted`."""

    async def stream(self, messages, ctx=None):
        yield Message("assistant", "Looking.", tool_calls=[ToolCall("c1", Function("look"))])
        yield Message("tool", "seen", tool_call_id="c1")
        yield Custom({"user": ctx.user, "config": ctx.config, "metadata": ctx.metadata})
        yield StepBoundary()
        yield TextDelta("Half")
        raise KeyError("private")


class Survey(BaseAgent):
    """Asks the same thing until it has saved three answers, and waits after saving the second."""

    resumable = True

    async def stream(self, messages, ctx=None):
        for number in range(len(messages), 4):
            yield Message("assistant", ctx.interrupt("Next?"))
            yield StepBoundary()
            if number == 2:
                await released(ctx)


steps, whole, survey = Steps(), Whole(), Survey()
surveyor = LiteLLMAgent(MODEL, tools=[AgentTool(survey, name="survey")])
