"""Spans for a graph's model and tool calls. The handler is attached only while tracing is on."""

from typing import TYPE_CHECKING, Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphBubbleUp

from threadwire.telemetry import tracing

if TYPE_CHECKING:
    from threadwire.telemetry.otel import Tracer


class Spans(BaseCallbackHandler):
    run_inline = ignore_chain = ignore_retriever = ignore_custom_event = True

    def __init__(self, tracer: "Tracer") -> None:
        self._tracer = tracer
        self._open: dict[UUID, tracing.Span] = {}

    def on_chat_model_start(self, serialized: dict[str, Any], messages: Any, *, run_id: UUID, **details: Any) -> None:
        model = (details.get("metadata") or {}).get("ls_model_name") or serialized.get("name", "")
        self._open[run_id] = self._tracer.begin_model_call(model)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if span := self._open.pop(run_id, None):
            for generation in response.generations[0] if response.generations else ():
                if usage := getattr(getattr(generation, "message", None), "usage_metadata", None):
                    span.describe(tracing.token_counts(usage["input_tokens"], usage["output_tokens"]))
            span.end()

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, error)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **details: Any) -> None:
        self._open[run_id] = self._tracer.begin_tool_call(serialized.get("name", ""), details.get("tool_call_id") or "")

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, error)

    def _end(self, run_id: UUID, error: BaseException | None = None) -> None:
        if span := self._open.pop(run_id, None):
            if isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
                span.fail(type(error).__name__)
            span.end()
