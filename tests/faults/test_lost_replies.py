"""Single commands, replies and published messages that go astray."""

import asyncio
import hashlib
from importlib.resources import files

import psutil
import pytest

from tests.faults.client import Client
from tests.faults.errands import AGENTS, Errand
from tests.faults.proxy import proxied_stack
from tests.support import puppet
from tests.support.waiting import wait_until
from tests.support.wire import api, data, new_thread, open_socket, say, streamed_text
from threadwire.storage.scripts import Script

SCRIPTS = {
    Script(path.stem).sha: path.stem for path in (files("threadwire.storage") / "lua").iterdir() if path.is_file()
}


@pytest.fixture(scope="module")
def deployment():
    with proxied_stack({"native": AGENTS["native"], "puppet": puppet.AGENTS["puppet"]}) as stack:
        yield stack


@pytest.fixture
def stack(deployment):
    yield deployment
    for proxy in deployment.proxies:
        proxy.lose_reply = proxy.hold_command = proxy.lose_message = None


def script_of(command):
    if command[0] in (b"EVALSHA", b"EVAL"):
        return SCRIPTS[command[1].decode() if command[0] == b"EVALSHA" else hashlib.sha1(command[1]).hexdigest()]
    return None


@pytest.fixture
def lost(stack):
    """Lose the first reply to every script but the periodic ones. Holds the names of those that lost one."""
    seen, names = set(), set()

    def first_time(command):
        name = script_of(command)
        if name in (None, "tick", "announce", "take_crons") or tuple(command) in seen:
            return False
        seen.add(tuple(command))
        names.add(name)
        return True

    for proxy in stack.proxies:
        proxy.lose_reply = first_time
    return names


async def test_a_run_is_whole_when_each_of_its_writes_loses_its_reply(stack, lost):
    async with Client(stack.url) as client:
        for _ in range(2):
            await client.start(Errand(tools=["quick", "quick"], pace=0.02))
        await client.verify()

        assert not client.notices("retry")
        assert len(await client.request("GET", f"/threads/{client.thread}/runs")) == 2
    assert lost >= {"remember_request", "start_run", "claim", "append", "commit"}


async def test_questions_answers_and_cancels_happen_once(stack, lost):
    async with open_socket(stack.gateway, new_thread()) as socket:
        await socket.subscribe()
        await socket.start("puppet", "ask Name?")
        (question,) = [data(event) for event in await socket.until() if event["method"] == "input.requested"]
        await socket.result("input.respond", interruptId=question["interruptId"], response="Ada")
        assert streamed_text(await socket.until()) == "Ada "

        await socket.start("puppet", f"say one; {puppet.Latch(stack)}")
        await socket.until(lambda event: streamed_text([event]))
        await socket.result("run.cancel")
        assert data((await socket.until())[-1])["event"] == "interrupted"

        messages = (await socket.result("state.get"))["values"]["messages"]
        assert [message["role"] for message in messages] == ["user", "assistant"] * 2
    assert "cancel_run" in lost


async def test_threads_runs_and_items_are_written_and_deleted_once(stack, lost):
    async def send(method, path, body=None):
        response = await http.request(method, path, json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    thread, label = new_thread(), {"label": new_thread()}
    async with api(stack.gateway) as http:
        await send("POST", "/threads", {"thread_id": thread})
        await send("PATCH", f"/threads/{thread}", {"metadata": label})
        patched = await send("PATCH", f"/threads/{thread}", say("Noted"))
        assert (patched["metadata"], len(patched["messages"])) == (label, 1)
        assert len(await send("GET", f"/threads/{thread}/history")) == 1

        copy = await send("POST", f"/threads/{thread}/copy")
        result = await send("POST", f"/threads/{thread}/runs/wait", {"agent_id": "puppet", "input": say("say hi")})
        await send("DELETE", f"/runs/{result['run']['run_id']}")
        await send("DELETE", f"/threads/{thread}")
        assert await send("POST", "/threads/search", {"metadata": label}) == [copy]

        item = {"namespace": [thread], "key": "colour"}
        await send("PUT", "/store/items", item | {"value": {"is": "red"}})
        await send("DELETE", "/store/items", item)
    assert lost >= {
        "create_thread",
        "patch_thread",
        "copy_thread",
        "delete_run",
        "delete_thread",
        "put_item",
        "delete_item",
    }


async def test_assistants_and_crons_are_written_and_deleted_once(stack, lost):
    async with Client(stack.url) as client:
        created = await client.request("POST", "/assistants", {"graph_id": "puppet"})
        path = f"/assistants/{created['assistant_id']}"
        assert (await client.request("PATCH", path, {"name": "Renamed"}))["version"] == 2
        assert len(await client.request("POST", f"{path}/versions", {})) == 2

        whose = {"assistant_id": created["assistant_id"]}
        cron = await client.request("POST", "/runs/crons", whose | {"schedule": "0 0 1 1 *"})
        assert await client.request("POST", "/runs/crons/count", whose) == 1
        await client.request("DELETE", f"/runs/crons/{cron['cron_id']}")
        await client.request("DELETE", path)
    assert lost >= {"put_document", "delete_document"}


async def test_a_write_that_arrives_after_its_repeat_and_later_ones_changes_nothing(stack):
    held = set()

    def first_time(command):
        fresh = script_of(command) in ("append", "commit") and tuple(command) not in held
        held.add(tuple(command))
        return fresh

    async with Client(stack.url) as client:
        errand = Errand(tools=["quick"], hold=1, pace=0.01)
        stack.worker.proxy.hold_command = first_time
        await client.start(errand)
        await client.hear(errand, 1)

        stack.worker.proxy.hold_command = None
        await asyncio.to_thread(stack.worker.proxy.deliver_held, anew=True)
        errand.release(stack)

        await client.verify()
        assert not client.notices("retry")


def first(script):
    """A condition for a proxy, which holds once."""
    chances = [True]
    return lambda command: script_of(command) == script and bool(chances) and chances.pop()


async def test_a_late_copy_of_a_put_undoes_no_later_write(stack):
    item, proxy = {"namespace": [new_thread()], "key": "colour"}, stack.gateway.proxy
    async with Client(stack.url) as client:
        for hold in (None, first("put_item")):  # Redis has to know the scripts first.
            proxy.hold_command = hold
            await client.request("PUT", "/store/items", item | {"value": {"is": "red"}})
            await client.request("DELETE", "/store/items", item)
        await client.request("PUT", "/store/items", item | {"value": {"is": "blue"}})
        await asyncio.to_thread(proxy.deliver_held)

        found = await client.request("POST", "/store/items/search", {"namespace_prefix": item["namespace"]})
        assert [stored["value"] for stored in found["items"]] == [{"is": "blue"}]


async def test_a_put_that_is_repeated_undoes_no_write_made_meanwhile(stack):
    item = {"namespace": [new_thread()], "key": "colour"}
    async with Client(stack.url) as client:
        await client.request("PUT", "/store/items", item | {"value": {"is": "green"}})
        stack.gateway.proxy.hold_command = first("put_item")
        await client.request("PUT", "/store/items", item | {"value": {"is": "red"}})
        await client.request("DELETE", "/store/items", item)
        await asyncio.to_thread(stack.gateway.proxy.deliver_held, anew=True)

        found = await client.request("POST", "/store/items/search", {"namespace_prefix": item["namespace"]})
        assert found["items"] == []


@pytest.mark.parametrize("late", ["create_thread", "start_run"])
async def test_a_late_copy_of_a_creation_brings_no_deleted_thread_back(stack, late):
    run = {"agent_id": "puppet", "input": say("say hi"), "if_not_exists": "create"}
    async with api(stack.gateway) as http:
        for hold in (None, first(late)):
            stack.gateway.proxy.hold_command, thread = hold, new_thread()
            assert (await http.post("/threads", json={"thread_id": thread})).is_success
            assert (await http.post(f"/threads/{thread}/runs/wait", json=run)).is_success
            assert (await http.delete(f"/threads/{thread}")).is_success
        await asyncio.to_thread(stack.gateway.proxy.deliver_held)

        assert (await http.get(f"/threads/{thread}")).status_code == 404


async def test_a_frozen_workers_write_to_the_store_is_refused_after_the_takeover():
    with proxied_stack({"puppet": puppet.AGENTS["puppet"]}, lease_seconds=1) as stack:
        frozen, is_first_put = stack.worker, first("put_item")
        async with Client(stack.url, "puppet") as client:
            item = {"namespace": ["notes"], "key": "colour"}
            await client.request("PUT", "/store/items", item | {"value": {"is": "green"}})
            frozen.proxy.hold_command = lambda command: is_first_put(command) and not frozen.stop()
            run = await client.request("POST", "/runs", {"agent_id": "puppet", "input": say("note colour red")})
            await wait_until(lambda: psutil.Process(frozen.pid).status() == psutil.STATUS_STOPPED)
            await asyncio.to_thread(stack.add_worker)
            assert (await client.request("GET", f"/runs/{run['run_id']}/wait"))["run"]["status"] == "success"
            await client.request("PUT", "/store/items", item | {"value": {"is": "blue"}})

            await asyncio.to_thread(frozen.proxy.deliver_held)
            frozen.resume()
            await asyncio.to_thread(frozen.wait_for_log, "no longer this worker's")

            assert (await client.request("GET", "/store/items?namespace=notes&key=colour"))["value"] == {"is": "blue"}


@pytest.mark.parametrize(("transport", "marker"), [("ws", b'"completed"'), ("sse", b'"completed"'), ("ws", b".0.2 ")])
async def test_a_published_message_that_vanishes_is_read_from_the_log(stack, transport, marker):
    dropped = []

    def has_marker(payload):
        dropped.extend([payload] * (marker in payload))
        return marker in payload

    stack.gateway.proxy.lose_message = has_marker
    async with Client(stack.url, transport=transport) as client:
        await client.start(Errand(pace=0.01))
        await client.verify()

        assert dropped
        assert client.connections == 1
