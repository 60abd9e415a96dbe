"""Native agents that do as much as they are told to. graphs.py does the same as a graph.

An order is the start of the last message, such as "tokens 100". Anything else gets a short answer.
"""

import asyncio
import time
from collections.abc import AsyncIterator

from threadwire import BaseAgent, Context, LiteLLMAgent, Message, StepBoundary, TextDelta, tool
from threadwire.agents.events import Event, ToolCallDelta
from threadwire.agents.messages import Function, ToolCall, tool_result
from threadwire.agents.models.scripted import ScriptedModel

SENTENCE = "A message of the usual length says a few things, and then it says some more. " * 6


def read_order(text: str) -> tuple[str, int]:
    kind, _, amount = text[:40].rstrip().partition(" ")
    return (kind, int(amount)) if amount.isdigit() else ("tokens", 5)


def argument_pieces(size: int) -> list[str]:
    """Code, whose braces make many a piece look like the last."""
    return ['{"text":"', *["if (x) { y() }".rjust(20)] * (size // 20), '"}']


@tool
async def fetch(size: int) -> str:
    """Some text."""
    return "x" * size


class Talker(BaseAgent):
    name = "talker"
    resumable = True

    async def stream(self, messages: list[Message], ctx: Context | None = None) -> AsyncIterator[Event]:
        kind, amount = read_order(messages[-1].text)
        if kind == "tokens":
            for _ in range(amount):
                yield TextDelta("word ")
        elif kind == "ask":
            assert ctx is not None
            yield TextDelta(str(ctx.interrupt("x" * amount))[:10])
        elif kind == "steps":
            for _ in range(amount):
                yield TextDelta(SENTENCE)
                yield StepBoundary()
        elif kind == "arguments":
            pieces = argument_pieces(amount)
            for piece in pieces:
                yield ToolCallDelta("call", "write", piece)
            yield (call := ToolCall("call", Function("write", "".join(pieces))))
            yield tool_result(call, "written")
        else:
            one = {
                "calls": ScriptedModel.call("fetch", size=500),
                "agents": ScriptedModel.call("talker", task="tokens 20"),
            }.get(kind)
            calls = [one] * amount if one else [ScriptedModel.call("fetch", size=amount)]
            async for event in LiteLLMAgent(ScriptedModel(calls, "done"), tools=[fetch, self]).stream(messages, ctx):
                yield event


class Neighbour(BaseAgent):
    """A run told to "tick" wakes every 10 ms. Any other answers with that one's longest stall, in ms."""

    def __init__(self) -> None:
        self._longest = 0.0

    async def stream(self, messages: list[Message], ctx: Context | None = None) -> AsyncIterator[Event]:
        while messages[-1].text == "tick":
            due, before = time.monotonic() + 0.01, time.process_time()
            await asyncio.sleep(0.01)
            self._longest = max(self._longest, min(time.monotonic() - due, time.process_time() - before))
        await asyncio.sleep(0.01)
        longest, self._longest = self._longest, 0
        yield TextDelta(str(longest * 1000))


talker, neighbour = Talker(), Neighbour()
