"""A three-shard Cluster under load, with TLS and passwords, from one node's URL."""

import asyncio

import pytest

from tests.faults.client import crowd, metered_key
from tests.faults.errands import AGENTS, Errand
from tests.faults.load import progress, streaming
from tests.faults.servers import Cluster
from tests.support.stack import Stack
from tests.support.waiting import wait_until
from threadwire.storage.keys import DEFAULT_PARTITIONS, KeySpace


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def stack(cluster):
    with Stack({"native": AGENTS["native"]}, workers=2, redis_url=cluster.url) as stack:
        yield stack


async def test_a_tenants_data_spreads_over_the_shards_and_is_found_and_deleted_on_all(cluster, stack):
    gateway = stack.add_gateway(no_auth=False)
    async with crowd(24, gateway.url, key=metered_key(stack)) as clients:
        for client in clients:
            await client.start(Errand())
        for client in clients:
            await client.verify()
        request = clients[0].request
        await request("PUT", "/store/items", {"namespace": ["notes"], "key": "a", "value": {"is": "kept"}})
        await request("POST", "/runs/crons", {"assistant_id": "native", "schedule": "0 0 1 1 *"})

        assert len(await request("POST", "/threads/search", {"limit": 100})) == len(clients)
        assert len((await request("POST", "/store/items/search", {}))["items"]) == 1
    assert all(master.command("KEYS", "*:metered:thread:*") for master in cluster.masters)

    assert stack.cli("tenants", "delete", "--yes", "metered").returncode == 0
    assert not any(master.command("KEYS", "*}:metered:*") for master in cluster.masters)


async def test_every_partition_moves_to_another_shard_under_load(cluster, stack):
    slots = [shard.slot for shard in KeySpace(0).partitions(DEFAULT_PARTITIONS)]
    async with streaming(stack, 12) as clients:
        moved = 0
        for slot in slots:
            source = owner(cluster, slot)
            target = cluster.masters[(cluster.masters.index(source) + 1) % 3]
            moved += await asyncio.to_thread(cluster.move_slot, slot, source, target)
        assert moved > 5 * len(clients)
    assert {(client.connections, len(client.notices("retry"))) for client in clients} == {(1, 0)}


async def test_a_planned_failover_loses_nothing(cluster, stack):
    async with streaming(stack, 12) as clients:
        promoted = cluster.replicas[1]
        promoted.command("CLUSTER", "FAILOVER")
        await wait_until(lambda: promoted.info("replication")["role"] == "master")
        cluster.masters[1], cluster.replicas[1] = promoted, cluster.masters[1]
        await progress(clients)
    assert {(client.connections, len(client.notices("retry"))) for client in clients} == {(1, 0)}


async def test_runs_outlive_the_master_in_the_url_falling_silent(cluster, stack):
    async with crowd(24, stack.url) as clients:
        errands = [Errand(tools=["quick"], tokens=50, pace=0.02) for _ in clients]
        runs = [await client.start(errand) for client, errand in zip(clients, errands, strict=True)]
        await progress(clients)

        cluster.masters[0].stop()

        for client, errand, run_id in zip(clients, errands, runs, strict=True):
            assert (await client.ending(run_id))["status"] == "success"
            if not client.notices("gap"):
                await client.verify()
            assert [(message["role"], message["content"]) for message in await client.stored()] == errand.transcript()
        assert cluster.replicas[0].info("replication")["role"] == "master"


def owner(cluster, slot):
    port = next(
        nodes[0][1] for first, last, *nodes in cluster.masters[0].command("CLUSTER", "SLOTS") if first <= slot <= last
    )
    return next(master for master in cluster.masters if master.port == port)
