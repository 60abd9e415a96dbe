"""Running one step's tool calls side by side."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from threadwire.agents.approvals import approved_args
from threadwire.agents.context import Context
from threadwire.agents.errors import AgentError, Interrupt, Interrupted, ToolError, public_message
from threadwire.agents.events import ContentBlock, Event, ToolStarted
from threadwire.agents.messages import Content, Message, ToolCall, as_text, storable_text, tool_result
from threadwire.agents.relay import Relay
from threadwire.agents.tools import Tool
from threadwire.telemetry import tracing

logger = logging.getLogger(__name__)


async def run_calls(calls: Sequence[ToolCall], tools: Mapping[str, Tool], ctx: Context) -> AsyncGenerator[Event, None]:
    """Announce every call, run them all, and yield each result as it arrives.

    If some calls interrupt, the others still finish, and then one `Interrupted` carries all the questions.
    """
    for call in calls:
        yield ToolStarted(call)
    relay = Relay(len(calls))

    async def run(call: ToolCall) -> list[Interrupt]:
        try:
            relay.post(await _answer(call, tools, ctx.for_call(call.id, relay)))
        except Interrupted as pause:
            return pause.interrupts
        finally:
            relay.sender_done()
        return []

    tasks = [asyncio.create_task(run(call)) for call in calls]
    try:
        async with aclosing(relay.events()) as events:
            async for event in events:
                yield event
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    if interrupts := [interrupt for task in tasks for interrupt in task.result()]:
        raise Interrupted(interrupts)


async def _answer(call: ToolCall, tools: Mapping[str, Tool], ctx: Context) -> Message:
    edited = None
    try:
        # A model may make a name up, and a span's name must not be open-ended.
        with tracing.tool_span(call.function.name if call.function.name in tools else "unknown", call.id):
            tool, args = _look_up(call, tools)
            # Validation comes first, so that nobody is asked to approve a call that cannot run.
            valid = tool.validate(args)
            if tool.approval and (approved := approved_args(tool.name, args, ctx)) != args:
                valid = tool.validate(edited := approved)
            result = tool_result(call, _content(await tool.run(valid, ctx)))
    # The boundary with users' code: whatever a tool does wrong goes back to the model.
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if task is not None and task.cancelling():
            raise
        if not isinstance(error, AgentError) or error.__cause__:
            logger.exception("tool %r failed in run %s", call.function.name, ctx.run_id)
        result = tool_result(call, storable_text(f"Error: {public_message(error)}"), "error")
    return result if edited is None else _noting_edit(result, edited)


def _look_up(call: ToolCall, tools: Mapping[str, Tool]) -> tuple[Tool, dict[str, Any]]:
    if (tool := tools.get(call.function.name)) is None:
        raise ToolError(f"there is no tool {call.function.name!r}; the tools are: {', '.join(tools) or 'none'}")
    if (args := call.args) is None:
        raise ToolError(f"the arguments are not a valid JSON object: {call.function.arguments:.500}")
    return tool, args


def _noting_edit(result: Message, edited: dict[str, Any]) -> Message:
    """The history still shows the model's own arguments, so it has to be told."""
    note, content = f"The user changed the arguments to {as_text(edited)}.\n", result.content
    content = note + content if isinstance(content, str) else [{"type": "text", "text": note}, *content]
    return replace(result, content=content, metadata={"edited_args": edited})


def _content(result: Any) -> Content:
    items = result if isinstance(result, list | tuple) else [result]
    try:
        if not any(isinstance(item, ContentBlock) for item in items):
            return storable_text(result)
        return [
            item.block if isinstance(item, ContentBlock) else {"type": "text", "text": storable_text(item)}
            for item in items
        ]
    except TypeError as error:
        raise ToolError(f"the call took effect, but its result is lost: {error}") from error
