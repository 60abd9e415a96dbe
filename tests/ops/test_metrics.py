import re
import subprocess
import sys

import psutil
import pytest

from tests.ops.scraping import measure, metrics_port, probe, samples
from tests.support.puppet import AGENTS, Latch
from tests.support.stack import ROOT, Stack, environment, free_port
from tests.support.waiting import wait_until
from tests.support.wire import api, is_token, new_thread, open_socket, say


@pytest.fixture(scope="module")
def stack():
    agents = AGENTS | {"blocker": "tests.ops.agents:blocker"}
    with Stack(agents, gateways=0, workers=0, lease_seconds=1) as stack:
        gateway = stack.add_gateway(metrics_port=free_port(), wait=False)
        stack.add_worker(metrics_port=free_port())
        gateway.wait_ready()
        yield stack


def listening(process):
    return {tuple(one.laddr) for one in psutil.Process(process.pid).net_connections() if one.status == "LISTEN"}


async def test_a_run_is_measured_from_the_queue_to_the_socket(stack):
    gateway, worker, latch = stack.gateway, stack.worker, Latch(stack)
    succeeded = measure(gateway, "runs_total", outcome="success")
    async with open_socket(gateway, new_thread()) as socket:
        await socket.subscribe()
        await socket.start("puppet", f"nap 0.3; say one two; step; say three; {latch}")
        await socket.until(is_token)
        assert measure(gateway, "connections", protocol="websocket") == measure(gateway, "watched_threads") == 1
        assert measure(gateway, "demand") == measure(worker, "worker_runs") == 1
        latch.open()
        await socket.until()
        assert measure(gateway, "runs_total", outcome="success") == succeeded + 1

    await wait_until(lambda: measure(worker, "attempts_total", agent="puppet", outcome="success") == 1)
    assert measure(worker, "worker_runs") == measure(gateway, "demand") == 0
    assert measure(worker, "first_token_seconds_count", agent="puppet") == 1
    waited = measure(worker, "queue_wait_seconds_sum", agent="puppet")
    assert waited + 0.29 <= measure(worker, "first_token_seconds_sum", agent="puppet") < 60
    assert 0 < measure(gateway, "delivery_lag_seconds_sum") < 60
    await wait_until(lambda: measure(gateway, "connections", protocol="websocket") == 0)


async def test_delivery_lag_is_sampled_and_not_taken_for_each_token(stack):
    before = measure(stack.gateway, "delivery_lag_seconds_count")
    async with open_socket(stack.gateway, new_thread()) as socket:
        await socket.subscribe()
        await socket.start("puppet", "; ".join(["say a; nap 0.002"] * 100))
        await socket.until()
    assert 1 <= measure(stack.gateway, "delivery_lag_seconds_count") - before < 30


async def test_failures_gaps_and_refusals_are_counted(stack):
    thread = new_thread()
    async with api(stack.gateway) as http, open_socket(stack.gateway, thread) as socket:
        await http.post("/runs/wait", json={"thread_id": thread, "if_not_exists": "create", "input": say("fail")})
        assert (await http.get(f"/threads/{new_thread()}")).status_code == 404
        assert (await socket.subscribe(since=10_000))["missedEvents"]
        await socket.event()
    assert measure(stack.gateway, "runs_total", outcome="error") == measure(stack.gateway, "gaps_total") == 1
    assert measure(stack.gateway, "responses_total", status="404") == 1


async def test_tenants_cannot_reach_metrics_and_are_not_named_in_them(stack):
    async with api(stack.gateway) as http:
        assert (await http.get("/metrics")).status_code == 404
    assert listening(stack.worker) == {("127.0.0.1", metrics_port(stack.worker))}
    ours = [
        sample
        for process in (stack.gateway, stack.worker)
        for sample in samples(metrics_port(process))
        if sample.name.startswith("threadwire_")
    ]
    assert {label for sample in ours for label in sample.labels} <= {"agent", "outcome", "protocol", "status", "le"}
    documented = set(re.findall(r"^\| `(threadwire_\w+)`", (ROOT / "docs/operations.md").read_text(), re.MULTILINE))
    assert {re.sub("_(bucket|sum|count)$", "", sample.name) for sample in ours} <= documented


async def test_a_blocked_worker_fails_its_probe_and_still_reports(stack):
    latch = Latch(stack)
    assert probe(stack.worker, "/ok") == probe(stack.worker, "/ready") == 200
    async with open_socket(stack.gateway, new_thread()) as socket:
        await socket.subscribe()
        await socket.start("blocker", str(latch.path))
        stack.worker.wait_for_log("blocking")
        try:
            assert probe(stack.worker, "/ok") == 503
            assert measure(stack.worker, "worker_runs") == 1
        finally:
            latch.open()
        await socket.until()
    assert probe(stack.worker, "/ok") == 200


def test_a_port_in_use_is_explained(stack):
    result = stack.cli("worker", metrics_port=metrics_port(stack.worker))
    assert result.returncode == 1
    assert "needs a --metrics-port of its own" in result.stderr
    assert "Traceback" not in result.stderr


def test_what_is_off_is_not_imported():
    code = "import sys, gateway.server, workers.worker, workers.loading; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True).split()
    assert "gateway.server" in modules
    assert not {"prometheus_client", "opentelemetry.sdk.trace"} & set(modules)


async def test_the_queue_is_reported_without_workers_and_a_takeover_is_counted(stack):
    gateway, latch = stack.gateway, Latch(stack)
    async with open_socket(gateway, new_thread()) as socket, api(gateway) as http:
        await socket.subscribe()
        await socket.start("puppet", f"say one; {latch}")
        await socket.until(is_token)
        stack.worker.kill()
        for _ in range(3):
            (await http.post("/runs", json={"agent_id": "echo", "input": say("hello")})).raise_for_status()
        assert measure(gateway, "queue_depth", agent="echo") == 3
        assert measure(gateway, "queue_depth", agent="puppet") == 0
        assert measure(gateway, "demand") == 4

        stack.worker.restart()
        await socket.until(is_token)
        assert measure(stack.worker, "takeovers_total") == 1
        assert measure(stack.worker, "first_token_seconds_count", agent="puppet") is None

        stack.worker.terminate(wait=False)
        stack.worker.wait_for_log("draining")
        assert (probe(stack.worker, "/ok"), probe(stack.worker, "/ready")) == (200, 503)
        latch.open()
        assert stack.worker.wait() == 0


def test_without_redis_the_queue_is_unknown_and_not_empty(stack):
    stack.redis.kill()
    scraped = {sample.name: sample.value for sample in samples(metrics_port(stack.gateway))}
    assert scraped["threadwire_redis_up"] == 0
    assert "threadwire_connections" in scraped
    assert "threadwire_demand" not in scraped
    assert (probe(stack.gateway, "/ok"), probe(stack.gateway, "/ready")) == (200, 503)
