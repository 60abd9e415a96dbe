"""Chunks in, events out, with no I/O. Every provider's quirks are absorbed here, once."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from threadwire.agents.errors import ModelError
from threadwire.agents.events import (
    ContentBlock,
    Event,
    ProviderFields,
    ReasoningDelta,
    TextDelta,
    ToolCallDelta,
    Usage,
)
from threadwire.agents.messages import Function, Message, ToolCall, as_text
from threadwire.agents.models.chunks import CallFragment, Chunk, Delta, FunctionFragment

_CUT_SHORT = {
    "length": "the model ran out of tokens before it finished; raise max_tokens",
    "content_filter": "the model's provider withheld the answer",
}


class ProviderReply(Exception):
    """What a provider said when it failed. It may quote keys or prompts, so it is for the log alone."""


@dataclass(slots=True)
class _PartialCall:
    id: str
    provider_id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    def build(self) -> ToolCall:
        arguments = "".join(self.arguments).strip() or "{}"
        return ToolCall(self.id, Function(self.name, arguments), extra=self.extra or None)

    def is_followed_by(self, fragment: CallFragment, function: FunctionFragment) -> bool:
        """Whether a fragment at this call's index begins another call."""
        if not (function.name and self.name):
            return False
        if function.name != self.name or (fragment.id and fragment.id != self.provider_id):
            return True
        # Some providers repeat the name, or the name and id, on every fragment of one call.
        if fragment.id and not function.arguments:
            return False
        return bool(self.arguments) and self.arguments[-1].rstrip().endswith("}") and self.build().args is not None


class Assembler:
    def __init__(self, model: str, history: Iterable[Message]) -> None:
        self._model = model
        self._used_ids = {call.id for message in history for call in message.tool_calls or ()}
        self._calls: list[_PartialCall] = []
        self._by_index: dict[int | None, _PartialCall] = {}
        self._by_id: dict[str, _PartialCall] = {}
        self._thinking: list[str] = []
        self._fields: dict[str, list[dict[str, Any]]] = {}
        self._usage: Usage | None = None
        self._finish_reason: str | None = None
        self._answered = False

    def feed(self, chunk: Chunk) -> list[Event]:
        if chunk.error:
            raise ModelError("the model's provider reported an error", retryable=True) from ProviderReply(chunk.error)
        if (counts := chunk.usage) is not None:
            self._usage = Usage(counts.prompt_tokens or 0, counts.completion_tokens or 0, self._model)
        events: list[Event] = []
        for choice in chunk.choices or ():
            if choice.index:
                continue
            if choice.finish_reason:
                self._finish_reason = choice.finish_reason
            if (delta := choice.delta) is None:
                continue
            if reasoning := delta.reasoning_content or delta.reasoning:
                events.append(ReasoningDelta(reasoning))
            if text := delta.content or delta.refusal:
                self._answered = True
                events.append(TextDelta(text))
            if delta.tool_calls:
                events += map(self._add_fragment, delta.tool_calls)
            if delta.images:
                self._answered = True
                events += map(ContentBlock, delta.images)
            if delta.thinking_blocks or delta.reasoning_details or delta.reasoning_items:
                self._keep_opaque(delta)
        return events

    def finish(self) -> list[Event]:
        """The closing events. Calls appear only here, so a half-built one can never run."""
        if self._finish_reason is None:
            raise ModelError("the model's stream ended before its answer did", retryable=True)
        if self._finish_reason in _CUT_SHORT and (self._calls or not self._answered):
            raise ModelError(_CUT_SHORT[self._finish_reason])
        events: list[Event] = [call.build() for call in self._calls]
        fields: dict[str, Any] = dict(self._fields)
        if self._finish_reason in _CUT_SHORT:
            fields["finish_reason"] = self._finish_reason
        if fields:
            events.append(ProviderFields(fields))
        if self._usage is not None:
            events.append(self._usage)
        return events

    def _add_fragment(self, fragment: CallFragment) -> ToolCallDelta:
        function = fragment.function or FunctionFragment()
        call = self._by_index.get(fragment.index)
        if fragment.id in self._by_id and (not function.name or (call and call.provider_id != fragment.id)):
            call = self._by_id[fragment.id]
        if call is None and self._calls and not (function.name or fragment.id):
            call = self._calls[-1]
        if call is None or call.is_followed_by(fragment, function):
            call = self._begin_call(fragment.id)
        self._by_index[fragment.index] = call
        call.name = call.name or function.name or ""
        if arguments := as_text(function.arguments or ""):
            call.arguments.append(arguments)
        for key in ("extra_content", "provider_specific_fields"):
            if value := getattr(fragment, key):
                call.extra[key] = value
        return ToolCallDelta(call.id, call.name, arguments)

    def _begin_call(self, provider_id: str | None) -> _PartialCall:
        # Approvals and results are matched by id, so one that a provider reuses ("call_0") must be replaced.
        usable = provider_id if provider_id not in self._used_ids else None
        call = _PartialCall(usable or f"call_{uuid.uuid4().hex[:24]}", provider_id)
        self._used_ids.add(call.id)
        self._calls.append(call)
        if provider_id:
            self._by_id[provider_id] = call
        return call

    def _keep_opaque(self, delta: Delta) -> None:
        for block in delta.thinking_blocks or ():
            if block.get("type") == "redacted_thinking":
                self._keep("thinking_blocks", {"type": "redacted_thinking", "data": block.get("data")})
                continue
            # A block arrives in slices and its signature closes it. Providers refuse one without.
            self._thinking.append(block.get("thinking") or "")
            if signature := block.get("signature"):
                thinking, self._thinking = "".join(self._thinking), []
                self._keep("thinking_blocks", {"type": "thinking", "thinking": thinking, "signature": signature})
        for detail in delta.reasoning_details or ():
            self._keep("reasoning_details", detail)
        for item in delta.reasoning_items or ():
            self._keep("reasoning_items", item)

    def _keep(self, key: str, item: dict[str, Any]) -> None:
        self._fields.setdefault(key, []).append(item)
