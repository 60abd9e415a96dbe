import asyncio
import contextlib
import json

import pytest

from tests.rest.calls import contents, converse, create_thread, get_thread, ok, refused, result, start, start_held
from tests.support.puppet import Latch
from tests.support.waiting import wait_until
from tests.support.wire import Sse, data, is_terminal, is_token, new_thread, say, streamed_text


@contextlib.asynccontextmanager
async def stream(http, method, path, **options):
    async with http.stream(method, path, **options) as response:
        assert response.status_code == 200, await response.aread()
        assert response.headers["content-type"] == "text/event-stream"
        yield Sse(response)


async def to_the_end(events):
    """Every remaining event, once the gateway has closed the stream."""
    found = []
    while (block := await events.block()) is not None:
        found += [json.loads(block["data"])] if "data" in block else []
    return found


async def search(http, **query):
    return [run["run_id"] for run in ok(await http.post("/runs/search", json=query))]


async def test_a_background_run_is_pending_until_it_ends(stack, http, other):
    thread, latch = await create_thread(http), Latch(stack)
    run = await start_held(http, thread, f"set x 1; {latch}; say done", metadata={"a": 1})
    pending = ok(await other.get(f"/runs/{run}"))
    latch.open()
    finished = await result(other, run)

    assert (pending["status"], pending["agent_id"], pending["metadata"]) == ("pending", "puppet", {"a": 1})
    assert (pending["on_completion"], pending["multitask_strategy"]) == ("keep", "enqueue")
    assert (finished["run"]["status"], finished["values"], contents(finished)[-1]) == ("success", {"x": "1"}, "done")
    await converse(http, thread, "say later")
    assert await result(http, run) == finished


async def test_messages_may_stand_beside_input(http):
    body = {"messages": [{"role": "user", "content": "say hi"}]}

    assert contents(ok(await http.post("/runs/wait", json=body))) == ["say hi", "hi"]
    refused(await http.post("/runs/wait", json={**body, "input": say("again")}), 422, "messages")


async def test_a_null_recursion_limit_is_no_limit_and_is_not_echoed(http):
    finished = await converse(http, None, "say hi", config={"recursion_limit": None, "own": None})

    assert (finished["status"], finished["run"]["config"]) == ("success", {"own": None})


async def test_a_failure_a_timeout_and_a_pause_each_have_their_status(stack, http):
    failed, late, paused = await asyncio.gather(
        converse(http, None, "fail"),
        converse(http, None, f"{Latch(stack)}", timeout=0.1),
        converse(http, await create_thread(http), "ask why"),
    )

    assert [each["run"]["status"] for each in (failed, late, paused)] == ["error", "timeout", "interrupted"]
    assert "RuntimeError" in failed["run"]["reason"] and "secret detail" not in str(failed)


@pytest.mark.parametrize("route", ["GET {}", "DELETE {}", "GET {}/wait", "GET {}/stream", "POST {}/cancel"])
async def test_a_run_is_not_found_if_missing_or_under_another_thread(http, route):
    method, path = route.split()
    run = (await converse(http, await create_thread(http), "say hi"))["run"]["run_id"]

    assert refused(await http.request(method, "/runs/" + path.format(new_thread())), 404) == "no_such_run"
    refused(await http.request(method, f"/threads/{await create_thread(http)}/runs/" + path.format(run)), 404)
    refused(await http.request(method, "/runs/" + path.format("seven")), 422, "run_id")


@pytest.mark.parametrize("path", ["/runs", "/runs/wait", "/runs/stream"])
async def test_if_not_exists_rejects_by_default(http, path):
    body = {"thread_id": new_thread(), "input": say("say hi")}

    assert refused(await http.post(path, json=body), 404) == "no_such_thread"
    assert (await http.post(path, json={**body, "if_not_exists": "create"})).status_code == 200
    await get_thread(http, body["thread_id"])


@pytest.mark.parametrize(
    ("has_thread", "choice", "kept"),
    [(False, None, False), (False, "keep", True), (True, None, True), (True, "delete", False)],
)
async def test_on_completion_decides_whether_the_thread_stays(http, has_thread, choice, kept):
    thread = await create_thread(http) if has_thread else None
    finished = await converse(http, thread, "say hi", **({"on_completion": choice} if choice else {}))
    thread = finished["run"]["thread_id"]
    listed = [found["thread_id"] for found in ok(await http.post("/threads/search", json={}))]

    assert (await http.get(f"/threads/{thread}")).status_code == (200 if kept else 404)
    assert (thread in listed) == kept
    assert contents(await result(http, finished["run"]["run_id"])) == ["say hi", "hi"]


@pytest.mark.parametrize("mode", [None, "values", "messages", "updates", "custom", ["messages", "custom"]])
async def test_a_stream_carries_its_modes_and_ends_with_its_run(http, mode):
    body = {"input": say("custom note; set x 1; say one two")} | ({"stream_mode": mode} if mode else {})
    async with stream(http, "POST", "/runs/stream", json=body) as opened:
        events = await to_the_end(opened)
    modes = set(mode) if isinstance(mode, list) else {mode or "values"}
    last = {event["method"]: data(event) for event in events}

    assert last.keys() == modes | {"lifecycle"} and is_terminal(events[-1])
    assert "values" not in modes or (last["values"]["x"], contents(last["values"])[-1]) == ("1", "one two")
    assert "messages" not in modes or streamed_text(events) == "one two "
    assert "updates" not in modes or contents(last["updates"]["values"]) == ["one two"]
    assert "custom" not in modes or last["custom"]["payload"] == {"from": "note"}
    assert ok(await http.get(opened.response.headers["content-location"]))["status"] == "success"


async def test_a_queued_runs_stream_has_only_its_own_events(stack, http):
    thread, latch = await create_thread(http), Latch(stack)
    await start_held(http, thread, f"{latch}; say first")
    body = {"input": say("say second"), "stream_mode": "messages"}
    async with stream(http, "POST", f"/threads/{thread}/runs/stream", json=body) as opened:
        latch.open()
        events = await to_the_end(opened)

    assert (streamed_text(events), sum(map(is_terminal, events))) == ("second ", 1)


async def test_joining_streams_what_follows_unless_given_a_cursor(stack, http, other):
    latch = Latch(stack)
    body = {"input": say(f"say early; {latch}; say late"), "stream_mode": "messages"}
    async with stream(http, "POST", "/runs/stream", json=body) as original:
        await original.until(is_token)
        join = original.response.headers["location"]
        async with stream(other, "GET", join) as joined:
            latch.open()
            assert streamed_text(await to_the_end(joined)) == "late "

    async with stream(other, "GET", join, headers={"last-event-id": "0"}) as replayed:
        assert streamed_text(await to_the_end(replayed)) == "early late "
    async with stream(other, "GET", join) as too_late:
        assert await to_the_end(too_late) == []


@pytest.mark.parametrize("route", ["wait", "stream"])
@pytest.mark.parametrize(("fields", "status"), [({}, "interrupted"), ({"on_disconnect": "continue"}, "success")])
async def test_on_disconnect_cancels_by_default(stack, http, other, route, fields, status):
    thread, latch = await create_thread(http), Latch(stack)
    request = asyncio.create_task(http.post(f"/threads/{thread}/runs/{route}", json={"input": f"{latch}", **fields}))

    async def entered():
        return contents(await get_thread(other, thread))

    await wait_until(entered)
    request.cancel()
    await asyncio.wait([request])
    (run,) = await search(http, thread_id=thread)
    if status == "success":
        latch.open()

    assert (await result(other, run))["status"] == status


async def test_cancel_keeps_what_was_said_and_with_wait_returns_when_it_is_done(stack, http, other):
    thread = await create_thread(http)
    body = {"input": say(f"say so far; {Latch(stack)}"), "stream_mode": "messages"}
    async with stream(http, "POST", f"/threads/{thread}/runs/stream", json=body) as opened:
        await opened.until(lambda event: is_token(event) and "far" in str(event))
        run = opened.response.headers["content-location"]
        ok(await other.post(f"{run}/cancel", params={"wait": True}), 204)
        cancelled, after = ok(await other.get(run)), await get_thread(other, thread)

        assert (cancelled["status"], cancelled["reason"]) == ("interrupted", "cancelled")
        assert (after["status"], contents(after)[-1]) == ("idle", "so far")
        assert data((await to_the_end(opened))[-1])["event"] == "interrupted"
    ok(await other.post(f"{run}/cancel", params={"action": "rollback"}), 204)
    assert await get_thread(http, thread) == after
    refused(await other.post(f"{run}/cancel", params={"action": "undo"}), 422, "action")


async def test_rollback_deletes_the_run_and_its_checkpoints(stack, http):
    thread = await create_thread(http)
    kept = await converse(http, thread, "set x 1; say one")
    history = ok(await http.get(f"/threads/{thread}/history"))
    run = await start_held(http, thread, f"set x 2; say two; step; {Latch(stack)}")
    queued = await start(http, thread, "say three")

    for each in (queued, run):
        ok(await http.post(f"/runs/{each}/cancel", params={"wait": True, "action": "rollback"}), 204)
        refused(await http.get(f"/runs/{each}"), 404)
    after = await get_thread(http, thread)

    assert (after["status"], after["values"], after["messages"]) == ("idle", kept["values"], kept["messages"])
    assert ok(await http.get(f"/threads/{thread}/history")) == history
    assert await search(http, thread_id=thread) == [kept["run"]["run_id"]]


async def test_only_a_finished_run_can_be_deleted(stack, http):
    thread, latch = await create_thread(http), Latch(stack)
    run = await start_held(http, thread, f"{latch}; say hi")
    refused(await http.delete(f"/runs/{run}"), 422, "cancel")
    latch.open()
    await result(http, run)

    ok(await http.delete(f"/runs/{run}"), 204)
    refused(await http.get(f"/runs/{run}"), 404)
    assert await search(http, thread_id=thread) == []
    assert contents(await get_thread(http, thread))[-1] == "hi"


async def test_runs_are_searched_by_each_field(stack, http):
    tag, latch = {"tag": new_thread()}, Latch(stack)
    one, two = await create_thread(http), await create_thread(http)
    echoed = (await converse(http, one, "hi", agent_id="echo", metadata=tag))["run"]["run_id"]
    failed = (await converse(http, two, "fail", metadata=tag))["run"]["run_id"]
    held = await start_held(http, one, f"{latch}", metadata=tag)

    assert await search(http, metadata=tag) == [held, failed, echoed]
    assert await search(http, metadata=tag, limit=1, offset=1) == [failed]
    assert await search(http, metadata=tag, agent_id="echo") == [echoed]
    assert await search(http, metadata=tag, status="error") == [failed]
    assert await search(http, thread_id=one, status="pending") == [held]
    assert [run["run_id"] for run in ok(await http.get(f"/threads/{one}/runs"))] == [held, echoed]
    refused(await http.post("/runs/search", json={"thread_id": new_thread()}), 404)
    latch.open()
