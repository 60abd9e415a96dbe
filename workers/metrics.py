"""A worker's metrics. Each is touched once for an attempt, and never for a token."""

from prometheus_client import Counter, Gauge, Histogram

from threadwire.telemetry.monitor import SECONDS_BUCKETS, Monitor


class WorkerMetrics:
    def __init__(self, slots: int) -> None:
        self.monitor = Monitor()
        registry = self.monitor.registry

        def seconds(name: str, summary: str) -> Histogram:
            return Histogram(name, summary, ["agent"], buckets=SECONDS_BUCKETS, registry=registry)

        self.queue_wait = seconds("threadwire_queue_wait_seconds", "From a run being accepted to its first claim")
        self.first_token = seconds("threadwire_first_token_seconds", "From a run being accepted to its first token")
        self.duration = seconds("threadwire_attempt_seconds", "How long a worker held a run")
        self.attempts = Counter(
            "threadwire_attempts", "Attempts that have ended here", ["agent", "outcome"], registry=registry
        )
        self.takeovers = Counter(
            "threadwire_takeovers", "Runs reclaimed from workers that stopped answering", registry=registry
        )
        self.running = Gauge("threadwire_worker_runs", "Runs in progress here", registry=registry)
        Gauge("threadwire_worker_slots", "The most runs that this worker takes", registry=registry).set(slots)
