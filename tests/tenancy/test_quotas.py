"""Each quota holds across two gateways, and for its own tenant alone."""

import asyncio
import json

from websockets.exceptions import InvalidStatus

from tests.support.puppet import Latch
from tests.support.waiting import wait_until
from tests.support.wire import new_thread, open_socket, open_sse, say
from tests.tenancy.hosting import Hosting, hosting_fixture
from threadwire.protocol.ids import Scope
from threadwire.protocol.runs import RunSpec
from threadwire.storage import Storage

host = hosting_fixture({"hoarder": "tests.tenancy.hosting:hoarder"}, lease_seconds=2)


def is_over_quota(response):
    return response.status_code == 429 and int(response.headers["retry-after"]) >= 1


async def connects(gateway, headers):
    try:
        async with open_socket(gateway, new_thread(), headers=headers):
            return True
    except InvalidStatus as refusal:
        assert is_over_quota(refusal.response)
        return False


async def test_requests_and_commands_share_one_rate(host):
    account, other = await host.tenant(quotas={"requests_per_minute": 5}), await host.tenant()
    async with open_socket(host.gateway, new_thread(), headers=account.headers) as socket:
        await socket.subscribe()
        responses = await asyncio.gather(
            *(host.call(account.headers, "POST", "/agents/search", gateway=number % 2) for number in range(12))
        )
        assert sum(response.is_success for response in responses) == 3
        assert all(response.is_success or is_over_quota(response) for response in responses)
        refused = await socket.command("run.start", input="hello")
        assert refused["meta"]["code"] == "over_quota" and 0 < refused["meta"]["retryAfter"] <= 12
    assert await host.status(other.headers) == 200


async def test_a_spent_rate_comes_back_by_itself(host):
    account = await host.tenant(quotas={"requests_per_minute": 60})
    statuses = await asyncio.gather(*(host.status(account.headers, number % 2) for number in range(80)))
    assert statuses.count(200) >= 60 and 429 in statuses
    await host.until_status(account.headers, 200)


async def test_connections_are_counted_across_gateways_and_refused_before_a_run_starts(host):
    account = await host.tenant(quotas={"connections": 2})
    async with open_socket(host.gateways[0], new_thread(), headers=account.headers):
        async with open_sse(host.gateways[1], new_thread(), headers=account.headers):
            assert not await connects(host.gateways[0], account.headers)
            assert not await connects(host.gateways[1], account.headers)
            assert is_over_quota(await host.start(account.headers, "say hello", wait=True))
            assert (await host.call(account.headers, "POST", "/runs/search")).json() == []
        await wait_until(lambda: connects(host.gateways[0], account.headers))


async def test_a_dead_gateways_connections_stop_counting(host):
    account, doomed = await host.tenant(quotas={"connections": 1}), await asyncio.to_thread(host.add_gateway)
    async with open_socket(doomed, new_thread(), headers=account.headers):
        doomed.kill()
        assert not await connects(host.gateway, account.headers)
        await wait_until(lambda: connects(host.gateway, account.headers))


async def test_a_rush_of_runs_fills_the_quota_exactly(host):
    account, latch = await host.tenant(quotas={"unfinished_runs": 5}), Latch(host)
    responses = await asyncio.gather(*(host.start(account.headers, f"{latch}", gateway=n % 2) for n in range(30)))
    accepted = [response.json() for response in responses if not is_over_quota(response)]
    assert [run["status"] for run in accepted] == ["pending"] * 5

    await host.call(account.headers, "POST", f"/runs/{accepted[0]['run_id']}/cancel?wait=true")
    assert (await host.start(account.headers, f"{latch}", gateway=1)).is_success
    assert is_over_quota(await host.start(account.headers, f"{latch}"))
    latch.open()


async def test_tokens_are_limited_by_the_day_and_reported_by_model(host):
    account = await host.tenant(quotas={"tokens_per_day": 150})
    for _ in range(2):
        await host.converse(account.headers, "hello", "witness")
    refused = await host.start(account.headers, "hello", "witness", gateway=1)
    assert is_over_quota(refused) and "150 model tokens" in refused.text

    usage = (await host.call(account.headers, "GET", "/usage")).json()
    (today,) = usage["days"]
    assert (today["runs"], today["tokens"], usage["unfinished_runs"]) == (2, 200, 0)
    assert today["models"] == {"acme/large:1": {"input_tokens": 120, "output_tokens": 80}}
    assert (await host.admin("GET", f"/tenants/{account.name}/usage"))["days"] == [today]
    assert json.loads((await host.run_cli("tenants", "usage", account.name, "--json")).stdout)["days"] == [today]


async def test_a_repeat_gets_its_run_though_that_run_fills_the_quota(host):
    account, thread, latch = await host.tenant(quotas={"unfinished_runs": 1}), new_thread(), Latch(host)
    once = account.headers | {"idempotency-key": "once"}
    first, repeat = [await host.start(once, f"{latch}", thread=thread, gateway=n) for n in (0, 1)]
    assert is_over_quota(await host.start(once | {"idempotency-key": "another"}, f"{latch}", thread=thread))
    latch.open()
    assert repeat.json()["run_id"] == first.json()["run_id"]


async def test_a_full_tenant_can_read_and_delete_but_not_store(host):
    account, large = await host.tenant(quotas={"stored_bytes": 1_000_000}), {"text": "x" * 400_000}
    thread = (await host.call(account.headers, "POST", "/threads", {"metadata": large})).json()["thread_id"]
    item = {"namespace": ["notes"], "key": "large", "value": large}
    assert (await host.call(account.headers, "PUT", "/store/items", item)).is_success

    assert is_over_quota(await host.call(account.headers, "PUT", "/store/items", item | {"key": "more"}, gateway=1))
    assert is_over_quota(await host.call(account.headers, "POST", f"/threads/{thread}/copy"))
    async with open_socket(host.gateway, thread, headers=account.headers) as socket:
        assert (await socket.command("run.start", input=large["text"]))["meta"]["code"] == "over_quota"
    assert (await host.call(account.headers, "GET", f"/threads/{thread}")).is_success
    assert (await host.call(account.headers, "DELETE", f"/threads/{thread}")).is_success
    assert (await host.call(account.headers, "PUT", "/store/items", item | {"key": "more"}, gateway=1)).is_success


async def test_an_agent_cannot_fill_the_store_past_the_quota(host):
    account = await host.tenant(quotas={"stored_bytes": 1_000_000})
    run = (await host.converse(account.headers, "keep it all", "hoarder"))["run"]

    assert run["status"] == "error" and "may store 1000000 bytes" in run["reason"]
    assert 800_000 < (await host.call(account.headers, "GET", "/usage")).json()["stored_bytes"] <= 1_000_000


async def test_a_full_tenant_can_read_and_replace_its_webhook_secret(host):
    account = await host.tenant(quotas={"stored_bytes": 0})
    for method in ("GET", "POST"):
        assert (await host.call(account.headers, method, "/webhooks/secret")).is_success


async def test_a_rush_of_writes_cannot_run_far_past_the_quota(host):
    account, large = await host.tenant(quotas={"stored_bytes": 1_000_000}), {"metadata": {"text": "x" * 100_000}}
    await asyncio.gather(*(host.call(account.headers, "POST", "/threads", large, n % 2) for n in range(60)))
    stored = (await host.call(account.headers, "GET", "/usage")).json()["stored_bytes"]
    assert 400_000 < stored <= 1_000_000 * 2


async def test_idempotency_keys_are_charged_for_even_when_their_runs_are_refused(host):
    account = await host.tenant(quotas={"stored_bytes": 5000})
    missing = {"thread_id": new_thread(), "input": "say hello"}
    responses = [
        await host.call(account.headers | {"idempotency-key": str(n)}, "POST", "/runs", missing) for n in range(12)
    ]
    assert responses[0].status_code == 404 and is_over_quota(responses[-1])


async def test_the_command_line_sets_and_lifts_quotas_for_running_gateways(host):
    account = await host.tenant()
    async with open_socket(host.gateways[0], new_thread(), headers=account.headers):
        await host.run_cli("tenants", "set", account.name, "--connections", 1, "--stored-bytes", "1.5MB")

        async def refused():
            return not await connects(host.gateways[1], account.headers)

        await wait_until(refused)
        await host.run_cli("tenants", "set", account.name, "--connections", "none")
        await wait_until(lambda: connects(host.gateways[1], account.headers))
    quotas = (await host.admin("GET", f"/tenants/{account.name}"))["quotas"]
    assert (quotas["connections"], quotas["stored_bytes"]) == (None, 1_500_000)


async def test_retention_deletes_idle_threads_only_where_it_is_set(host):
    brief, lasting, latch = await host.tenant(retention_seconds=0.5), await host.tenant(), Latch(host)
    busy, kept, idle = new_thread(), new_thread(), new_thread()
    await host.start(brief.headers, f"{latch}", thread=busy)
    await host.converse(lasting.headers, "say hello", thread=kept)
    await host.converse(brief.headers, "say hello", thread=idle)

    async def threads(account):
        return [found["thread_id"] for found in (await host.call(account.headers, "POST", "/threads/search")).json()]

    async def swept():
        return idle not in await threads(brief)

    await wait_until(swept)
    assert (await threads(brief), await threads(lasting)) == ([busy], [kept])
    latch.open()


async def test_a_backlog_of_5000_runs_does_not_hold_up_another_tenant():
    with Hosting(gateways=1, concurrency=8) as host:
        hog, other = await host.tenant(), await host.tenant()
        gate, never = Latch(host), Latch(host)
        async with Storage.open(host.settings) as storage:
            runs = storage.tenant(Scope(hog.name)).runs

            async def queue(latch, count):
                spec = RunSpec(agent_id="puppet", input=say(f"{latch}"))
                return await asyncio.gather(*(runs.start(None, spec, create_thread=True) for _ in range(count)))

            async def running():
                return not await storage.queue.depths()

            await queue(gate, 8)
            await wait_until(running)
            for _ in range(10):
                await queue(never, 500)
            shard_of = storage.tenant(Scope(other.name)).partitions.shard_of
            threads = list({shard_of(thread): thread for thread in (new_thread() for _ in range(100))}.values())[:4]

        waiting = [(await host.start(other.headers, "say next", thread=thread)).json()["run_id"] for thread in threads]
        # Eight slots come free, and any that goes to the backlog is never free again. So this needs every other one.
        gate.open()
        for run_id in waiting:
            assert (await host.call(other.headers, "GET", f"/runs/{run_id}/wait")).json()["status"] == "success"

        async def only_the_backlog_is_left():
            return (await host.call(hog.headers, "GET", "/usage")).json()["unfinished_runs"] == 5000

        await wait_until(only_the_backlog_is_left)
