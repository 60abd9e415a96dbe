"""Spans, for code that need not know whether tracing is on. When it is off, a span is one look at a variable."""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadwire.telemetry.otel import Tracer

logger = logging.getLogger(__name__)

Attributes = Mapping[str, str | int]

active_tracer: ContextVar["Tracer | None"] = ContextVar("active_tracer", default=None)
"""Set within a traced request or run."""


class Span:
    """One that records nothing. Spans hold names, ids and counts, and never users' text."""

    def describe(self, attributes: Attributes, name: str | None = None) -> None:
        pass

    def fail(self, kind: str) -> None:
        pass

    def end(self) -> None:
        pass


_UNTRACED = contextlib.nullcontext(Span())


def span(name: str, attributes: Attributes) -> contextlib.AbstractContextManager[Span]:
    """A span that is the parent of those begun inside it."""
    tracer = active_tracer.get()
    return tracer.span(name, attributes) if tracer else _UNTRACED


def model_span(model: str) -> contextlib.AbstractContextManager[Span]:
    """Not a parent, so a generator may yield inside it."""
    tracer = active_tracer.get()
    return tracer.ending(tracer.begin_model_call(model)) if tracer else _UNTRACED


def tool_span(tool: str, call_id: str) -> contextlib.AbstractContextManager[Span]:
    tracer = active_tracer.get()
    return tracer.inside(tracer.begin_tool_call(tool, call_id)) if tracer else _UNTRACED


def token_counts(input_tokens: int, output_tokens: int) -> Attributes:
    return {"gen_ai.usage.input_tokens": input_tokens, "gen_ai.usage.output_tokens": output_tokens}


def carrier() -> dict[str, str]:
    """The headers with which another process continues the current trace."""
    tracer = active_tracer.get()
    return tracer.carrier() if tracer else {}


@contextlib.contextmanager
def exporting(service: str) -> Iterator["Tracer | None"]:
    """A tracer, if OpenTelemetry's standard variables ask for one."""
    if not _is_wanted():
        yield None
        return
    try:
        from threadwire.telemetry.otel import Tracer
    except ImportError:
        logger.warning("OTEL_ variables ask for traces; to export them, install Threadwire with its `otel` extra")
        yield None
        return
    with contextlib.closing(Tracer(service)) as tracer:
        yield tracer


def _is_wanted() -> bool:
    def variable(name: str) -> str:
        return os.environ.get(f"OTEL_{name}", "").strip().lower()

    exporter = variable("TRACES_EXPORTER")
    if variable("SDK_DISABLED") == "true" or exporter == "none":
        return False
    if not (exporter or variable("EXPORTER_OTLP_ENDPOINT") or variable("EXPORTER_OTLP_TRACES_ENDPOINT")):
        return False
    # Platforms set these for every program alike, so one that we cannot follow is no reason to stay down.
    protocol = (
        "EXPORTER_OTLP_TRACES_PROTOCOL" if variable("EXPORTER_OTLP_TRACES_PROTOCOL") else "EXPORTER_OTLP_PROTOCOL"
    )
    for name, supported in (("TRACES_EXPORTER", "otlp"), (protocol, "http/protobuf")):
        if variable(name) not in ("", supported):
            logger.warning("No traces are exported: OTEL_%s is %r, and must be %r", name, variable(name), supported)
            return False
    return True
