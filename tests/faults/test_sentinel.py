"""Failovers under Sentinel, with TLS and passwords, from the URL alone."""

import asyncio

import pytest

from tests.faults.client import Client
from tests.faults.errands import AGENTS, Errand
from tests.faults.load import streaming
from tests.faults.servers import MASTER, SentinelGroup
from tests.support.stack import Stack
from tests.support.waiting import wait_until
from tests.support.wire import api, is_notice, is_token, say


@pytest.fixture
def group():
    with SentinelGroup() as group:
        yield group


@pytest.fixture
def stack(group):
    with Stack({"native": AGENTS["native"]}, redis_url=group.url, wait_for_replicas=1) as stack:
        group.wait_for_quorum()
        yield stack


def cut_off(group):
    """Stop replication, without the sentinels noticing."""
    group.replica.command("CONFIG", "SET", "masterauth", "wrong")
    group.master.command("CLIENT", "KILL", "TYPE", "replica")


async def test_a_failover_that_loses_writes_gives_a_gap_and_keeps_the_input_that_was_accepted(group, stack):
    master, replica = group.master, group.replica
    async with Client(stack.url) as client, Client(stack.url, transport="sse", thread=client.thread) as other:
        errand = Errand(tools=["wait"], tokens=40, pace=0.05)
        run_id = await client.start(errand)
        await client.hear(errand, 0)
        cut_off(group)
        async with api(stack.gateway) as http:
            refusals = await asyncio.gather(
                *(http.post("/runs", json={"input": say(Errand().text)}) for _ in range(50))
            )
        assert {refusal.status_code for refusal in refusals} == {503}
        assert any("too few Redis replicas" in refusal.text for refusal in refusals)
        await client.until(lambda: "call 0" in errand.traces(stack))
        lost = [event for event in client.events if is_token(event)][-1]

        master.kill()
        group.sentinels[0].kill()
        await wait_until(lambda: group.master is replica)
        errand.release(stack)

        run = await client.ending(run_id)
        assert (run["status"], run["retries"]) == ("success", ["storage lost recent writes"])
        assert [(message["role"], message["content"]) for message in await client.stored()] == errand.transcript()
        await other.ending(run_id)
        for watcher in (client, other):
            assert watcher.connections == 1
            assert_no_silent_hole(watcher.events)
        for cursor in ({"lastEventId": lost["eventId"]}, {"since": lost["seq"]}):
            async with Client(stack.url, thread=client.thread, cursor=cursor) as late:
                await late.until(lambda: late.events)
                assert is_notice(late.events[0], "gap")


def assert_no_silent_hole(events):
    assert any(is_notice(event, "gap") for event in events)
    position = 0
    for event in events:
        if is_notice(event, "gap"):
            position = event["params"]["data"]["payload"]["resumesAfter"]
        elif "seq" in event:
            assert event["seq"] == position + 1
            position += 1


async def test_a_master_that_is_replaced_while_it_lives_is_left_for_the_new_one(group):
    with Stack({"native": AGENTS["native"]}, redis_url=group.url) as stack:
        group.wait_for_quorum()
        old, new = group.master, group.replica
        async with streaming(stack):
            # Sentinel does not pause the old master itself, and whatever that took after the promotion would be lost.
            old.command("CLIENT", "PAUSE", 60_000, "WRITE")
            await wait_until(lambda: offset(new) == offset(old))
            group.sentinels[-1].command("SENTINEL", "FAILOVER", MASTER)
            await wait_until(lambda: "cmd=evalsha" in new.command("CLIENT", "LIST", "TYPE", "normal"))

            assert old.info("replication")["role"] == "master"


def offset(server):
    return server.info("replication")["master_repl_offset"]


def test_a_missing_sentinel_password_is_named(group):
    with Stack(gateways=0, workers=0, redis_url=group.url.rpartition("&")[0]) as stack:
        assert "sentinel_password" in stack.cli("worker").stderr
