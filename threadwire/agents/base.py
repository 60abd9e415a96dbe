"""The class that every native agent extends."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, cast

from threadwire.agents.context import Context
from threadwire.agents.errors import Interrupt, Interrupted
from threadwire.agents.events import Event, StateUpdate, innermost
from threadwire.agents.messages import Message
from threadwire.agents.questions import Questions
from threadwire.agents.schemas import json_schema
from threadwire.agents.steps import Fold, Step


@dataclass(slots=True)
class InvokeResult:
    text: str
    """The text of the last terminal step, or empty if there is none."""
    steps: list[Step]
    messages: list[Message] = field(default_factory=list, compare=False, repr=False)
    """The whole history, ready for the next turn."""
    interrupts: list[Interrupt] = field(default_factory=list)
    """What the agent paused to ask. Answer with `agent.resume()`."""
    context: Context = field(default_factory=Context, compare=False, repr=False)

    @property
    def state(self) -> dict[str, Any]:
        return self.context.state


class BaseAgent(ABC):
    """One instance serves many runs at once, so keep what belongs to a run in `stream()`'s local variables."""

    name: str | None = None
    description: str | None = None
    metadata: Mapping[str, Any] = MappingProxyType({})

    resumable: bool = False
    """Whether `stream()` carries on from a history that holds part of its own output.

    If not, after a crash or an interrupt the run is rewound to its starting state and entered again.
    """

    input_type: Any = None
    state_type: Any = None
    output_type: Any = None
    config_type: Any = None
    """Dataclasses, TypedDicts, msgspec structs or pydantic models, from which `schemas()` are derived."""

    @abstractmethod
    def stream(self, messages: list[Message], ctx: Context | None = None) -> AsyncIterator[Event]:
        """Answer the history, as an async generator of events."""

    async def prepare(self) -> None:  # noqa: B027
        """Do slow set-up. A worker awaits this once, before it takes work."""

    def is_terminal_step(self, step: Step) -> bool:
        """Whether the step's text could be the final answer."""
        return not step.tool_calls

    def schemas(self) -> dict[str, dict[str, Any]]:
        """JSON Schemas for the agent's `input`, `output`, `state` and `config`."""
        state = _with_messages(self.state_type)
        return {
            "input": _with_messages(self.input_type),
            "output": state if self.output_type is None else _with_messages(self.output_type),
            "state": state,
            "config": {"type": "object"} if self.config_type is None else json_schema(self.config_type),
        }

    async def invoke(self, messages: Sequence[Message] | str, ctx: Context | None = None) -> InvokeResult:
        """Run to the end, or to an interrupt, with no server. A string is one user message."""
        history = [Message("user", messages)] if isinstance(messages, str) else list(messages)
        if not all(isinstance(message, Message) for message in history):
            raise TypeError("invoke() takes text or a list of Messages; Message.from_dict makes one of a dict")
        ctx = ctx or Context()
        ctx = replace(
            ctx, state=dict(ctx.state), histories=dict(ctx.histories), questions=Questions(ctx.questions.spent)
        )
        starting_state = dict(ctx.state)
        fold = Fold()
        interrupts: list[Interrupt] = []
        try:
            async with closing_stream(self, list(history), ctx) as events:
                async for event in events:
                    ctx.note_saved(*fold.add(event), event)
                    if isinstance(update := innermost(event), StateUpdate):
                        update.apply(ctx.state)
        except Interrupted as pause:
            interrupts = pause.interrupts
        ctx.note_saved(*fold.close())
        if interrupts and not self.resumable:
            ctx.state = starting_state
        else:
            history += fold.messages
        if not interrupts:
            ctx.answers, ctx.questions = {}, Questions()
        return InvokeResult(self.final_text(fold.steps), fold.steps, history, interrupts, ctx)

    async def resume(self, paused: InvokeResult, answers: Mapping[str, Any]) -> InvokeResult:
        """Carry on from an interrupted `invoke()`, with responses by interrupt id."""
        if unknown := answers.keys() - {interrupt.id for interrupt in paused.interrupts}:
            raise ValueError(f"the result has no interrupt {min(unknown)!r}")
        ctx = paused.context
        return await self.invoke(paused.messages, replace(ctx, answers={**ctx.answers, **answers}))

    def final_text(self, steps: Sequence[Step]) -> str:
        return next((step.text for step in reversed(steps) if self.is_terminal_step(step)), "")


def closing_stream(agent: BaseAgent, messages: list[Message], ctx: Context) -> aclosing[AsyncGenerator[Event, None]]:
    """The agent's events, closed on exit so that its tools and connections end with their consumer."""
    # A sub-agent starts over with the agent that called it.
    ctx.resumable = agent.resumable and (ctx.resumable or not ctx.namespace)
    return aclosing(cast("AsyncGenerator[Event, None]", agent.stream(messages, ctx)))


def _with_messages(kind: Any) -> dict[str, Any]:
    schema = {"type": "object"} if kind is None else json_schema(kind)
    if schema.get("type") != "object":
        return schema
    properties: Any = schema.get("properties", {})
    return {**schema, "properties": {"messages": {"type": "array", "items": {"type": "object"}}, **properties}}
