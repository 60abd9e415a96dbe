"""Exporting a tenant, importing it elsewhere, and deleting it."""

import asyncio
import json
import re

import pytest

from tests.support.puppet import Latch
from tests.support.wire import data, is_notice, new_thread, open_socket, streamed_text
from tests.tenancy.hosting import Hosting, bearer, close_code, hosting_fixture
from threadwire.protocol.ids import Scope
from threadwire.storage import Storage

host = hosting_fixture({"graph": "tests.support.graphs:puppet"}, gateways=1, lease_seconds=2)

# What an export leaves out on purpose, or an import spreads differently.
LEFT_BEHIND = re.compile(r".*:(log|queue|answers)|(idempotency|accepted|ready):.*")


async def populate(host, account):
    """Some of everything that a tenant can store. Returns a thread that is waiting for an answer."""
    ada, chat, paused = bearer(account.key, "ada"), new_thread(), new_thread()
    await host.converse(ada, "say héllo; set mood fine", thread=chat, metadata={"topic": "a"})
    await host.converse(ada, "say again", "witness", chat)
    await host.converse(account.headers, "ask may I?", thread=paused)
    large = [{"role": "user", "content": f"{number} " + "x" * 300_000} for number in range(9)]
    for method, path, body in (
        ("PATCH", f"/threads/{chat}", {"metadata": {"ratio": 0.1, "big": 2**60, "empty": []}, "messages": large}),
        ("POST", f"/threads/{chat}/copy", None),
        ("PUT", "/store/items", {"namespace": ["notes", "a/b"], "key": "k", "value": {"text": "line\nbreak"}}),
    ):
        assert (await host.call(ada, method, path, body)).is_success
    assistant = (await host.call(ada, "POST", "/assistants", {"graph_id": "puppet", "name": "first"})).json()
    assert (await host.call(ada, "PATCH", f"/assistants/{assistant['assistant_id']}", {"name": "second"})).is_success
    cron = {"assistant_id": assistant["assistant_id"], "schedule": "0 0 29 2 *", "input": {"messages": ["say hi"]}}
    assert (await host.call(ada, "POST", "/runs/crons", cron)).is_success
    return paused


async def everything(host, headers):
    async def get(method, path, body=None):
        response = await host.call(headers, method, path, body)
        assert response.is_success, response.text
        return response.json()

    seen = {
        path: await get("POST", f"/{path}/search")
        for path in ("threads", "runs", "store/items", "assistants", "runs/crons")
    }
    seen["runs/crons"] = [cron | {"now": None} for cron in seen["runs/crons"]]
    seen["by value"] = await get("POST", "/threads/search", {"values": {"mood": "fine"}, "metadata": {"ratio": 0.1}})
    seen["histories"] = [await get("GET", f"/threads/{found['thread_id']}/history") for found in seen["threads"]]
    seen["assistants"] = [found for found in seen["assistants"] if found["name"] == "second"]
    seen["versions"] = [await get("POST", f"/assistants/{one['assistant_id']}/versions") for one in seen["assistants"]]
    return seen


def key_names(host, tenant):
    names = {key.decode().partition(f"}}:{tenant}:")[2] for key in host.db.keys(f"*}}:{tenant}:*")}
    return {name for name in names if not LEFT_BEHIND.fullmatch(name)}


def traces(host, tenant):
    """The keys, and the entries of shared keys, that name the tenant."""
    shared = [member for key in host.db.scan_iter(_type="zset") for member in host.db.zrange(key, 0, -1)]
    shared += [field for key in host.db.scan_iter("*accounts*", _type="hash") for field in host.db.hvals(key)]
    return [name for name in (*host.db.keys(), *shared) if tenant.encode() in name]


async def test_an_export_comes_back_whole_under_another_name_and_partition_count(host, tmp_path):
    account, archive = await host.tenant(quotas={"connections": 7}, agents=["puppet", "witness"]), tmp_path / "a.jsonl"
    paused = await populate(host, account)
    # A kind of record that the exporter has never heard of, with a part that is not text.
    async with Storage.open(host.settings) as storage:
        partitions, novel = storage.tenant(Scope(account.name)).partitions, new_thread()
        key = partitions.key(shard := partitions.shard_of(novel), "novelty", novel)
        host.db.hset(key, mapping={"created": "1" * 16, "terms": "all", "bytes": 0})
        host.db.rpush(f"{key}:blobs", b"\xff\0")
        host.db.zadd(partitions.key(shard, "noveltys"), {f"all|{'1' * 16}{novel}": 0})

    exported = await host.run_cli("tenants", "export", account.name, archive)
    assert f"{archive.stat().st_size:,} bytes" in exported.stderr and archive.stat().st_mode & 0o077 == 0
    assert any(json.loads(line).get("more") for line in archive.read_text().splitlines())

    with Hosting(gateways=1, partitions=5) as elsewhere:
        # As an editor on Windows would save it.
        archive.write_bytes(b"\xef\xbb\xbf" + archive.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
        await elsewhere.run_cli("tenants", "import", archive, "--as", "moved")
        moved = await elsewhere.key("moved")

        for user in (None, "ada"):
            before = await everything(host, bearer(account.key, user))
            assert await everything(elsewhere, bearer(moved.key, user)) == before
        assert all(before.values())
        assert key_names(elsewhere, "moved") == key_names(host, account.name)
        assert elsewhere.db.lrange(*elsewhere.db.keys("*:blobs"), 0, -1) == [b"\xff\0"]
        assert sum(elsewhere.db.zcard(key) for key in elsewhere.db.keys("*@crons")) == 1
        for path, differs in (("", "name"), ("/usage", "tenant")):
            old = await host.admin("GET", f"/tenants/{account.name}{path}")
            new = await elsewhere.admin("GET", f"/tenants/moved{path}")
            assert new.pop("stored_bytes", 0) == pytest.approx(old.pop("stored_bytes", 0), rel=0.01)
            assert new == old | {differs: "moved"}

        async with open_socket(elsewhere.gateway, paused, headers=moved.headers) as socket:
            await socket.subscribe(channels=["input"])
            asked = await socket.until(lambda event: event["method"] == "input.requested")
            interrupt_id = data(asked[-1])["interruptId"]
            run = await socket.result("input.respond", interruptId=interrupt_id, response="yes")
        result = await elsewhere.call(moved.headers, "GET", f"/runs/{run['runId']}/wait")
        assert result.json()["messages"][-1]["content"] == "yes "


async def test_runs_that_were_under_way_are_imported_as_interrupted(host):
    account, thread, latch = await host.tenant(), new_thread(), Latch(host)
    async with open_socket(host.gateway, thread, headers=account.headers) as socket:
        await socket.subscribe()
        await socket.start("puppet", f"say one; {latch}")
        await socket.until(lambda event: event["method"] == "messages")
    await host.start(account.headers, "say queued", thread=thread)

    archive = (await host.run_cli("tenants", "export", account.name, "-")).stdout
    await host.run_cli("tenants", "import", "-", "--as", "snapshot", input=archive)
    copy = await host.key("snapshot")
    runs = (await host.call(copy.headers, "POST", "/runs/search")).json()
    assert [run["status"] for run in runs] == ["interrupted"] * 2
    async with open_socket(host.gateway, thread, headers=copy.headers) as socket:
        await socket.subscribe(since=1)
        told = await socket.until()
        assert is_notice(told[0], "gap") and data(told[-1])["event"] == "interrupted"
        await socket.start("puppet", "say onward")
        assert streamed_text(await socket.until()) == "onward "

    await host.call(copy.headers, "DELETE", f"/threads/{thread}")
    assert (await host.call(copy.headers, "GET", "/usage")).json()["stored_bytes"] == 0
    latch.open()


async def test_a_bad_archive_is_explained_and_changes_nothing(host):
    account = await host.tenant()
    await host.converse(account.headers, "say hello")
    archive = (await host.run_cli("tenants", "export", account.name, "-")).stdout

    async def complaint(text, name):
        done = await asyncio.to_thread(host.cli, "tenants", "import", "-", "--as", name, input=text)
        assert done.returncode == 1 and "Traceback" not in done.stderr
        return done.stderr

    expected = {
        "cut short": complaint(archive[: archive.rindex("{")], "doomed1"),
        "line 2 is damaged": complaint(archive.replace('"generation"', '"other"', 1), "doomed2"),
        "line 1 is not": complaint("hello", "doomed3"),
        "already exists": complaint(archive, account.name),
    }
    for cause, said in zip(expected, await asyncio.gather(*expected.values()), strict=True):
        assert cause in said
    assert traces(host, "doomed") == []
    assert len((await host.call(account.headers, "POST", "/threads/search")).json()) == 1


async def test_deleting_a_tenant_leaves_no_trace_of_it_and_spares_its_namesakes(host):
    account = await host.tenant(name="acme", quotas={"connections": 9, "requests_per_minute": 9000})
    # A tenant may be named like a part of other tenants' keys.
    neighbours = [await host.tenant(name=name) for name in ("me", "run", "thread")]
    for neighbour in neighbours:
        await host.converse(neighbour.headers, "say hello")
    thread, latch = await populate(host, account), Latch(host)
    for _ in range(3):
        await host.start(account.headers | {"idempotency-key": new_thread()}, f"{latch}", thread=thread)
    await host.call(account.headers, "POST", "/runs/wait", {"input": "say ephemeral"})
    await host.call(account.headers, "PUT", "/store/items", {"namespace": ["a"], "key": "k", "value": {}, "ttl": 99})

    assert "nothing was deleted" in (await asyncio.to_thread(host.cli, "tenants", "delete", "acme", input="")).stderr
    async with open_socket(host.gateway, thread, headers=account.headers) as socket:
        await asyncio.gather(
            host.run_cli("tenants", "delete", "acme", "--yes"), host.admin("DELETE", "/tenants/thread")
        )
        assert await close_code(socket) == 4403
    latch.open()

    assert traces(host, "acme") == []
    await host.until_status(account.headers, 401)
    for neighbour in neighbours[:2]:
        assert len((await host.call(neighbour.headers, "POST", "/threads/search")).json()) == 1
        await host.converse(neighbour.headers, "say still here")
    reborn = await host.tenant(name="acme")
    await host.until_status(reborn.headers, 200)
    assert await host.status(account.headers) == 401
    assert (await host.call(reborn.headers, "POST", "/threads/search")).json() == []
    assert "Traceback" not in host.worker.log


async def test_a_paused_graph_goes_on_after_an_import(host):
    account, thread = await host.tenant(), new_thread()
    await host.converse(account.headers, "say first; step; ask may I?", "graph", thread)
    archive = (await host.run_cli("tenants", "export", account.name, "-")).stdout
    await host.run_cli("tenants", "import", "-", "--as", "graphs", input=archive)

    answer = {"assistant_id": "graph", "command": {"resume": "yes"}}
    values = (
        await host.call((await host.key("graphs")).headers, "POST", f"/threads/{thread}/runs/wait", answer)
    ).json()
    assert [message["content"] for message in values["messages"][1:]] == ["first ", "yes "]
    assert (await host.call(account.headers, "GET", f"/threads/{thread}")).json()["status"] == "interrupted"
