"""`LiteLLMAgent`: ask the model, run the tools that it calls, and repeat until it answers."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing
from itertools import takewhile
from typing import Any

from threadwire.agents.base import BaseAgent
from threadwire.agents.calls import run_calls
from threadwire.agents.context import Context
from threadwire.agents.errors import StepLimitReached
from threadwire.agents.events import Event, StepBoundary
from threadwire.agents.messages import Message, pending_calls
from threadwire.agents.models.base import Model
from threadwire.agents.models.litellm import LiteLLMModel
from threadwire.agents.steps import Fold
from threadwire.agents.subagents import AgentTool
from threadwire.agents.tools import FunctionTool, Tool

SystemPrompt = str | Callable[[Context], str | Awaitable[str]]


class LiteLLMAgent(BaseAgent):
    """Given a history that ends in unanswered tool calls, it runs those first. So history is all it needs to resume.

    `model` is a LiteLLM model name, with `options` such as `temperature` or `api_base`, or any `Model`.
    """

    resumable = True

    def __init__(
        self,
        model: str | Model,
        *,
        system: SystemPrompt | None = None,
        tools: Iterable[Tool | BaseAgent | Callable[..., Any]] = (),
        max_steps: int = 25,
        name: str | None = None,
        description: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        input_type: Any = None,
        output_type: Any = None,
        state_type: Any = None,
        config_type: Any = None,
        **options: Any,
    ) -> None:
        if options and not isinstance(model, str):
            raise TypeError(f"pass {', '.join(options)} to {type(model).__name__}(...), not to the agent")
        self.model = LiteLLMModel(model, **options) if isinstance(model, str) else model
        self.system = system
        self.max_steps = max_steps
        self.name = name or self.name
        self.description = description or self.description
        self.metadata = metadata or self.metadata
        self.input_type = input_type or self.input_type
        self.output_type = output_type or self.output_type
        self.state_type = state_type or self.state_type
        self.config_type = config_type or self.config_type
        self.tools: dict[str, Tool] = {}
        for tool in map(_as_tool, tools):
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise ValueError(f"two tools are named {tool.name!r}")

    async def prepare(self) -> None:
        await self.model.prepare()
        for tool in self.tools.values():
            await tool.prepare()

    async def stream(self, messages: list[Message], ctx: Context | None = None) -> AsyncIterator[Event]:
        ctx = ctx or Context()
        history = list(messages)
        specs = [tool.spec for tool in self.tools.values()]
        fold = Fold()
        steps = _steps_taken(history)
        while True:
            if calls := pending_calls(history):
                async with aclosing(run_calls(calls, self.tools, ctx)) as events:
                    async for event in events:
                        history += fold.add(event)
                        yield event
            yield StepBoundary()
            if injected := await ctx.take_injected():
                history += injected
                steps = 0
            if steps >= self.max_steps:
                raise StepLimitReached(self.max_steps)
            if ctx.step_limit and steps >= ctx.step_limit:
                raise StepLimitReached(ctx.step_limit, "config.recursion_limit")
            steps += 1
            async with aclosing(self.model.stream([*await self._system(ctx), *history], specs)) as events:
                async for event in events:
                    fold.add(event)
                    yield event
            history += (reply := fold.close())
            if not (reply and reply[0].tool_calls):
                return

    async def _system(self, ctx: Context) -> list[Message]:
        prompt = self.system(ctx) if callable(self.system) else self.system
        text = await prompt if inspect.isawaitable(prompt) else prompt
        return [Message("system", text)] if text else []


def _as_tool(tool: Tool | BaseAgent | Callable[..., Any]) -> Tool:
    if isinstance(tool, Tool):
        return tool
    return AgentTool(tool) if isinstance(tool, BaseAgent) else FunctionTool(tool)


def _steps_taken(history: list[Message]) -> int:
    """The tool steps that the history ends in, so that a takeover or an approval does not reset the limit."""
    tail = takewhile(lambda message: message.role == "tool" or message.tool_calls, reversed(history))
    return sum(message.role == "assistant" for message in tail)
