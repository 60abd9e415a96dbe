"""Turning an agent's events into what watchers see and what the thread keeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from threadwire.agents import events
from threadwire.agents.context import Context
from threadwire.agents.errors import Interrupt, StepLimitReached
from threadwire.agents.messages import Message, ToolCall, pending_calls, to_json
from threadwire.agents.steps import Fold
from threadwire.protocol.events import Namespace
from workers.attempt import Attempt
from workers.narration import MessageStream
from workers.native.conversation import Conversation
from workers.native.history import History
from workers.native.narrator import MODEL_NODE, TOOLS_NODE, Narrator

_CUT_OFF = "the run stopped before this call returned, so it may or may not have taken effect"


@dataclass(slots=True)
class RunState:
    """What the recorders of a run's agents share."""

    attempt: Attempt
    conversation: Conversation
    ctx: Context
    """The root agent's."""
    values_changed: bool = False
    flushed: bool = False
    """Whether all that was saved is known to be stored."""


class Recorder:
    """For one agent: the root, or a sub-agent, whose history is kept in the thread's scratch space."""

    def __init__(self, run: RunState, history: History, name: str, namespace: Namespace = ()) -> None:
        self.fold = Fold()
        self.narrator = Narrator(run.attempt, namespace)
        self._run = run
        self._history = history
        self._name = name
        self._namespace = namespace
        self._stream: MessageStream | None = None
        self._stream_id = ""
        self._follows_tool = False
        self._children: dict[str, Recorder] = {}
        self._unsaved: str | None = None
        """The node whose messages are not yet in a checkpoint."""

    def add(self, event: events.Event) -> bool:
        """Returns whether the agent must wait until all so far is stored."""
        if type(event) is events.TextDelta:
            if event.text:
                (self._stream or self._open()).text(event.text)
                self.fold.add(event)
            return False
        if type(event) is events.Nested:
            return self._add_nested(event.segment, event.event)
        self._narrate(event)
        self._keep(self.fold.add(event))
        if isinstance(event, events.ToolStarted):
            self._save()
            self.narrator.start_tool(event.call)
            return not self._run.flushed
        # An update from a tool waits for the tool's result, so that a call that runs again does not apply it twice.
        if isinstance(event, events.StepBoundary | Message) or (
            isinstance(event, events.StateUpdate) and not (self._namespace or self.narrator.running)
        ):
            self._save()
        return False

    def finish(self) -> None:
        self._keep(self.fold.close())
        self._save(last=True)

    def pause(self, interrupts: list[Interrupt]) -> None:
        self.finish()
        self.narrator.pause_tools(interrupts)

    def abandon(self, error: str | None) -> None:
        """Keep what watchers saw, and leave no call unanswered. `error` is None for a cancellation."""
        for child in self._children.values():
            child.abandon(error)
            child._announce("interrupted" if error is None else "failed", error)
        self._keep(self.fold.abandon(), error)
        for result in self._history.close_calls(_CUT_OFF):
            self._report(result, to_json(result.to_dict()))
        self._save(last=True)

    def _narrate(self, event: events.Event) -> None:
        match event:
            case events.ReasoningDelta(text) if text:
                self._open().text(text, "reasoning")
            case events.ToolCallDelta():
                self._open().tool_arguments(event.id, event.name, event.arguments)
            case ToolCall():
                self._open().tool_call(event.id, event.function.name, event.function.arguments)
            case events.ContentBlock():
                self._open().block(event.block)
            case events.ToolOutputDelta():
                self.narrator.tool_output(event.tool_call_id, event.text)
            case events.Custom():
                self.narrator.custom(event.name, event.payload)
            case events.Usage():
                self._run.attempt.count_usage(event.model or self._name, event.input_tokens, event.output_tokens)
            case events.StateUpdate():
                self.narrator.update(TOOLS_NODE if self.narrator.running else MODEL_NODE, event.values)
                self._run.conversation.values |= {key: to_json(value) for key, value in event.values.items()}
                self._run.values_changed = True
                event.apply(self._run.ctx.state)
                self._note_saved(event)

    def _open(self) -> MessageStream:
        if self._stream is None:
            if (limit := self._run.ctx.step_limit) and len(self.fold.steps) >= limit:
                raise StepLimitReached(limit, "config.recursion_limit")
            if self._follows_tool:
                self._run.attempt.note_model_call()
            self._stream_id = self.fold.open().id
            self._stream = self.narrator.start_message(self._stream_id)
        return self._stream

    def _keep(self, messages: Sequence[Message], error: str | None = None) -> None:
        streamed = self._stream_id
        if self._stream is not None and self.fold.draft is None:
            stream, self._stream = self._stream, None
            # A stream that held only half a call leaves no message.
            nothing = Message("assistant", id=streamed, metadata={"incomplete": True})
            self.narrator.finish_message(stream, next((m for m in messages if m.id == streamed), nothing), error)
        for message in messages:
            if message.role == "tool" and message.tool_call_id not in self.narrator.running:
                self._start_unannounced(message)
            elif message.role != "tool" and message.id != streamed:
                self.narrator.whole_message(message)
            self._report(message, self._history.put(message))

    def _start_unannounced(self, result: Message) -> None:
        """Clients ignore the end of a call that they never saw start, and an agent need not yield `ToolStarted`."""
        for call in pending_calls(self._history.messages):
            if call.id == result.tool_call_id:
                self.narrator.start_tool(call)

    def _report(self, message: Message, stored: bytes) -> None:
        self._note_saved(message)
        self._follows_tool = message.role == "tool"
        self._unsaved = TOOLS_NODE if self._follows_tool else MODEL_NODE
        if self._follows_tool:
            self.narrator.finish_tool(message, stored)
        self.narrator.update(self._unsaved, {"messages": [msgspec.Raw(stored)]})

    def _note_saved(self, output: events.Event) -> None:
        if not self._namespace:  # A sub-agent's tool does this for it.
            self._run.ctx.note_saved(output)

    def _save(self, last: bool = False) -> None:
        run, node, self._unsaved = self._run, self._unsaved, None
        if not (node or run.values_changed):
            return
        run.conversation.save_spent(run.ctx.questions.spent)
        if node and self._namespace:
            run.attempt.save_child(self._namespace, b'{"messages":[%b]}' % b",".join(self._history.encoded))
        if run.values_changed or not self._namespace:
            (run.conversation.save_last if last and not self._namespace else run.conversation.save)(node or MODEL_NODE)
        run.values_changed = run.flushed = False

    def _add_nested(self, segment: str, event: events.Event) -> bool:
        if isinstance(event, events.AgentStarted):
            history = History(to_json(message.to_dict()) for message in event.messages)
            child = self._children[segment] = Recorder(self._run, history, event.name, (*self._namespace, segment))
            child._announce("started", cause={"type": "toolCall", "toolCallId": event.tool_call_id})
            # A sub-agent that resumes has taken its history out.
            if child._namespace in self._run.ctx.histories:
                child.narrator.custom("threadwire.restarted", {"runId": self._run.attempt.run.id})
            self._run.conversation.mark_child(child._namespace, child._namespace in self._run.ctx.finished)
            child._unsaved = MODEL_NODE
            child._save()
        elif isinstance(event, events.AgentFinished):
            child = self._children.pop(segment)
            if event.status == "failed":
                child.abandon(event.error)
            else:
                child.pause(event.interrupts) if event.interrupts else child.finish()
            self._run.conversation.mark_child(child._namespace, event.status == "completed")
            child._announce(event.status, event.error)
        else:
            return self._children[segment].add(event)
        return False

    def _announce(self, status: str, error: str | None = None, **details: Any) -> None:
        if error is not None:
            details["error"] = error
        self._run.attempt.announce_child(self._namespace, self._name, status, **details)
