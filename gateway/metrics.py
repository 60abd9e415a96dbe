"""A gateway's metrics. Those of the queue are here too, because there may be no worker to report them."""

import asyncio
import time
from collections import Counter as Tally
from collections.abc import Collection, Iterator

from prometheus_client import Counter, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gateway.streaming.hub import Hub
from threadwire.protocol.errors import Unavailable
from threadwire.protocol.events import Batch
from threadwire.storage import Storage
from threadwire.telemetry.monitor import SECONDS_BUCKETS, Monitor

OUTCOMES = ("success", "error", "timeout", "interrupted")


class GatewayMetrics:
    def __init__(self, storage: Storage) -> None:
        self.monitor = Monitor()
        registry = self.monitor.registry
        registry.register(_Deployment(self.monitor, storage))
        self._lag = Histogram(
            "threadwire_delivery_lag_seconds",
            "From an event being stored to its being written to the clients that keep up; sampled",
            buckets=SECONDS_BUCKETS,
            registry=registry,
        )
        self._responses = Counter("threadwire_responses", "HTTP responses", ["status"], registry=registry)

    def sample(self, batch: Batch) -> None:
        self._lag.observe(max(0, time.time() - batch.timestamp / 1000))

    def count_clients(self, hub: Hub, connections: Collection[object]) -> None:
        self.monitor.registry.register(_Clients(hub, connections))

    def counting_responses(self, app: ASGIApp) -> ASGIApp:
        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            async def send_counted(message: Message) -> None:
                if status := message.get("status"):
                    self._responses.labels(status).inc()
                await send(message)

            await app(scope, receive, send_counted)

        return counted


class _Clients(Collector):
    def __init__(self, hub: Hub, connections: Collection[object]) -> None:
        self._hub = hub
        self._connections = connections

    def collect(self) -> Iterator[Metric]:
        # This runs in another thread, and copying is the one step that cannot see the set change.
        is_http = Tally(isinstance(connection, HttpToolsProtocol) for connection in tuple(self._connections))
        connections = GaugeMetricFamily("threadwire_connections", "Open client connections", labels=["protocol"])
        connections.add_metric(["websocket"], is_http[False])
        connections.add_metric(["http"], is_http[True])
        yield connections
        yield GaugeMetricFamily("threadwire_watched_threads", "Threads that clients are watching", self._hub.size)
        yield CounterMetricFamily("threadwire_gaps", "Times a client was told that it missed events", self._hub.gaps)


class _Deployment(Collector):
    """Read from Redis at each scrape, so every gateway reports the same."""

    def __init__(self, monitor: Monitor, storage: Storage) -> None:
        self._monitor = monitor
        self._storage = storage

    def collect(self) -> Iterator[Metric]:
        try:
            metrics = self._monitor.ask(self._read())
        except Unavailable:
            # Left out, because an autoscaler would take a zero for an empty queue.
            metrics = []
        yield GaugeMetricFamily("threadwire_redis_up", "Whether Redis answered this scrape", bool(metrics))
        yield from metrics

    async def _read(self) -> list[Metric]:
        queue, registry = self._storage.queue, self._storage.agents
        depths, running, outcomes, agents, workers = await asyncio.gather(
            queue.depths(), queue.running(), queue.outcomes(), registry.all(), registry.workers()
        )
        depth = GaugeMetricFamily("threadwire_queue_depth", "Runs waiting for a worker", labels=["agent"])
        for agent_id, count in ({agent.id: 0 for agent in agents} | depths).items():
            depth.add_metric([agent_id], count)
        runs = CounterMetricFamily("threadwire_runs", "Runs that have ended", labels=["outcome"])
        for outcome in OUTCOMES:
            runs.add_metric([outcome], outcomes.get(outcome, 0))
        return [
            depth,
            runs,
            GaugeMetricFamily("threadwire_demand", "Runs queued or running", sum(depths.values()) + running),
            GaugeMetricFamily("threadwire_workers", "Workers that are alive", len(workers)),
        ]
