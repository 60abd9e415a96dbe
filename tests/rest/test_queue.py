"""What a worker is handed. These runs are of an agent that no worker hosts, so the test claims them itself."""

import pytest

from tests.support.waiting import wait_until
from tests.support.wire import new_thread, say
from threadwire.protocol.codec import encode
from threadwire.protocol.ids import Scope, new_nonce
from threadwire.protocol.runs import RunSpec
from threadwire.storage import Storage
from threadwire.storage.scripts import Blobs
from threadwire.storage.tenants.erasure import discard_tenant
from threadwire.storage.tenants.exporting import Export
from threadwire.storage.tenants.importing import import_tenant


@pytest.fixture
async def storage(stack):
    async with Storage.open(stack.settings, patient=True) as opened:
        yield opened


@pytest.fixture
async def data(storage):
    tenant = await storage.accounts.create_tenant(storage.accounts.new_tenant(new_nonce()))
    return storage.tenant(Scope(tenant.name))


async def start(data, thread, agent, text="hello", **fields):
    return await data.runs.start(thread, RunSpec(agent_id=agent, input=say(text), **fields), create_thread=True)


async def claim(storage, shard, agent):
    """All that a worker would find waiting."""
    claims = []
    for lane, tenant in (await storage.queue.tick(shard, [])).waiting:
        if lane == agent:
            claims += (await storage.queue.claim(shard, tenant, [agent], 10, new_nonce()))[0]
    return claims


async def test_input_that_is_interrupted_twice_is_handed_on_once(storage, data):
    thread, agent = new_thread(), new_nonce()
    shard = data.partitions.shard_of(thread)
    await start(data, thread, agent, "one")
    (first,) = await claim(storage, shard, agent)
    for text in ("two", "three", "four"):
        await start(data, thread, agent, text, multitask_strategy="interrupt")
    await storage.queue.writer(shard, first).write(status="interrupted")

    (last,) = await claim(storage, shard, agent)
    assert [spec.input for spec in (*last.carried, last.run.spec)] == list(map(say, ("one", "two", "three", "four")))
    await data.threads.delete(thread)


async def test_a_run_that_slipped_in_as_its_tenant_was_erased_holds_up_nobody(storage, data):
    thread, agent = new_thread(), new_nonce()
    shard, other = data.partitions.shard_of(thread), storage.tenant(Scope(new_nonce()))
    await start(data, thread, agent)
    await discard_tenant(storage, data.scope.tenant)

    beside = next(each for each in iter(new_thread, None) if other.partitions.shard_of(each) == shard)
    run = await start(other, beside, agent)
    assert [claimed.run.id for claimed in await claim(storage, shard, agent)] == [run.id]
    await other.threads.delete(beside)


async def test_a_lease_on_an_erased_thread_stops_no_heartbeat(storage, data):
    shard = storage.queue.shards[0]
    leases, ref = f"{shard.prefix}@leases", f"{data.scope.tenant}/{new_thread()}"
    await storage.redis.call(shard, "ZADD", leases, 1, ref)

    async def dropped():
        await storage.redis.call(shard, "HSET", f"{shard.prefix}@clock", "ticked", 2**50, "grace", 0)
        await storage.queue.tick(shard, [])
        return await storage.redis.call(shard, "ZSCORE", leases, ref) is None

    await wait_until(dropped)


async def test_a_rollback_after_an_import_undoes_only_its_own_run(storage, data):
    thread, agent = new_thread(), new_nonce()

    async def begin(data):
        await start(data, thread, agent)
        shard = data.partitions.shard_of(thread)
        return storage.queue.writer(shard, *await claim(storage, shard, agent))

    await (await begin(data)).write(records=Blobs([b"saved", b"before the export"]))
    archive = [encode(line) async for line in Export(storage, data.scope.tenant).lines()]
    await data.threads.delete(thread)
    imported = storage.tenant(Scope((await import_tenant(storage, archive, new_nonce())).name))

    writer = await begin(imported)
    await imported.runs.cancel((await imported.threads.get(thread)).run_id, "rollback", "cancelled")
    await writer.write(status="interrupted")
    assert await writer.read("records", ["saved"]) == [b"before the export"]
