"""REST, credentials and refusals."""

import asyncio
import contextlib
import time
import uuid

import pytest

from tests.support.puppet import AGENTS, Latch
from tests.support.stack import stack_fixture
from threadwire import Client
from threadwire.client import (
    InvalidArgument,
    OverQuota,
    PermissionDenied,
    ThreadwireError,
    Unauthenticated,
)
from threadwire.protocol.errors import NoSuchAgent, NoSuchRun, NoSuchThread

guarded = stack_fixture(AGENTS, no_auth=False)


def new_key(guarded, *options, tenant=None):
    return guarded.cli("keys", "create", "--tenant", tenant or uuid.uuid4().hex, *options).stdout


async def test_agents(client):
    assert [agent.agent_id for agent in await client.agents.search()] == ["puppet", "clerk", "echo", "thinker"]
    assert (await client.agents.get("clerk")).capabilities["ap.io.streaming"]
    assert "messages" in (await client.agents.schemas("clerk")).input_schema["properties"]
    with pytest.raises(NoSuchAgent, match="clerk\\?x y"):
        await client.agents.get("clerk?x y")


async def test_threads(client):
    tag = {"tag": uuid.uuid4().hex}
    thread_id = (await client.threads.create(metadata=tag)).thread_id
    await client.threads.update(thread_id, values={"n": 1}, messages=["hello"])
    await client.threads.update(thread_id, values={"n": 2})
    newest, older = await client.threads.history(thread_id)
    assert await client.threads.history(thread_id, before=newest.checkpoint.checkpoint_id) == [older]
    restored = await client.threads.update(thread_id, checkpoint_id=older.checkpoint.checkpoint_id)
    assert (restored.values, restored.messages[0]["content"]) == ({"n": 1}, "hello")

    copy = await client.threads.copy(thread_id)
    await client.threads.delete(thread_id)
    assert await client.threads.search(metadata=tag) == [copy]
    with pytest.raises(NoSuchThread):
        await client.threads.get(thread_id)


async def test_runs(stack, client):
    key = uuid.uuid4().hex
    run = await client.runs.create("say done", idempotency_key=key)
    assert (await client.runs.create("say done", idempotency_key=key)).run_id == run.run_id
    result = await client.runs.wait(run.run_id)
    assert (result.status, result.messages[-1]["content"]) == ("success", "done ")

    stuck = await client.runs.create(str(Latch(stack)), thread_id=str(uuid.uuid4()))
    await client.runs.cancel(stuck.run_id)
    assert [found.status for found in await client.runs.search(thread_id=stuck.thread_id)] == ["interrupted"]
    await client.runs.delete(stuck.run_id)
    with pytest.raises(NoSuchRun):
        await client.runs.get(stuck.run_id)


async def test_the_store_takes_any_text_as_a_label(client):
    store, top = client.store, uuid.uuid4().hex
    namespace, key = [top, "a&b=c d+%41/é#", ""], "?k=1&%2F"
    await store.put(namespace, key, {"n": 1}, ttl=60)
    item = await store.get(namespace, key)
    assert (item.namespace, item.key, item.value) == (namespace, key, {"n": 1})
    assert await store.search([top], filter={"n": {"$gt": 0}}) == [item]
    assert await store.namespaces([top], max_depth=2) == [namespace[:2]]
    assert [await store.delete(namespace, key), await store.delete(namespace, key)] == [True, False]
    assert await store.get(namespace, key) is None
    with pytest.raises(InvalidArgument, match="namespace"):
        await store.put("a string", "key", {})


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://localhost", "http://", "http://a:b@localhost", "http://h:x"])
def test_a_bad_url_is_refused(url):
    with pytest.raises(InvalidArgument, match="must look like"):
        Client(url)


async def test_a_server_that_is_no_gateway_is_named():
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\nConnection: close\r\n\r\n<html>")
        writer.close()

    server = await asyncio.start_server(answer, "127.0.0.1", 0)
    async with server, Client(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}") as client:
        for request in (client.chat().send("hello"), client.agents.get("echo")):
            with pytest.raises(ThreadwireError, match="as a Threadwire gateway does"):
                await request


async def test_a_missing_key_is_refused_at_once(guarded):
    async with Client(guarded.url, retry_seconds=1000) as client:
        for request in (client.chat().send("say hello"), client.threads.search()):
            with pytest.raises(Unauthenticated):
                await request


async def test_acting_for_a_user_reaches_only_their_threads(guarded, monkeypatch):
    monkeypatch.setenv("THREADWIRE_API_KEY", new_key(guarded))
    monkeypatch.setenv("THREADWIRE_URL", guarded.ws_url + "/")
    async with Client(user="Zoë 林") as zoe, Client(user="bob") as bob:
        turn = await (await zoe.chat().send("say mine")).wait()
        assert [thread.thread_id for thread in await zoe.threads.search()] == [turn.thread_id]
        assert (await zoe.threads.ticket(turn.thread_id)).ticket
        assert await bob.threads.search() == []
        with pytest.raises(NoSuchRun):
            await (await bob.chat(turn.thread_id).join(turn.run_id)).wait()
    for name in ("", "bob ", "bob\r\nX-Api-Key: other"):
        with pytest.raises(InvalidArgument, match="user"):
            Client(user=name)


async def test_a_read_only_key_cannot_send(guarded):
    async with Client(guarded.url, key=new_key(guarded, "--read-only")) as client:
        with pytest.raises(PermissionDenied):
            await client.chat().send("say hello")


async def test_revoking_the_key_ends_a_turn_instead_of_reconnecting(guarded):
    key = new_key(guarded).strip()
    async with Client(guarded.url, key=key, retry_seconds=1000) as client:
        turn = await client.chat().send(f"say hello; {Latch(guarded)}")
        with pytest.raises(Unauthenticated, match="revoked"):
            async for _ in turn.text_stream():
                guarded.cli("keys", "revoke", key)


async def test_a_quota_is_waited_out_if_there_is_time(guarded):
    tenant, latch = uuid.uuid4().hex, Latch(guarded)
    key = new_key(guarded, tenant=tenant)
    guarded.cli("tenants", "set", tenant, "--unfinished-runs", "1").check_returncode()
    async with Client(guarded.url, key=key) as patient, Client(guarded.url, key=key, retry_seconds=0) as hasty:
        await patient.chat().send(str(latch))
        with pytest.raises(OverQuota) as refused:
            await hasty.chat().send("say no")
        began = time.monotonic()
        sending = asyncio.create_task(patient.chat().send("say yes"))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(sending), 0.3)
        latch.open()
        assert (await (await sending).wait()).text == "yes "
        assert time.monotonic() - began >= refused.value.retry_after
