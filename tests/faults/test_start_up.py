"""What a process makes of the Redis that it is pointed at."""

import asyncio
import time
from contextlib import closing

import pytest
import redis

from tests.faults.client import Client
from tests.faults.errands import AGENTS, Errand
from tests.faults.proxy import Proxy, proxied_stack
from tests.support.stack import Redis, Stack, free_port, stack_fixture
from threadwire.storage.storage import PATIENCE_SECONDS

bare = stack_fixture(gateways=0, workers=0)


@pytest.mark.parametrize("command", ["gateway", "worker"])
def test_a_policy_that_could_evict_our_keys_is_refused(command):
    with Stack(gateways=0, workers=0, redis_options=["--maxmemory-policy", "volatile-lru"]) as stack:
        result = stack.cli(command, port=0)
    assert result.returncode == 1
    assert "set `maxmemory-policy noeviction`" in result.stderr


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("username=deaf&password=wrong", "refused the login"),
        ("username=deaf&password=right", "too few rights"),
        ("colour=red", "colour"),
    ],
)
def test_a_mistake_in_the_url_is_named_without_waiting(bare, query, advice):
    with closing(redis.Redis.from_url(bare.redis.url)) as server:
        server.execute_command("ACL", "SETUSER", "deaf", "on", ">right", "~*", "+@all", "resetchannels")

    result = bare.cli("worker", redis_url=f"{bare.redis.url}?{query}", redis_wait_seconds=1000)

    assert result.returncode == 1
    assert advice in result.stderr
    assert "Traceback" not in result.stderr


async def test_processes_wait_for_a_redis_that_starts_after_them():
    with Stack({"native": AGENTS["native"]}, gateways=0, workers=0) as stack:
        stack.redis.kill()
        processes = [stack.add_gateway(wait=False), stack.add_worker(wait=False)]
        for process in processes:
            process.wait_for_log("Waiting up to 60 s")
        stack.redis.restart()
        for process in processes:
            process.wait_ready()

        async with Client(stack.url) as client:
            await client.start(Errand())
            await client.verify()


def test_a_worker_outlasts_an_outage_that_begins_as_it_starts(bare):
    with Proxy(bare.redis.socket_path) as proxy:
        refused_at = []

        def announcing_for_too_long(command):
            if b'"worker_id"' not in b"".join(command):
                return False
            refused_at.append(time.monotonic())
            return refused_at[-1] - refused_at[0] < PATIENCE_SECONDS + 1

        proxy.hold_command = announcing_for_too_long
        worker = bare.add_worker(redis_url=proxy.url)

        assert len(refused_at) > 1
        assert worker.terminate() == 0


async def test_an_address_that_moves_to_a_new_master_is_followed():
    """Managed services fail over like this: the old master lives on as a replica, and keeps its connections."""
    port = free_port()
    old_options = ["--bind", "127.0.0.1", "--port", str(port), "--repl-diskless-sync-delay", "0"]
    with (
        proxied_stack({"native": AGENTS["native"]}, redis_options=old_options) as stack,
        Redis(stack.dir / "new", ["--replicaof", "127.0.0.1", str(port)]) as new,
    ):
        async with Client(stack.url) as client:
            errand = Errand(tools=["wait"])
            await client.start(errand)
            await client.until(lambda: "call 0" in errand.traces(stack))
            await asyncio.to_thread(_swap, stack, new)
            errand.release(stack)

            await client.start(Errand())
            await client.verify()


def _swap(stack, new):
    new.wait_ready()
    with closing(redis.Redis.from_url(stack.redis.url)) as old_server, closing(redis.Redis.from_url(new.url)) as server:
        old_server.set("marker", 1)
        while not old_server.wait(1, 1000):
            pass
        server.replicaof("NO", "ONE")
        for proxy in stack.proxies:
            proxy.target = new.socket_path
        old_server.replicaof("127.0.0.1", free_port())
