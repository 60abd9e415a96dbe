"""Runs whose worker is killed, frozen, blocked or told to stop."""

import asyncio

import pytest

from tests.faults.client import Client
from tests.faults.errands import AGENTS, Errand
from tests.support.stack import Stack
from tests.support.wire import data

LEASE = 1.5
CRASHED = "its worker stopped answering"
SHUT_DOWN = "its worker shut down"


native = pytest.mark.parametrize("deployment", ["native"], indirect=True)
graph = pytest.mark.parametrize("deployment", ["graph"], indirect=True)
either = pytest.mark.parametrize("deployment", AGENTS, indirect=True)


@pytest.fixture(scope="module")
def deployment(request):
    with Stack({"agent": AGENTS[request.param]}, workers=2, lease_seconds=LEASE, drain_seconds=60) as stack:
        yield stack


@pytest.fixture
def stack(deployment):
    """With both workers running."""
    for worker in deployment.workers:
        if not worker.running:
            worker.restart()
    return deployment


@pytest.fixture
async def client(stack):
    async with Client(stack.url, "agent") as client:
        yield client


@either
async def test_a_killed_workers_run_resumes_after_its_last_saved_step(stack, client):
    errand = Errand(tools=["quick"], hold=1)
    run_id = await client.start(errand)
    await client.hear(errand, 1)

    errand.worker(stack).kill()
    errand.release(stack)

    await client.verify()
    assert errand.traces(stack) == ["speak 0", "call 0", "speak 1", "speak 1"]
    assert [data(event)["code"] for event in client.events if data(event).get("event") == "error"] == ["abandoned"]
    assert (await client.ending(run_id))["retries"] == [CRASHED]
    assert client.notices("retry") == [{"runId": run_id, "reason": CRASHED}]


@either
async def test_a_frozen_worker_writes_nothing_after_the_takeover(stack, client):
    errand = Errand(tools=["wait", "quick"])
    await client.start(errand)
    await client.until(lambda: "call 0" in errand.traces(stack))

    frozen = errand.worker(stack)
    frozen.stop()
    errand.release(stack)
    await client.verify()
    seen, stored = len(client.events), await client.stored()
    frozen.resume()
    await asyncio.to_thread(frozen.wait_for_log, "no longer this worker's")

    assert await client.stored() == stored
    assert errand.traces(stack).count("call 1") == 1
    await client.start(Errand())
    await client.verify()
    assert data(client.events[seen])["event"] == "running"


@native
async def test_a_tool_that_blocks_the_loop_for_three_leases_runs_once(stack, client):
    errand = Errand(tools=[f"block {3 * LEASE}"])
    run = await client.ending(await client.start(errand))

    await client.verify()
    assert (errand.traces(stack), run["attempts"]) == (["speak 0", "call 0", "speak 1"], 1)


@pytest.mark.parametrize("tool", ["wait", "freeze"])
@native
async def test_a_deadline_ends_a_run_that_hangs_and_frees_its_thread(stack, client, tool):
    errand = Errand(tools=[tool])
    run = await client.ending(await client.start(errand, timeout=0.5))
    errand.release(stack)

    assert (run["status"], run["reason"]) == ("timeout", "the run passed its deadline")
    assert (await client.ending(await client.start(Errand())))["status"] == "success"


@native
async def test_a_cancel_outlives_the_worker_and_keeps_its_reason(stack, client):
    errand = Errand(tools=["wait"])
    run_id = await client.start(errand)
    await client.until(lambda: "call 0" in errand.traces(stack))

    errand.worker(stack).kill()
    await client.request("POST", f"/runs/{run_id}/cancel")

    run = await client.ending(run_id)
    assert (run["status"], run["reason"], run["attempts"]) == ("interrupted", "cancelled", 1)


@either
async def test_on_sigterm_a_worker_takes_no_more_and_hands_its_run_back_at_the_next_step(stack, client):
    errand = Errand(tools=["wait"])
    run_id = await client.start(errand)
    await client.until(lambda: "call 0" in errand.traces(stack))

    leaving = errand.worker(stack)
    leaving.terminate(wait=False)
    await asyncio.to_thread(leaving.wait_for_log, "draining")
    async with Client(stack.url, "agent") as other:
        for later in (Errand() for _ in range(5)):
            await other.ending(await other.start(later))
            assert later.worker(stack) is not leaving
    errand.release(stack)

    await client.verify()
    assert await asyncio.to_thread(leaving.wait) == 0
    assert errand.traces(stack) == ["speak 0", "call 0", "speak 1"]
    assert errand.worker(stack) is not leaving
    assert (await client.ending(run_id))["retries"] == [SHUT_DOWN]


@graph
async def test_a_whole_message_is_void_if_its_node_never_returned(stack, client):
    errand = Errand(linger=True)
    await client.start(errand)
    await client.until(lambda: any(data(event).get("event") == "message-finish" for event in client.events))

    errand.worker(stack).kill()
    errand.release(stack)

    await client.verify()
    assert errand.traces(stack) == ["speak 0", "speak 0"]
