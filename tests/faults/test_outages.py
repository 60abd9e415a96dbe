"""Redis killed, out of reach, or full."""

import asyncio
from contextlib import closing

import pytest
import redis

from tests.faults.client import Client, metered_key
from tests.faults.errands import AGENTS, Errand
from tests.faults.load import progress, streaming
from tests.faults.proxy import proxied_stack
from tests.support.waiting import wait_until
from tests.support.wire import api, new_thread, open_socket, say

LEASE = 2.5


@pytest.fixture(scope="module")
def stack():
    with proxied_stack({"native": AGENTS["native"]}, workers=2, lease_seconds=LEASE, no_auth=False) as stack:
        stack.key = metered_key(stack)
        stack.login = {"X-Api-Key": stack.key}
        yield stack


def assert_undisturbed(clients):
    for client in clients:
        assert (client.connections, client.notices("retry")) == (1, [])


async def test_redis_is_killed_and_restarted_after_every_lease_has_lapsed(stack):
    async with (
        streaming(stack, key=stack.key) as clients,
        open_socket(stack.gateway, new_thread(), headers=stack.login) as socket,
        api(stack.gateway, stack.login) as http,
    ):
        stack.redis.kill()

        reply, created, ready, live = await asyncio.gather(
            socket.command("run.start", input=say(Errand().text)),
            http.post("/threads", json={}),
            http.get("/ready"),
            http.get("/ok"),
        )
        assert (reply["type"], reply["meta"]) == ("error", {"code": "unavailable", "retryAfter": 1})
        assert (created.status_code, created.headers["retry-after"]) == (503, "1")
        assert (ready.status_code, live.status_code) == (503, 200)

        await asyncio.to_thread(stack.redis.restart)
        await socket.start("native", Errand().text)
    assert_undisturbed(clients)


async def test_redis_falls_silent_until_every_connection_is_given_up(stack):
    async with streaming(stack, key=stack.key) as clients, api(stack.gateway, stack.login) as http:
        for proxy in stack.proxies:
            proxy.silence()

        assert (await http.post("/threads", json={})).status_code == 503

        for proxy in stack.proxies:
            proxy.heal()
    assert_undisturbed(clients)


async def test_connections_are_reset_again_and_again(stack):
    async with streaming(stack, key=stack.key) as clients:
        for proxy in stack.proxies * 3:
            proxy.cut()
            await progress(clients, 3)
    assert_undisturbed(clients)


async def test_a_claim_whose_reply_an_outage_took_costs_no_attempt(stack):
    claims = []

    def claims_then_nothing(command):
        if b'"lanes"' in b"".join(command):
            claims.append(command)
        return bool(claims)

    async with Client(stack.url, key=stack.key) as client:
        for worker in stack.workers:
            worker.proxy.lose_reply = claims_then_nothing
        run_id = await client.start(Errand())
        await client.until(lambda: client.events, "the claim")
        stack.redis.kill()
        async with api(stack.gateway, stack.login) as http:
            # This takes as long as the workers' claims take to give up.
            assert (await http.get("/ready")).status_code == 503
        for worker in stack.workers:
            worker.proxy.lose_reply = None
        await asyncio.to_thread(stack.redis.restart)

        await client.verify()
        assert (await client.ending(run_id))["attempts"] == 1


async def test_a_full_redis_refuses_new_work_and_lets_the_rest_finish(stack):
    async with (
        Client(stack.url, key=stack.key) as running,
        Client(stack.url, key=stack.key) as cancelled,
        api(stack.gateway, stack.login) as http,
    ):
        errand = Errand(tools=["quick"], hold=0)
        await running.start(errand)
        unwanted = await cancelled.start(Errand(hold=0))
        await running.hear(errand, 0)
        with closing(redis.Redis.from_url(stack.redis.url)) as server:
            server.config_set("maxmemory", 1)
            try:
                for path, body in (("/threads", {}), ("/runs", {"input": say("Hello")})):
                    refusal = await http.post(path, json=body, headers={"Idempotency-Key": "a"} if body else None)
                    assert (refusal.status_code, refusal.json()["code"]) == (507, "storage_full")
                assert (await http.get("/ready")).is_success

                errand.release(stack)
                await running.verify()
                await cancelled.request("POST", f"/runs/{unwanted}/cancel")
                assert (await cancelled.ending(unwanted))["status"] == "interrupted"
                assert (await http.delete(f"/runs/{unwanted}")).is_success
                assert (await http.delete(f"/threads/{running.thread}")).is_success
                assert not server.keys(f"*{running.thread}*")
            finally:
                server.config_set("maxmemory", 0)
        await wait_until(lambda: running.notices("deleted"))
        assert (await http.post("/threads", json={})).is_success
