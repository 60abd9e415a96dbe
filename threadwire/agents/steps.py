"""The one fold from events to messages and steps, shared by `invoke()`, the tool loop and the worker."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from threadwire.agents.events import (
    ContentBlock,
    Event,
    ProviderFields,
    ReasoningDelta,
    StepBoundary,
    TextDelta,
    ToolStarted,
    Usage,
)
from threadwire.agents.messages import Content, Message, ToolCall
from threadwire.protocol.ids import new_id

_EVENT_TYPES = get_args(Event)


@dataclass(slots=True)
class Step:
    """What lies between two boundaries. `step` counts from 0."""

    step: int
    reasoning: str = ""
    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_messages: list[Message] = field(default_factory=list)


class Draft:
    """An assistant message that is still being written."""

    __slots__ = ("blocks", "calls", "fields", "id", "reasoning", "text", "usage")

    def __init__(self) -> None:
        self.id = new_id()
        self.text: list[str] = []
        """The text since the last block."""
        self.blocks: list[dict[str, Any]] = []
        self.reasoning: list[str] = []
        self.calls: list[ToolCall] = []
        self.fields: dict[str, Any] = {}
        self.usage: Usage | None = None

    def add_block(self, block: dict[str, Any]) -> None:
        self.blocks += [*self._text_block(), block]
        self.text = []

    def add_usage(self, usage: Usage) -> None:
        before = self.usage or Usage()
        self.usage = Usage(
            before.input_tokens + usage.input_tokens,
            before.output_tokens + usage.output_tokens,
            usage.model or before.model,
        )

    def message(self) -> Message | None:
        """The message so far, or None if it says nothing."""
        content: Content = self.blocks + self._text_block() if self.blocks else "".join(self.text)
        reasoning = "".join(self.reasoning)
        if not (content or reasoning or self.calls):
            return None
        return Message(
            "assistant",
            content,
            id=self.id,
            tool_calls=self.calls or None,
            reasoning_content=reasoning or None,
            metadata=self._metadata(),
            extra=self.fields or None,
        )

    def _text_block(self) -> list[dict[str, Any]]:
        text = "".join(self.text)
        return [{"type": "text", "text": text}] if text else []

    def _metadata(self) -> dict[str, Any] | None:
        if (usage := self.usage) is None:
            return None
        counts = {key: getattr(usage, key) for key in ("input_tokens", "output_tokens", "total_tokens")}
        return {"usage": counts, "model": usage.model} if usage.model else {"usage": counts}


class Fold:
    """Gathers one agent's events. A sub-agent's (`Nested`) belong to a fold of their own.

    An assistant message ends at a boundary, when a tool starts, or when a whole message is yielded.
    """

    __slots__ = ("_in_step", "draft", "messages", "steps")

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.messages: list[Message] = []
        self.draft: Draft | None = None
        self._in_step: list[Message] = []

    def add(self, event: Event) -> Sequence[Message]:
        """Take an event, and return the messages that it completed."""
        if type(event) is TextDelta:
            (self.draft or self.open()).text.append(event.text or "")
            return ()
        match event:
            case ReasoningDelta():
                self.open().reasoning.append(event.text)
            case StepBoundary():
                return self.close()
            case ToolCall():
                self.open().calls.append(event)
            case ToolStarted():
                return self._seal()
            case Message():
                return [*self._seal(), self._keep(event if event.id else replace(event, id=new_id()))]
            case Usage():
                self.open().add_usage(event)
            case ContentBlock():
                self.open().add_block(event.block)
            case ProviderFields():
                self.open().fields.update(event.fields)
            case _ if type(event) not in _EVENT_TYPES:
                raise TypeError(f"an agent yields events such as TextDelta(text), not {type(event).__name__}")
        return ()

    def open(self) -> Draft:
        """The assistant message being written, which starts now if there is none."""
        if self.draft is None:
            self.draft = Draft()
        return self.draft

    def close(self) -> Sequence[Message]:
        """End the step, as a boundary or the end of the stream does."""
        sealed = self._seal()
        said = [message for message in self._in_step if message.role == "assistant"]
        results = [message for message in self._in_step if message.role == "tool"]
        self._in_step = []
        if said or results:
            reasoning = "".join(message.reasoning_content or "" for message in said)
            text = "".join(message.text for message in said)
            calls = [call for message in said for call in message.tool_calls or ()]
            self.steps.append(Step(len(self.steps), reasoning, text, calls, results))
        return sealed

    def abandon(self) -> Sequence[Message]:
        """End a stream that was cut off, keeping what was said but no call that had yet to start."""
        if self.draft is not None:
            self.draft.calls = []
        sealed = self.close()
        for message in sealed:
            message.metadata = {**(message.metadata or {}), "incomplete": True}
        return sealed

    def _seal(self) -> Sequence[Message]:
        draft, self.draft = self.draft, None
        message = draft.message() if draft else None
        return [self._keep(message)] if message else ()

    def _keep(self, message: Message) -> Message:
        self.messages.append(message)
        self._in_step.append(message)
        return message
