"""Every event once and in order, on any gateway, or notice of a gap."""

import pytest

from tests.support.puppet import AGENTS, Latch
from tests.support.stack import stack_fixture
from tests.support.waiting import wait_until
from tests.support.wire import (
    SDK_PATH,
    SPEC_PATH,
    api,
    data,
    event_id,
    is_notice,
    is_terminal,
    is_token,
    new_thread,
    open_socket,
    open_sse,
    streamed_text,
    watch,
)

stack = stack_fixture(AGENTS, gateways=2)
forgetful = stack_fixture(AGENTS, replay_seconds=0.3, replay_bytes=200_000, lease_seconds=2)

SCRIPT = "say one two; custom note; set mood calm; step; say three"


async def run(gateway, thread, script, path=SPEC_PATH):
    """Run a script, and return what a live subscriber saw."""
    async with open_socket(gateway, thread, path) as socket:
        reply = await socket.command("run.start", assistantId="puppet", input=script)
        await socket.subscribe(since=reply["meta"]["appliedThroughSeq"])
        return await socket.until()


@pytest.mark.parametrize("path", [SPEC_PATH, SDK_PATH])
async def test_resuming_after_any_event_on_another_gateway_gives_the_live_transcript(stack, path):
    thread, (here, there) = new_thread(), stack.gateways
    async with open_socket(here, thread, path) as socket:
        subscription = await socket.subscribe()
        run_id = await socket.start("puppet", SCRIPT)
        live = await socket.until()

    for seen, last in enumerate(live[:-1], 1):
        async with open_socket(there, thread, path) as socket:
            ids = [subscription.get("subscriptionId") or subscription["subscription_id"]]
            reply = await socket.result(
                "subscription.reconnect", runId=run_id, lastEventId=event_id(last), subscriptions=ids
            )
            assert (reply["restored"], await socket.until()) == (True, live[seen:])
        async with open_sse(there, thread, path, {"last-event-id": event_id(last)}) as stream:
            assert await stream.until() == live[seen:]
        async with watch("ws", there, thread, path, since=last["seq"]) as stream:
            assert await stream.until() == live[seen:]


@pytest.mark.parametrize("transport", ["ws", "sse"])
async def test_dropping_at_every_event_of_a_live_run_loses_and_repeats_nothing(stack, transport):
    thread = new_thread()
    async with open_socket(stack.gateway, thread) as socket:
        await socket.subscribe()
        await socket.start("puppet", "; ".join(["count 2; nap 0.01"] * 15))
        resumed = []
        while not (resumed and is_terminal(resumed[-1])):
            gateway = stack.gateways[len(resumed) % 2]
            async with watch(transport, gateway, thread, since=resumed[-1]["seq"] if resumed else 0) as stream:
                resumed.append(await stream.event())
        assert resumed == await socket.until()


async def test_a_cursor_works_with_other_channels(stack):
    thread = new_thread()
    live = await run(stack.gateway, thread, SCRIPT)
    last = next(filter(is_token, live))
    channels = ["values", "custom", "lifecycle"]
    async with watch("ws", stack.gateways[1], thread, channels=channels, lastEventId=event_id(last)) as stream:
        assert await stream.until() == [event for event in live[last["seq"] :] if event["method"] in channels]


async def test_a_long_replay_is_whole(stack):
    thread = new_thread()
    await run(stack.gateway, thread, "count 10000")
    async with watch("sse", stack.gateways[1], thread) as stream:
        assert streamed_text(await stream.until()).split() == [str(number) for number in range(10000)]


async def test_without_a_cursor_only_the_newest_run_is_replayed_with_the_current_state(stack):
    thread = new_thread()
    await run(stack.gateway, thread, "say old")
    live = await run(stack.gateway, thread, SCRIPT)
    async with watch("ws", stack.gateway, thread) as stream:
        replayed = await stream.until()
    assert replayed == [event for event in live if event["method"] != "values" or event is live[-2]]


async def test_nothing_of_an_earlier_run_is_replayed_once_a_later_one_is_accepted(stack):
    thread = new_thread()
    earlier = await run(stack.gateway, thread, "say old")
    stack.worker.stop()
    try:
        async with open_socket(stack.gateway, thread) as socket:
            await socket.start("puppet", "say new")
            assert (await socket.subscribe())["replayedEvents"] == 1
            state = await socket.event()
            stack.worker.resume()
            assert streamed_text(await socket.until()) == "new "
    finally:
        stack.worker.resume()
    assert data(state) == data(earlier[-2])
    assert state.keys().isdisjoint({"seq", "eventId"})


async def test_a_state_changed_after_a_run_still_comes_first_and_before_its_end(stack):
    thread = new_thread()
    await run(stack.gateway, thread, "say hi")
    async with api(stack.gateway) as http:
        await http.patch(f"/threads/{thread}", json={"values": {"mood": "patched"}})
    async with watch("ws", stack.gateway, thread) as stream:
        states = [data(event) for event in await stream.until() if event["method"] == "values"]
    assert [state["mood"] for state in states] == ["patched"]


@pytest.mark.parametrize("cursor", [{"since": 10_000}, {"lastEventId": "3-0123456789ab"}])
async def test_a_cursor_from_another_history_is_a_gap(stack, cursor):
    thread = new_thread()
    live = await run(stack.gateway, thread, "say hi")
    async with open_socket(stack.gateway, thread) as socket:
        assert (await socket.subscribe(["tools"], **cursor))["missedEvents"] > 0
        gap, state, status = await socket.until()
    assert is_notice(gap, "gap")
    assert (data(state), data(status)) == (data(live[-2]), data(live[-1]))


@pytest.mark.parametrize("transport", ["ws", "sse"])
async def test_a_cursor_in_an_expired_buffer_is_a_gap_and_numbering_goes_on(forgetful, transport):
    thread, gateway = new_thread(), forgetful.gateway
    live = await run(gateway, thread, "say gone")

    async def is_reported():
        async with open_socket(gateway, thread) as socket:
            ids = [(await socket.subscribe(["tools"]))["subscriptionId"]]
            reply = await socket.result("subscription.reconnect", lastEventId=event_id(live[0]), subscriptions=ids)
            return not reply["restored"] and reply["missedEvents"] == len(live) - 1

    await wait_until(is_reported)
    async with watch(transport, gateway, thread, since=1) as stream:
        assert [event["method"] for event in await stream.until()] == ["custom", "values", "lifecycle"]
        await run(gateway, thread, "say back")
        assert (await stream.event())["seq"] == live[-1]["seq"] + 1
    async with open_socket(gateway, thread) as socket:
        assert "missedEvents" not in await socket.subscribe(since=(await run(gateway, thread, "say on"))[-1]["seq"])


async def test_a_cursor_in_a_trimmed_buffer_is_a_gap_and_the_run_goes_on(forgetful):
    thread, latch = new_thread(), Latch(forgetful)
    async with open_socket(forgetful.gateway, thread) as socket:
        await socket.subscribe(["custom", "lifecycle"])
        await socket.start("puppet", f"count 5000 100; custom there; {latch}; say end")
        await socket.until(lambda event: event["method"] == "custom" and data(event)["name"] == "there")
        async with watch("ws", forgetful.gateway, thread, since=1) as stream:
            gap, state, status = [await stream.event() for _ in range(3)]
            latch.open()
            rest = await stream.until(lambda event: is_token(event) and data(event)["delta"]["text"] == "end ")
    assert is_notice(gap, "gap")
    assert (state["method"], data(status)["event"]) == ("values", "running")
    assert [event["seq"] for event in rest] == list(
        range(data(gap)["payload"]["resumesAfter"] + 1, rest[-1]["seq"] + 1)
    )


async def test_a_pending_question_is_replayed_after_the_buffer_has_expired(forgetful):
    thread = new_thread()
    (asked,) = [
        event for event in await run(forgetful.gateway, thread, "ask why") if event["method"] == "input.requested"
    ]

    async def replayed_from_state():
        async with watch("ws", forgetful.gateway, thread, channels=["input"]) as stream:
            event = await stream.event()
            return "seq" not in event and event

    assert data(await wait_until(replayed_from_state)) == data(asked)


async def test_watchers_hear_of_a_deletion_and_follow_a_thread_made_again(stack):
    thread, latch = new_thread(), Latch(stack)
    async with open_socket(stack.gateways[1], thread) as socket, api(stack.gateway) as http:
        await socket.subscribe(["messages", "lifecycle"])
        await socket.start("puppet", f"say doomed; {latch}")
        await socket.until(is_token)
        await http.delete(f"/threads/{thread}")
        voided, notice, ending = await socket.until()
        await socket.start("puppet", "say reborn")
        again = await socket.until()
    assert (data(voided)["event"], is_notice(notice, "deleted"), data(ending)["event"]) == ("error", True, "failed")
    assert (again[0]["seq"], streamed_text(again)) == (1, "reborn ")
