import asyncio
import contextlib
import socket

import pytest
from aiohttp.abc import AbstractResolver

from tests.rest.calls import contents, create_thread, keys_with, ok, refused, result, start, start_held
from tests.rest.receiver import HANG, open_receiver
from tests.support.puppet import AGENTS, Latch
from tests.support.stack import Stack, stack_fixture
from tests.support.waiting import wait_until
from tests.support.wire import api, say
from threadwire.protocol.errors import SetupError
from threadwire.protocol.ids import Scope
from threadwire.protocol.runs import RunSpec
from threadwire.protocol.webhooks import is_allowed, new_secret
from threadwire.settings import Settings
from threadwire.storage import Storage
from workers.webhook_sender import Sender

hooked = stack_fixture(
    AGENTS,
    workers=2,
    webhook_networks=["127.0.0.1"],
    webhook_retry_seconds=["0.05", "1"],
    webhook_timeout_seconds=2,
    lease_seconds=1,
    result_seconds=0.5,
)


@pytest.fixture
async def http(hooked):
    async with api(hooked.gateway) as client:
        yield client


@pytest.fixture
async def receiver():
    async with open_receiver() as opened:
        yield opened


async def outcome(http, run, beginning):
    async def reached():
        text = ok(await http.get(f"/runs/{run}")).get("webhook_outcome", "")
        return text.startswith(beginning) and text

    return await wait_until(reached)


async def secret(http, method="GET"):
    return ok(await http.request(method, "/webhooks/secret"))["secret"]


async def test_a_finished_run_is_posted_with_its_state_and_signed(hooked, http, receiver):
    run = await start(http, await create_thread(http), "set mood glad; say hi", webhook=receiver.url, metadata={"a": 1})
    hook = await receiver.next()

    assert hook.path == "/hook?token=1"
    assert hook.headers["webhook-id"] == hook.json["run_id"] == run
    assert (hook.json["status"], hook.json["metadata"], hook.json["values"]) == ("success", {"a": 1}, {"mood": "glad"})
    assert contents(hook.json)[-1] == "hi"
    assert hook.is_signed_by(await secret(http)) and not hook.is_signed_by(new_secret())
    await outcome(http, run, "delivered")
    assert not keys_with(hooked, f"webhook:{run}")


async def test_two_workers_deliver_each_webhook_once(http, receiver):
    threads = await asyncio.gather(*(create_thread(http) for _ in range(20)))
    runs = await asyncio.gather(*(start(http, thread, "say hi", webhook=receiver.url) for thread in threads))
    for run in runs:
        await outcome(http, run, "delivered")

    assert sorted(hook.json["run_id"] for hook in receiver.received) == sorted(runs)


async def test_deleting_a_thread_posts_its_unfinished_runs(hooked, http, receiver):
    thread = await create_thread(http)
    finished = await start(http, thread, "say hi", webhook=receiver.url)
    await outcome(http, finished, "delivered")
    await receiver.next()
    active = await start_held(http, thread, f"{Latch(hooked)}", webhook=receiver.url)
    queued = await start(http, thread, "say never", webhook=receiver.url)
    ok(await http.delete(f"/threads/{thread}"), 204)
    hooks = [(await receiver.next()).json for _ in range(2)]

    assert {hook["run_id"] for hook in hooks} == {active, queued}
    for hook in hooks:
        assert (hook["status"], hook["reason"]) == ("interrupted", "the thread was deleted")
        assert not hook.keys() & {"values", "messages"}
    await wait_until(lambda: not any(keys_with(hooked, run) for run in (finished, active, queued)))


async def test_a_webhook_names_the_user_who_started_its_run(http, receiver):
    ok(
        await http.post(
            "/runs", json={"input": "say hi", "webhook": receiver.url}, headers={"x-threadwire-user": "ada"}
        )
    )
    assert (await receiver.next()).json["user"] == "ada"


async def test_runs_that_fail_or_are_cancelled_in_the_queue_are_posted_too(hooked, http, receiver):
    thread, latch = await create_thread(http), Latch(hooked)
    failing = await start_held(http, thread, f"{latch}; fail", webhook=receiver.url)
    queued = await start(http, thread, "say never", webhook=receiver.url)
    ok(await http.post(f"/runs/{queued}/cancel"), 204)
    cancelled = await receiver.next()
    latch.open()
    failed = await receiver.next()

    assert (cancelled.json["run_id"], cancelled.json["status"]) == (queued, "interrupted")
    assert (failed.json["run_id"], failed.json["status"]) == (failing, "error")
    assert b"secret detail" not in failed.body


async def test_retries_send_the_same_body_after_an_ephemeral_thread_has_gone(hooked, http, receiver):
    receiver.statuses = [500, HANG]
    run = await start(http, None, "say brief", webhook=receiver.url)
    hooks = [await receiver.next() for _ in range(3)]

    refused(await http.get(f"/runs/{run}"), 404)
    assert {(hook.headers["webhook-id"], hook.body) for hook in hooks} == {(run, hooks[0].body)}
    assert contents(hooks[-1].json)[-1] == "brief"
    await wait_until(lambda: not keys_with(hooked, run))


@pytest.mark.parametrize(("statuses", "tries"), [([307, 302, 500], 3), ([410], 1)])
async def test_redirects_are_not_followed_and_retries_end(http, receiver, statuses, tries):
    receiver.statuses = list(statuses)
    run = await start(http, await create_thread(http), "say hi", webhook=receiver.url)

    assert await outcome(http, run, "abandoned") == f"abandoned after try {tries}: HTTP {statuses[-1]}"
    assert [hook.path for hook in receiver.received] == ["/hook?token=1"] * tries


async def test_a_delivery_survives_the_death_of_every_worker(hooked, http, receiver):
    receiver.statuses = [HANG]
    run = await start(http, await create_thread(http), "say hi", webhook=receiver.url)
    first = await receiver.next()
    for worker in hooked.workers:
        worker.kill()
    await asyncio.gather(*(asyncio.to_thread(worker.restart) for worker in hooked.workers))

    assert (await receiver.next()).body == first.body
    await outcome(http, run, "delivered")


async def test_one_tenants_hanging_receiver_holds_up_no_other_tenant(receiver):
    settings = {"webhook_networks": ["127.0.0.1"], "webhook_concurrency": 8, "webhook_timeout_seconds": 600}
    with Stack(gateways=0, **settings) as crowded:
        async with Storage.open(crowded.settings) as storage, open_receiver() as hanging:
            hanging.statuses = [HANG] * 20
            slow, other = (storage.tenant(Scope(name)).runs for name in ("slow", "other"))
            for _ in range(20):
                await slow.start(None, RunSpec(agent_id="echo", webhook=hanging.url), create_thread=True)

            async def all_have_ended():
                return not await slow.search(status="pending").count()

            await wait_until(all_have_ended)
            run = await other.start(None, RunSpec(agent_id="echo", webhook=receiver.url), create_thread=True)

            assert (await receiver.next()).json["run_id"] == run.id
            assert 0 < len(hanging.received) < 8


async def test_after_a_rotation_both_secrets_verify(http, receiver):
    old, new = await secret(http), await secret(http, "POST")
    await result(http, await start(http, await create_thread(http), "say hi", webhook=receiver.url))
    hook = await receiver.next()

    assert old != new == await secret(http)
    assert hook.is_signed_by(old) and hook.is_signed_by(new)


async def test_the_secret_is_one_tenants_and_none_of_its_users(hooked, http):
    async with Storage.open(hooked.settings) as storage:
        (anothers,) = await storage.tenant(Scope("another")).webhooks.secrets()

    assert anothers != await secret(http)
    refused(await http.get("/webhooks/secret", headers={"x-threadwire-user": "ann"}), 403)


@pytest.mark.parametrize("url", ["ftp://{}/", "{}", "http:///hook", "http://{}0000/", "http://{}/\r\nx: y", "http://["])
async def test_a_url_that_cannot_work_is_refused_before_a_run_exists(http, receiver, url):
    thread = await create_thread(http)
    body = {"thread_id": thread, "input": say("say hi"), "webhook": url.format(f"127.0.0.1:{receiver.port}")}

    refused(await http.post("/runs", json=body), 422, "webhook")
    assert ok(await http.get(f"/threads/{thread}/runs")) == []


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
async def test_by_default_a_private_address_is_refused_at_once(stack, receiver, host):
    async with api(stack.gateway) as http:
        response = await http.post("/runs", json={"input": say("say hi"), "webhook": f"http://{host}:{receiver.port}"})

    refused(response, 422, "THREADWIRE_WEBHOOK_NETWORKS")


class ToLoopback(AbstractResolver):
    async def resolve(self, host, port=0, family=socket.AF_INET):
        return [{"hostname": host, "host": "127.0.0.1", "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}]

    async def close(self):
        pass


@pytest.mark.parametrize("host", ["hooks.example", "127.0.0.1"])
@pytest.mark.parametrize("allowed", [(), ("127.0.0.0/8",)])
async def test_the_guard_judges_the_address_that_is_connected_to(receiver, host, allowed):
    async with contextlib.aclosing(Sender(allowed, 10, ToLoopback())) as sender:
        answer = await sender.post(f"http://{host}:{receiver.port}/", b"{}", {})

    assert answer == 204 if allowed else "not allowed" in answer
    assert len(receiver.received) == len(allowed)


def test_only_public_addresses_pass_unless_their_network_is_allowed():
    private = ["0.0.0.0", "10.1.2.3", "100.64.0.1", "127.0.0.2", "169.254.0.9", "172.16.0.1", "192.168.1.1"]
    private += ["224.0.0.1", "::", "::1", "fe80::1%eth0", "fd00::1", "fec0::1", "ff02::1"]
    disguised = ["::ffff:10.1.2.3", "64:ff9b::10.1.2.3", "2002:a01:203::"]

    assert [address for address in [*private, *disguised, "::10.1.2.3"] if is_allowed(address, ())] == []
    assert all(is_allowed(address, ()) for address in ["93.184.216.34", "2606:2800::1", "64:ff9b::93.184.216.34"])
    assert [address for address in private + disguised if is_allowed(address, ["10.0.0.0/8"])] == [
        "10.1.2.3",
        *disguised,
    ]


def test_a_mistyped_network_stops_start_up():
    with pytest.raises(SetupError, match="THREADWIRE_WEBHOOK_NETWORKS"):
        Settings(webhook_networks=("intranet",))
