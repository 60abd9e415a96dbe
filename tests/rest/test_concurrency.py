"""Input for a busy thread, and input that is sent more than once."""

import asyncio

import pytest

from tests.rest.calls import contents, converse, create_thread, get_thread, ok, refused, result, start, start_held
from tests.support.puppet import Latch
from tests.support.wire import data, new_thread, open_sse, post_command, say


async def test_reject_refuses_and_leaves_no_run(stack, http):
    thread, latch = await create_thread(http), Latch(stack)
    await start_held(http, thread, f"{latch}")

    refused(await http.post(f"/threads/{thread}/runs", json={"input": "say no", "multitask_strategy": "reject"}), 409)
    assert len(ok(await http.get(f"/threads/{thread}/runs"))) == 1
    latch.open()


@pytest.mark.parametrize("strategy", ["enqueue", "inject"])
async def test_a_patient_strategy_lets_the_active_run_finish(stack, http, strategy):
    thread, latch = await create_thread(http), Latch(stack)
    first = await start_held(http, thread, f"{latch}; say one")
    second = await start(http, thread, "say two", multitask_strategy=strategy)
    latch.open()

    assert contents(await result(http, second))[1:] == ["one", "say two", "two"]
    assert (await result(http, first))["status"] == "success"


async def test_an_injected_message_joins_a_run_that_can_take_it(http):
    thread = await create_thread(http)
    first = await start_held(http, thread, "listen", agent_id="listener")

    second = await converse(http, thread, "this", agent_id="listener", multitask_strategy="inject")

    assert (second["status"], contents(second)) == ("success", ["listen", "this", "heard this"])
    assert (await result(http, first))["messages"] == second["messages"]


async def test_interrupt_stops_the_active_run_and_keeps_all_input(stack, http):
    thread, script = await create_thread(http), f"{Latch(stack)}; say one"
    displaced = [await start_held(http, thread, script), await start(http, thread, "say two")]

    finished = await converse(http, thread, "say three", multitask_strategy="interrupt")

    assert contents(finished) == [script, "say two", "say three", "three"]
    for run in displaced:
        ended = ok(await http.get(f"/runs/{run}"))
        assert ended["status"] == "interrupted" and finished["run"]["run_id"] in ended["reason"]


async def test_rollback_starts_over_from_before_the_active_run(stack, http):
    thread = await create_thread(http)
    await converse(http, thread, "say one")
    await start_held(http, thread, f"set x 1; say two; {Latch(stack)}")

    finished = await converse(http, thread, "say three", multitask_strategy="rollback")

    assert (contents(finished), finished["values"]) == (["say one", "one", "say three", "three"], {})


@pytest.mark.parametrize("strategy", ["enqueue", "inject", "interrupt"])
async def test_ten_messages_at_once_run_one_at_a_time_and_none_is_lost(stack, http, other, strategy):
    thread, scripts = await create_thread(http), [f"say {number}" for number in range(10)]
    async with open_sse(stack.gateway, thread, channels=["lifecycle", "custom"]) as watcher:
        finished = await asyncio.gather(
            *(converse((http, other)[n % 2], thread, scripts[n], multitask_strategy=strategy) for n in range(10))
        )
        after = await get_thread(http, thread)
        ok(await http.delete(f"/threads/{thread}"), 204)
        events = await watcher.until(lambda event: data(event).get("name") == "threadwire.deleted")
    said = contents(after)

    assert after["status"] == "idle"
    assert sorted(text for text in said if text.startswith("say")) == scripts
    assert said[-2] == f"say {said[-1]}"
    if strategy != "interrupt":
        assert [f"say {reply}" for reply in said[1::2]] == said[::2]
        assert {each["status"] for each in finished} == {"success"}
    active = None
    for event in (event for event in events if event["method"] == "lifecycle"):
        assert active in (None, event["runId"])
        active = event["runId"] if data(event)["event"] in ("started", "running") else None


@pytest.mark.parametrize("has_thread", [True, False])
async def test_twenty_requests_with_one_idempotency_key_make_one_run(http, other, has_thread):
    tag, headers = {"tag": new_thread()}, {"idempotency-key": new_thread()}
    body = {"input": "say hi", "metadata": tag} | ({"thread_id": await create_thread(http)} if has_thread else {})

    replies = await asyncio.gather(*((http, other)[n % 2].post("/runs", json=body, headers=headers) for n in range(20)))
    (run,) = {ok(reply)["run_id"] for reply in replies}
    reordered = dict(reversed(body.items()))

    assert contents(ok(await http.post("/runs/wait", json=reordered, headers=headers))) == ["say hi", "hi"]
    assert [each["run_id"] for each in ok(await http.post("/runs/search", json={"metadata": tag}))] == [run]
    refused(await http.post("/runs", json={**body, "input": "say other"}, headers=headers), 409, "idempotency")


async def test_a_repeat_does_not_run_again_after_its_run_is_deleted(http):
    request = {"json": {"thread_id": await create_thread(http), "input": "say hi"}, "headers": {"idempotency-key": "k"}}
    run = ok(await http.post("/runs/wait", **request))["run"]["run_id"]
    ok(await http.delete(f"/runs/{run}"), 204)

    refused(await http.post("/runs/wait", **request), 409, "deleted")


async def test_a_refused_request_may_be_repeated_with_its_key(http):
    thread = new_thread()
    request = {"json": {"thread_id": thread, "input": "say hi"}, "headers": {"idempotency-key": thread}}
    refused(await http.post("/runs/wait", **request), 404)
    await create_thread(http, thread_id=thread)

    assert ok(await http.post("/runs/wait", **request))["status"] == "success"


@pytest.mark.parametrize("paused", [False, True])
async def test_twenty_starts_with_one_idempotency_key_make_one_run(http, other, paused):
    thread, key = await create_thread(http), new_thread()
    if paused:
        await converse(http, thread, "ask what")

    async def send(client, text):
        return await post_command(client, thread, "run.start", input=text, idempotencyKey=key)

    replies = await asyncio.gather(*(send((http, other)[n % 2], "say hi") for n in range(20)))
    (run,) = {reply["result"]["runId"] for reply in replies}

    assert contents(await result(http, run)) == (["ask what", "say hi"] if paused else ["say hi", "hi"])
    assert (await send(http, "say hi"))["result"]["runId"] == run
    assert (await send(http, say("other")))["meta"]["code"] == "conflict"
    assert len(ok(await http.get(f"/threads/{thread}/runs"))) == 1 + paused
