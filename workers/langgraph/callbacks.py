"""The hooks through which LangChain and LangGraph report to the narrator.

They call it directly. Through `astream`'s queue, each token would cost a wake-up of the loop and a task.
"""

import asyncio
import time
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langgraph.errors import GraphBubbleUp
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.pregel._tools import StreamToolCallHandler

from threadwire.agents.errors import public_message
from threadwire.telemetry.tracing import active_tracer
from workers.attempt import Attempt
from workers.langgraph.narrator import Narrator
from workers.langgraph.plain import PlainMessages
from workers.langgraph.relay import Relay
from workers.langgraph.spans import Spans
from workers.langgraph.speech import Call

BURST_GAP_SECONDS = 0.001
TOKENS_A_TURN = 32

current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)
"""The tool call that the running code is part of."""


def handlers(attempt: Attempt, relay: Relay, narrator: Narrator, plain: PlainMessages) -> list[BaseCallbackHandler]:
    pacer = _Pacer(attempt, relay)
    spans = [Spans(tracer)] if (tracer := active_tracer.get()) else []
    return [_Messages(attempt, relay, narrator, pacer, plain), _Tools(attempt, relay, narrator), pacer, *spans]


class _Pacer(AsyncCallbackHandler):
    """Gives the loop a turn now and then. A model that never waits would hold back its own tokens and everyone's."""

    run_inline = ignore_chain = ignore_agent = ignore_chat_model = ignore_retriever = ignore_custom_event = True
    ignore_llm = True
    """LangChain reads this at each token, so it is cleared only for those after which to yield."""

    def __init__(self, attempt: Attempt, relay: Relay) -> None:
        self._outbox = attempt.outbox
        self._relay = relay
        self._last_at = 0.0
        self._burst = 0

    def count_token(self) -> None:
        now = time.monotonic()
        self._burst = self._burst + 1 if now - self._last_at < BURST_GAP_SECONDS else 0
        self._last_at = now
        if self._outbox.full or self._burst % TOKENS_A_TURN in (1, 2):
            self.ignore_llm = not self._relay.on_loop()

    async def on_llm_new_token(self, token: Any, **_: Any) -> None:
        self.ignore_llm = True
        # For a sync model, LangChain runs this on a loop of its own.
        if asyncio.get_running_loop() is self._relay.loop:
            await (self._outbox.make_room() if self._outbox.full else asyncio.sleep(0))
            self._last_at = time.monotonic()

    async def on_stream_event(self, event: Any, **_: Any) -> None:
        await self.on_llm_new_token("")


class _Messages(StreamMessagesHandler):
    """LangGraph's handler finds the messages that nodes return. Those of models are followed here, call by call."""

    def __init__(self, attempt: Attempt, relay: Relay, narrator: Narrator, pacer: _Pacer, plain: PlainMessages) -> None:
        super().__init__(self._returned, subgraphs=True)
        self._attempt = attempt
        self._relay = relay
        self._narrator = narrator
        self._speech = narrator.speech
        self._pacer = pacer
        self._plain = plain
        self.seen = plain.seen

    def on_chat_model_start(self, *arguments: Any, **details: Any) -> None:
        self._relay.post(self._attempt.note_model_call)
        super().on_chat_model_start(*arguments, **details)

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        if self._relay.closed:
            # The only way to stop a model that streams in a thread.
            raise asyncio.CancelledError
        if (origin := self.metadata.get(run_id)) and isinstance(chunk, ChatGenerationChunk):
            self._relay.post(self._speech.chunk, run_id, origin, chunk.message, current_call.get())
            self._pacer.count_token()

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        """A model that is asked for protocol events reports those in place of chunks."""
        if event["event"] == "message-start":
            chunk = AIMessageChunk(content="", id=event.get("id") or event.get("message_id"))
        elif event["event"] == "content-block-delta":
            delta = event["delta"]
            chunk = AIMessageChunk(
                content=delta.get("text", ""), additional_kwargs={"reasoning_content": delta.get("reasoning")}
            )
        else:
            return
        self.on_llm_new_token("", chunk=ChatGenerationChunk(message=chunk), run_id=run_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        origin = self.metadata.pop(run_id, None)
        generation = response.generations[0][0] if response.generations and response.generations[0] else None
        if not isinstance(generation, ChatGeneration):
            return
        message = generation.message
        self._relay.post(self._speech.count_usage, message, origin[1].get("ls_model_name") if origin else None)
        if origin:
            self.seen.add(message.id or "")
            self._plain.note_reply(origin, message)
            self._relay.post(self._speech.finish, run_id, origin, message, current_call.get())

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.metadata.pop(run_id, None)
        if not self._attempt.stop:
            self._relay.post(self._speech.fail, run_id, public_message(error))

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if origin := self.metadata.get(run_id):
            self._relay.post(self._speech.note_failure, origin[1]["langgraph_checkpoint_ns"])
        super().on_chain_error(error, run_id=run_id, **details)

    def _find_and_emit_messages(self, meta: Any, response: Any) -> None:
        super()._find_and_emit_messages(meta, response)
        self._plain.note(meta, response)

    def _returned(self, event: Any) -> None:
        message: BaseMessage
        namespace, _, (message, metadata) = event
        self._relay.post(self._narrator.returned_message, (namespace, metadata), message, current_call.get())


class _Tools(StreamToolCallHandler):
    ignore_llm = ignore_chain = ignore_chat_model = True

    def __init__(self, attempt: Attempt, relay: Relay, narrator: Narrator) -> None:
        super().__init__(self._report, subgraphs=True)
        self._attempt = attempt
        self._relay = relay
        self._narrator = narrator
        self._calls: dict[UUID, tuple[Call, Call | None]] = {}
        """Each running call, with the one that it runs within."""

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **details: Any) -> None:
        super().on_tool_start(serialized, input_str, run_id=run_id, **details)
        if run_id not in self._run_to_call:
            return
        namespace, call_id, _ = self._run_to_call[run_id]
        call = Call(namespace, call_id, details["metadata"].get("langgraph_node", ""), serialized.get("name", ""))
        self._calls[run_id] = call, current_call.get()
        current_call.set(call)
        self._relay.post(self._narrator.tool_started, call, details.get("inputs"))

    def on_tool_end(self, output: Any, *, run_id: UUID, **details: Any) -> None:
        if call := self._leave(run_id):
            self._relay.post(self._narrator.tool_finished, call, output)
        super().on_tool_end(output, run_id=run_id, **details)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if (call := self._leave(run_id)) and not self._attempt.stop and not isinstance(error, GraphBubbleUp):
            self._relay.post(self._narrator.tool_failed, call, public_message(error))
        super().on_tool_error(error, run_id=run_id, **details)

    def _leave(self, run_id: UUID) -> Call | None:
        if run_id not in self._calls:
            return None
        call, outer = self._calls.pop(run_id)
        current_call.set(outer)
        return call

    def _report(self, event: Any) -> None:
        namespace, _, data = event
        if data["event"] == "tool-output-delta":
            for call, _ in list(self._calls.values()):
                if (call.namespace, call.id) == (namespace, data["tool_call_id"]):
                    self._relay.post(self._narrator.tool_output, call, data["delta"])
