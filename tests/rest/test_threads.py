import asyncio

import pytest

from tests.rest.calls import (
    contents,
    converse,
    create_thread,
    get_thread,
    keys_with,
    ok,
    refused,
    result,
    start,
    start_held,
)
from tests.support.puppet import Latch
from tests.support.waiting import wait_until
from tests.support.wire import new_thread, post_command


async def patch(http, thread, **fields):
    return ok(await http.patch(f"/threads/{thread}", json=fields))


async def history(http, thread, **params):
    return ok(await http.get(f"/threads/{thread}/history", params=params))


async def search(http, **query):
    return [thread["thread_id"] for thread in ok(await http.post("/threads/search", json=query))]


async def test_if_exists_decides_what_a_second_creation_does(http, other):
    thread = new_thread()
    first = ok(await http.post("/threads", json={"thread_id": thread.upper(), "metadata": {"n": 1}}))
    again = {"thread_id": thread, "metadata": {"n": 2}}

    assert (first["thread_id"], first["status"], first["values"]) == (thread, "idle", {})
    refused(await other.post("/threads", json=again), 409, thread)
    assert ok(await other.post("/threads", json={**again, "if_exists": "do_nothing"})) == first


@pytest.mark.parametrize("route", ["GET {}", "PATCH {}", "DELETE {}", "GET {}/history", "POST {}/copy", "GET {}/runs"])
async def test_a_missing_thread_is_404_and_a_malformed_id_422(http, route):
    method, path = route.split()

    assert refused(await http.request(method, "/threads/" + path.format(new_thread())), 404) == "no_such_thread"
    refused(await http.request(method, "/threads/" + path.format("seven")), 422, "thread_id")


@pytest.mark.parametrize(
    ("body", "named"), [(b'{"metdata": {}}', "metdata"), (b'{"metadata": []}', "metadata"), (b"{", "JSON")]
)
async def test_a_bad_body_is_explained(http, body, named):
    assert refused(await http.post("/threads", content=body), 422, named) == "invalid_argument"


async def test_search_pages_newest_first(http):
    tag = {"tag": new_thread()}
    newest_first = [await create_thread(http, metadata=tag) for _ in range(12)][::-1]

    assert await search(http, metadata=tag) == newest_first[:10]
    assert await search(http, metadata=tag, limit=5, offset=9) == newest_first[9:]
    assert await search(http, limit=1) == newest_first[:1]
    refused(await http.post("/threads/search", json={"limit": 1001}), 422, "limit")


async def test_search_follows_metadata_values_and_status_as_they_change(stack, http):
    tag, latch = {"tag": new_thread()}, Latch(stack)
    idle, failed, paused, busy = [await create_thread(http, metadata=tag) for _ in range(4)]
    await converse(http, idle, "set mood glad")
    await converse(http, failed, "fail")
    await converse(http, paused, "ask why")
    run = await start_held(http, busy, f"{latch}")

    for status, thread in {"idle": idle, "error": failed, "interrupted": paused, "busy": busy}.items():
        assert await search(http, metadata=tag, status=status) == [thread]
    assert await search(http, metadata=tag, values={"mood": "glad"}) == [idle]

    await patch(http, idle, values={"mood": "sad"}, metadata={"owner": {"b": 1, "a": [2]}})
    assert await search(http, metadata=tag, values={"mood": "glad"}) == []
    assert await search(http, metadata={**tag, "owner": {"a": [2], "b": 1}}, values={"mood": "sad"}) == [idle]
    latch.open()
    await result(http, run)
    assert await search(http, metadata=tag, status="idle") == [busy, idle]


async def test_a_patch_merges_and_only_state_makes_a_checkpoint(http):
    thread = await create_thread(http, metadata={"a": 1, "b": 1})
    await patch(http, thread, metadata={"b": 2})
    assert await history(http, thread) == []

    await patch(http, thread, values={"x": 1, "y": 1}, messages=[{"role": "user", "content": "one", "id": "m"}])
    replacing = [{"role": "user", "content": "two"}, {"role": "user", "content": "uno", "id": "m"}]
    patched = await patch(http, thread, values={"y": 2}, messages=replacing)

    assert patched == await get_thread(http, thread)
    assert (patched["metadata"], patched["values"]) == ({"a": 1, "b": 2}, {"x": 1, "y": 2})
    assert [contents(state) for state in await history(http, thread)] == [["uno", "two"], ["one"]]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"values": {"messages": ["one"]}, "messages": ["two"]}, "not both"),
        ({"messages": [{"content": "whose?"}]}, "role"),
        ({"messages": [{"role": "user", "content": [{"type": "text", "text": "", "metadata": 1}]}]}, "metadata"),
    ],
)
async def test_a_patch_with_bad_messages_changes_nothing(http, body, named):
    thread = await create_thread(http)
    before = await get_thread(http, thread)

    refused(await http.patch(f"/threads/{thread}", json={"metadata": {"a": 1}, **body}), 422, named)
    assert await get_thread(http, thread) == before


async def test_patches_at_once_through_two_gateways_lose_nothing(http, other):
    thread = await create_thread(http)
    await asyncio.gather(
        *(patch((http, other)[n % 2], thread, metadata={f"m{n}": n}, values={f"v{n}": n}) for n in range(10))
    )
    patched = await get_thread(http, thread)

    assert (len(patched["metadata"]), len(patched["values"])) == (10, 10)


async def test_a_patch_from_a_checkpoint_branches_and_the_next_run_follows_it(http):
    thread = await create_thread(http)
    await converse(http, thread, "say one")
    (fork,) = await history(http, thread, limit=1)
    await converse(http, thread, "set left behind; say two")

    branched = await patch(http, thread, checkpoint=fork["checkpoint"], values={"x": 1})
    newest, abandoned = await history(http, thread, limit=2)

    assert (contents(branched), branched["values"]) == (["say one", "one"], {"x": 1})
    assert newest["metadata"]["parent_checkpoint_id"] == fork["checkpoint"]["checkpoint_id"]
    assert contents(abandoned)[-1] == "two"
    assert contents(await converse(http, thread, "say three")) == ["say one", "one", "say three", "three"]
    missing = {"checkpoint": {"checkpoint_id": new_thread()}, "values": {}}
    assert refused(await http.patch(f"/threads/{thread}", json=missing), 404) == "no_such_checkpoint"


async def test_a_metadata_only_patch_ignores_its_checkpoint(http):
    thread = await create_thread(http)
    await patch(http, thread, values={"x": 1})
    await patch(http, thread, values={"x": 2})
    states = await history(http, thread)

    patched = await patch(http, thread, checkpoint=states[-1]["checkpoint"], metadata={"a": 1})

    assert (patched["values"], patched["metadata"]) == ({"x": 2}, {"a": 1})
    assert await history(http, thread) == states


async def test_a_busy_thread_takes_metadata_but_not_state(stack, http):
    thread, latch = await create_thread(http), Latch(stack)
    await start_held(http, thread, f"{latch}")

    refused(await http.patch(f"/threads/{thread}", json={"metadata": {"a": 1}, "values": {"x": 1}}), 409)
    assert (await patch(http, thread, metadata={"b": 1}))["metadata"] == {"b": 1}
    latch.open()


async def test_history_pages_backwards(http):
    thread = await create_thread(http)
    for step in range(13):
        await patch(http, thread, values={"step": step})
    first = await history(http, thread)
    rest = await history(http, thread, before=first[-1]["checkpoint"]["checkpoint_id"], limit=50)

    assert len(first) == 10
    assert [state["values"]["step"] for state in first + rest] == list(reversed(range(13)))
    assert await history(http, thread, before=rest[-1]["checkpoint"]["checkpoint_id"]) == []
    refused(await http.get(f"/threads/{thread}/history", params={"before": "nothing"}), 404, "nothing")


async def test_a_copy_has_the_history_and_a_life_of_its_own(http):
    thread = await create_thread(http, metadata={"tag": new_thread()})
    await converse(http, thread, "set x 1; say one")
    copied = ok(await http.post(f"/threads/{thread}/copy"))
    copy = copied["thread_id"]

    assert await history(http, copy) == await history(http, thread)
    assert await search(http, metadata=copied["metadata"], values={"x": "1"}) == [copy, thread]
    assert ok(await http.get(f"/threads/{copy}/runs")) == []
    await converse(http, thread, "say original")
    ok(await http.delete(f"/threads/{thread}"), 204)
    assert contents(await converse(http, copy, "say two"))[1:] == ["one", "say two", "two"]


async def test_a_copy_of_a_paused_thread_can_be_answered_by_itself(http):
    thread = await create_thread(http)
    await converse(http, thread, "ask why")
    copy = ok(await http.post(f"/threads/{thread}/copy"))
    asked = copy["interrupts"][0]["interrupt_id"]

    reply = await post_command(http, copy["thread_id"], "input.respond", interruptId=asked, response="because")

    assert contents(await result(http, reply["result"]["runId"]))[-1] == "because"
    assert (await get_thread(http, thread))["status"] == "interrupted"


async def test_deleting_a_busy_thread_ends_its_runs_and_a_new_one_inherits_nothing(stack, http, other):
    thread, latch = await create_thread(http, metadata={"old": True}), Latch(stack)
    runs = [await start_held(http, thread, f"say old; {latch}; say older"), await start(http, thread, "say queued")]
    waiting = [asyncio.create_task(other.get(f"/runs/{run}/wait")) for run in runs]

    ok(await http.delete(f"/threads/{thread}"), 204)
    for response in await asyncio.gather(*waiting):
        refused(response, 404)
    again = ok(await http.post("/threads", json={"thread_id": thread}))
    latch.open()

    assert (again["metadata"], again["status"], contents(again)) == ({}, "idle", [])
    assert contents(await converse(http, thread, "say new")) == ["say new", "new"]
    assert len(ok(await http.get(f"/threads/{thread}/runs"))) == 1


async def test_deleting_a_thread_frees_every_key(stack, http):
    thread, latch = await create_thread(http, metadata={"a": 1}), Latch(stack)
    runs = [(await converse(http, thread, script))["run"]["run_id"] for script in ("set x 1; say hi", "ask why")]
    runs += [await start_held(http, thread, f"{latch}"), await start(http, thread, "say queued")]
    assert keys_with(stack, thread)

    ok(await http.delete(f"/threads/{thread}"), 204)

    await wait_until(lambda: not any(keys_with(stack, name) for name in (thread, *runs)))
