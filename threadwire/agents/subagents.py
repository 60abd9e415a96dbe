"""An agent used as another's tool."""

from typing import Any

from threadwire.agents.base import BaseAgent, closing_stream
from threadwire.agents.context import Context
from threadwire.agents.errors import Interrupted, ToolError, public_message
from threadwire.agents.events import (
    AgentFinished,
    AgentStarted,
    Event,
    Nested,
    ReasoningDelta,
    StateUpdate,
    TextDelta,
    ToolCallDelta,
    innermost,
)
from threadwire.agents.messages import Message
from threadwire.agents.steps import Fold, Step
from threadwire.agents.tools import Tool
from threadwire.protocol.ids import new_id

_TASK = {"type": "string", "description": "What to do, with all that is needed: the agent sees nothing else."}
_CUT_SHORT = "\n[This answer was cut short at the token limit.]"
_TOKENS = (TextDelta, ReasoningDelta, ToolCallDelta)


class AgentTool(Tool):
    """Gives the agent a task as its only message, and returns its final text."""

    def __init__(
        self, agent: BaseAgent, *, name: str | None = None, description: str | None = None, approval: bool = False
    ) -> None:
        if not (name := name or agent.name):
            raise ValueError("an agent needs a name to be used as a tool; set its `name`")
        parameters = {"type": "object", "properties": {"task": _TASK}, "required": ["task"]}
        super().__init__(name, description or agent.description or "", parameters, approval=approval)
        self.agent = agent

    async def prepare(self) -> None:
        await self.agent.prepare()

    def validate(self, args: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(args.get("task"), str):
            raise ToolError("invalid arguments: `task` must be a string")
        return args

    async def run(self, args: dict[str, Any], ctx: Context) -> str:
        relay, call_id = ctx.relay, ctx.tool_call_id
        assert relay is not None and call_id is not None
        segment = f"{self.name}:{call_id}"
        child = ctx.for_agent(segment)
        saved = ctx.histories.pop(child.namespace, None) if self.agent.resumable and ctx.resumable else None
        history = saved or [Message("user", args["task"], id=new_id())]
        fold = Fold()
        unsaved = None if self.agent.resumable else _UnsavedUpdates(ctx)

        async def forward(event: Event) -> None:
            if unsaved and unsaved.take(event):
                return
            # Waiting for the consumer keeps its promise that calls are saved before they run.
            await relay.send(Nested(segment, event), confirm=not isinstance(event, _TOKENS))

        await forward(AgentStarted(self.name, call_id, history))
        if saved and child.namespace in ctx.finished:
            # It had answered, and its worker died before the answer was saved as this call's result.
            await forward(AgentFinished("completed"))
            return self.agent.final_text(_steps_in(history))
        try:
            async with closing_stream(self.agent, list(history), child) as events:
                async for event in events:
                    child.note_saved(*fold.add(event), event)
                    await forward(event)
        except Interrupted as pause:
            child.note_saved(*fold.close())
            ctx.histories[child.namespace] = history + fold.messages
            await forward(AgentFinished("interrupted", interrupts=pause.interrupts))
            raise
        except Exception as error:  # Announced here, and then handled as any tool's failure.
            await forward(AgentFinished("failed", public_message(error)))
            raise
        fold.close()
        await forward(AgentFinished("completed"))
        answer = self.agent.final_text(_steps_in(history) + fold.steps)
        is_cut = fold.messages and (fold.messages[-1].extra or {}).get("finish_reason") == "length"
        return answer + _CUT_SHORT if is_cut else answer


class _UnsavedUpdates:
    """Those of an agent that would make them again if it started over. Others see them at once, but not storage."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._before = dict(ctx.state)
        self._values: dict[str, Any] = {}

    def take(self, event: Event) -> bool:
        """Returns whether the event is held back."""
        state = self._ctx.state
        if isinstance(update := innermost(event), StateUpdate):
            update.apply(state)
            self._values |= update.values
            return True
        if isinstance(event, AgentFinished) and event.interrupts:
            for key in [key for key, value in self._values.items() if key in state and state[key] is value]:
                del state[key]
                if key in self._before:
                    state[key] = self._before[key]
        elif isinstance(event, AgentFinished) and self._values:
            self._ctx.update(**{key: state.get(key, value) for key, value in self._values.items()})
        return False


def _steps_in(history: list[Message]) -> list[Step]:
    fold = Fold()
    for message in history:
        if message.role == "assistant":
            fold.close()
        fold.add(message)
    fold.close()
    return fold.steps
