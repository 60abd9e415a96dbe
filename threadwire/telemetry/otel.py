"""Tracing on OpenTelemetry's SDK, which reads the `OTEL_` variables for endpoint, headers, sampling and batching."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping

from opentelemetry import context, propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from threadwire.telemetry.tracing import Attributes, Span, active_tracer

FLUSH_SECONDS = 2


class RecordedSpan(Span):
    def __init__(self, span: trace.Span) -> None:
        self.native = span

    @property
    def trace_id(self) -> str:
        return trace.format_trace_id(self.native.get_span_context().trace_id)

    def describe(self, attributes: Attributes, name: str | None = None) -> None:
        self.native.set_attributes(attributes)
        if name:
            self.native.update_name(name)

    def fail(self, kind: str) -> None:
        self.native.set_attribute("error.type", kind)
        self.native.set_status(trace.StatusCode.ERROR)

    def end(self) -> None:
        self.native.end()


class Tracer:
    def __init__(self, service: str) -> None:
        self._provider: TracerProvider | None = None
        # Agents' own spans go to the global provider. One that their code has set up already is used as it is.
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            resource = Resource.create({SERVICE_NAME: service}).merge(OTELResourceDetector().detect())
            self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
            self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
            trace.set_tracer_provider(self._provider)
        self._tracer = trace.get_tracer("threadwire")
        # Not the configured propagators: they would store a client's baggage, and pass it on to models and tools.
        self._between_processes = TraceContextTextMapPropagator()

    def close(self) -> None:
        """Send what is left, without letting a collector that is down hold up the exit."""
        if self._provider:
            flushing = threading.Thread(target=self._provider.shutdown, daemon=True)
            flushing.start()
            flushing.join(FLUSH_SECONDS)

    def carrier(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        self._between_processes.inject(headers)
        return headers

    def serving(self, headers: Mapping[str, str]) -> contextlib.AbstractContextManager[None]:
        """Trace a client's request, within the trace that its headers name, if any."""
        return self._activated(propagate.extract(headers, context.Context()))

    def continuing(self, carrier: Mapping[str, str]) -> contextlib.AbstractContextManager[None]:
        return self._activated(self._between_processes.extract(carrier, context.Context()))

    def begin(self, name: str, attributes: Attributes, kind: str = "internal", seconds_ago: float = 0) -> RecordedSpan:
        start_time = time.time_ns() - round(seconds_ago * 1e9)
        span_kind = trace.SpanKind[kind.upper()]
        return RecordedSpan(self._tracer.start_span(name, kind=span_kind, attributes=attributes, start_time=start_time))

    def begin_model_call(self, model: str) -> RecordedSpan:
        return self.begin(f"chat {model}", {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}, "client")

    def begin_tool_call(self, tool: str, call_id: str) -> RecordedSpan:
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "gen_ai.tool.call.id": call_id}
        return self.begin(f"execute_tool {tool}", attributes)

    def span(
        self, name: str, attributes: Attributes, kind: str = "internal"
    ) -> contextlib.AbstractContextManager[RecordedSpan]:
        return self.inside(self.begin(name, attributes, kind))

    @contextlib.contextmanager
    def inside(self, span: RecordedSpan) -> Iterator[RecordedSpan]:
        with self._activated(trace.set_span_in_context(span.native)), self.ending(span):
            yield span

    @contextlib.contextmanager
    def ending(self, span: RecordedSpan) -> Iterator[RecordedSpan]:
        try:
            yield span
        except Exception as error:  # Only its type is recorded, since its message may quote a prompt or a key.
            span.fail(type(error).__name__)
            raise
        finally:
            span.end()

    @contextlib.contextmanager
    def _activated(self, parent: context.Context) -> Iterator[None]:
        ours, theirs = active_tracer.set(self), context.attach(parent)
        try:
            yield
        finally:
            context.detach(theirs)
            active_tracer.reset(ours)
