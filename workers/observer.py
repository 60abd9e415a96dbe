"""What operators are told of each attempt: its log labels, its spans and its measurements."""

import contextlib
import logging
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any

from threadwire.settings import Settings
from threadwire.storage.queue import Claim
from threadwire.telemetry import logs

if TYPE_CHECKING:
    from threadwire.telemetry.otel import Tracer
    from workers.metrics import WorkerMetrics

logger = logging.getLogger(__name__)


class Observation:
    def __init__(self, claim: Claim, metrics: "WorkerMetrics | None") -> None:
        self.outcome = "lost"
        """The status that the attempt ended with, once that is stored."""
        self.began = time.monotonic()
        self.agent_id = claim.run.spec.agent_id
        # After a takeover, the time since acceptance is not a wait.
        self.waited = max(0, claim.waited_ms / 1000 - (claim.run.spec.delay or 0)) if claim.run.attempts == 1 else None
        self._metrics = metrics

    def note_first_token(self) -> None:
        if self._metrics and self.waited is not None:
            self._metrics.first_token.labels(self.agent_id).observe(self.waited + time.monotonic() - self.began)


class Observer:
    def __init__(self, settings: Settings, tracer: "Tracer | None") -> None:
        self._settings = settings
        self._tracer = tracer
        self._metrics: WorkerMetrics | None = None
        if settings.metrics_port is not None:
            from workers import metrics

            self._metrics = metrics.WorkerMetrics(settings.concurrency)

    def serving(self, check_ready: Callable[[], Coroutine[Any, Any, None]]) -> contextlib.AbstractContextManager[None]:
        return self._metrics.monitor.serving(self._settings, check_ready) if self._metrics else contextlib.nullcontext()

    def count_takeovers(self, count: int) -> None:
        if self._metrics:
            self._metrics.takeovers.inc(count)

    @contextlib.contextmanager
    def observing(self, claim: Claim) -> Iterator[Observation]:
        """Enter this in the attempt's own task, whose log lines it labels."""
        logs.label(tenant=claim.scope.tenant, thread_id=claim.thread.id, run_id=claim.run.id)
        observation = Observation(claim, self._metrics)
        with contextlib.ExitStack() as stack:
            if self._metrics:
                stack.enter_context(_measuring(self._metrics, observation))
            if self._tracer:
                stack.enter_context(_tracing(self._tracer, claim, observation))
            yield observation
            logger.debug("attempt %d ended: %s", claim.run.attempts, observation.outcome)


@contextlib.contextmanager
def _measuring(metrics: "WorkerMetrics", observation: Observation) -> Iterator[None]:
    if observation.waited is not None:
        metrics.queue_wait.labels(observation.agent_id).observe(observation.waited)
    metrics.running.inc()
    try:
        yield
    finally:
        metrics.running.dec()
        metrics.duration.labels(observation.agent_id).observe(time.monotonic() - observation.began)
        metrics.attempts.labels(observation.agent_id, observation.outcome).inc()


@contextlib.contextmanager
def _tracing(tracer: "Tracer", claim: Claim, observation: Observation) -> Iterator[None]:
    run = claim.run
    attributes: dict[str, str | int] = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": observation.agent_id,
        "gen_ai.conversation.id": claim.thread.id,
        "threadwire.tenant": claim.scope.tenant,
        "threadwire.run_id": run.id,
        "threadwire.attempt": run.attempts,
    }
    with tracer.continuing(run.spec.trace):
        if run.spec.trace and observation.waited is not None:
            tracer.begin("queued", {"threadwire.run_id": run.id}, seconds_ago=observation.waited).end()
        with tracer.span(f"invoke_agent {observation.agent_id}", attributes, "consumer") as span:
            logs.label(trace_id=span.trace_id)
            yield
            span.describe({"threadwire.outcome": observation.outcome})
            if observation.outcome in ("error", "timeout", "lost"):
                span.fail(observation.outcome)
