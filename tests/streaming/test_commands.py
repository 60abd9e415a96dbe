"""A socket's commands, and what a thread does with them."""

import json
from datetime import datetime

import pytest

from tests.support.puppet import AGENTS, Latch
from tests.support.stack import stack_fixture
from tests.support.wire import (
    SDK_PATH,
    SPEC_PATH,
    api,
    data,
    is_terminal,
    is_token,
    new_thread,
    open_socket,
    open_sse,
    post_command,
    say,
    streamed_text,
    watch,
)

stack = stack_fixture(AGENTS, heartbeat_seconds=0.05)


@pytest.mark.parametrize("transport", ["ws", "sse"])
@pytest.mark.parametrize("path", [SPEC_PATH, SDK_PATH])
async def test_a_stream_opened_before_its_thread_exists_gets_the_first_run(stack, transport, path):
    thread = new_thread()
    async with watch(transport, stack.gateway, thread, path) as stream, api(stack.gateway) as http:
        await post_command(http, thread, "run.start", assistantId="echo", input=say("one two"))
        events = await stream.until()
    assert streamed_text(events) == "one two"
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [event["method"] for event in events[-2:]] == ["values", "lifecycle"]


async def test_history_and_numbering_continue_across_turns(stack):
    async with open_socket(stack.gateway, new_thread()) as socket:
        await socket.subscribe()
        await socket.start("echo", "one")
        first = await socket.until()
        reply = await socket.command("run.start", assistantId="echo", input=say("two"))
        second = await socket.until()
        state = await socket.result("state.get", namespace=[])
    assert reply["meta"]["appliedThroughSeq"] == first[-1]["seq"] == second[0]["seq"] - 1
    assert [message["content"] for message in state["values"]["messages"]] == ["one", "one", "two", "two"]
    assert data(second[-2]) == state["values"]


async def test_replies_use_the_callers_spelling(stack):
    async with api(stack.gateway) as http:
        camel = await post_command(http, new_thread(), "run.start", assistantId="echo", input=say("hi"))
        snake = await post_command(http, new_thread(), "run.start", assistant_id="echo", input=say("hi"))
        neither = await post_command(http, new_thread(), "run.start", input=say("hi"))
    assert (*camel["result"], *camel["meta"]) == ("runId", "appliedThroughSeq")
    assert (*snake["result"], *snake["meta"]) == ("run_id", "applied_through_seq")
    assert neither["result"].keys() == {"runId", "run_id"}


async def test_a_users_keys_are_never_respelt(stack):
    thread = new_thread()
    async with open_socket(stack.gateway, thread, SDK_PATH) as socket:
        await socket.subscribe(["values", "updates", "lifecycle"])
        await socket.start("puppet", "set camelCase x")
        events = await socket.until()
    assert data(events[-2])["camelCase"] == "x"
    assert any("camelCase" in data(event)["values"] for event in events if event["method"] == "updates")


@pytest.mark.parametrize(
    ("frame", "code", "reply_id", "named"),
    [
        ("{not json", "invalid_argument", None, "JSON"),
        ("[]", "invalid_argument", None, "object"),
        ('{"id": -1, "method": "state.get"}', "invalid_argument", None, "id"),
        ('{"id": 7}', "invalid_argument", 7, "method"),
        ('{"id": 7, "method": "run.dance"}', "unknown_command", 7, "run.dance"),
        ('{"id": 7, "method": "run.start", "params": {"assistantId": 3}}', "invalid_argument", 7, "assistant"),
        ('{"id": 7, "method": "run.start", "params": {"assistantId": "nobody"}}', "invalid_argument", 7, "nobody"),
        ('{"id": 7, "method": "run.start", "params": {"inptu": "hi"}}', "invalid_argument", 7, "inptu"),
        ('{"id": 7, "method": "run.start", "params": {"input": {"messages": [1]}}}', "invalid_argument", 7, "[0]"),
        ('{"id": 7, "method": "subscription.subscribe", "params": {"channels": ["x"]}}', "invalid_argument", 7, "chan"),
        (
            '{"id": 7, "method": "subscription.unsubscribe", "params": {"subscriptionId": "x"}}',
            "no_such_subscription",
            7,
            "x",
        ),
    ],
)
async def test_a_bad_frame_gets_an_error_and_the_socket_stays_open(stack, frame, code, reply_id, named):
    async with open_socket(stack.gateway, new_thread()) as socket:
        await socket.websocket.send(frame)
        reply = await socket.frame()
        assert (reply["type"], reply["error"], reply["id"]) == ("error", code, reply_id)
        assert named in reply["message"]
        assert await socket.subscribe()


async def test_a_failing_agent_fails_its_run_and_the_thread_goes_on(stack):
    async with open_socket(stack.gateway, new_thread()) as socket:
        await socket.subscribe()
        run_id = await socket.start("puppet", "say half; fail")
        failed = await socket.until()
        await socket.start("puppet", "say again")
        recovered = await socket.until()
    assert data(failed[-1])["event"] == "failed"
    assert run_id in data(failed[-1])["error"]
    assert "secret detail" not in json.dumps(failed)
    assert "secret detail" in stack.worker.log
    assert (streamed_text(recovered), data(recovered[-1])["event"]) == ("again ", "completed")


async def test_an_answer_must_fit_its_namespace_and_a_copy_resumes_with_its_sources_config(stack):
    thread = new_thread()
    async with open_socket(stack.gateway, thread) as socket, api(stack.gateway) as http:
        await socket.subscribe(["input", "lifecycle"])
        await socket.start("puppet", "ask why", config={"tags": ["kept"]})
        answer = {"interruptId": data((await socket.until())[1])["interruptId"], "response": "because"}
        misplaced = await socket.command("input.respond", namespace=["elsewhere"], **answer)
        copy = (await http.post(f"/threads/{thread}/copy")).json()["thread_id"]
        run_id = (await post_command(http, copy, "input.respond", namespace=[], **answer))["result"]["runId"]
        resumed = (await http.get(f"/runs/{run_id}/wait")).json()
    assert "namespace" in misplaced["message"]
    assert (resumed["run"]["config"], resumed["messages"][-1]["content"]) == ({"tags": ["kept"]}, "because ")


async def test_commands_sent_without_waiting_take_effect_in_order(stack):
    async with open_socket(stack.gateway, new_thread()) as socket:
        await socket.subscribe(["lifecycle"])
        for number in range(20):
            params = {"assistantId": "echo", "input": say(str(number)), "multitaskStrategy": "enqueue"}
            await socket.websocket.send(json.dumps({"id": 100 + number, "method": "run.start", "params": params}))
        for _ in range(20):
            await socket.until()
        messages = (await socket.result("state.get", namespace=[]))["values"]["messages"]
    assert [message["content"] for message in messages[::2]] == [str(number) for number in range(20)]


async def test_a_command_sent_just_before_closing_is_accepted(stack):
    thread = new_thread()
    async with watch("ws", stack.gateway, thread) as stream:
        async with open_socket(stack.gateway, thread) as leaving:
            params = {"assistantId": "echo", "input": say("bye")}
            await leaving.websocket.send(json.dumps({"id": 1, "method": "run.start", "params": params}))
        assert streamed_text(await stream.until()) == "bye"


async def test_a_live_event_goes_once_however_many_subscriptions_match(stack):
    async with open_socket(stack.gateway, new_thread()) as socket:
        await socket.subscribe(["messages"])
        await socket.subscribe(["messages", "lifecycle"])
        await socket.start("puppet", "count 5")
        assert streamed_text(await socket.until()) == "0 1 2 3 4 "


async def test_each_new_subscription_replays_for_itself_after_its_reply(stack):
    latch = Latch(stack)
    async with open_socket(stack.gateway, new_thread()) as socket:
        await socket.subscribe(["lifecycle", "custom"])
        await socket.start("puppet", f"say one; custom here; {latch}; say two")
        await socket.until(lambda event: event["method"] == "custom")
        request = {"id": 9, "method": "subscription.subscribe", "params": {"channels": ["messages"]}}
        await socket.websocket.send(json.dumps(request))
        reply = await socket.frame()
        replayed = [await socket.event() for _ in range(reply["result"]["replayedEvents"])]
        latch.open()
        live = await socket.until()
    assert {event["method"] for event in replayed} == {"messages"}
    assert (streamed_text(replayed), streamed_text(live)) == ("one ", "two ")


async def test_unsubscribing_stops_only_that_subscription(stack):
    async with open_socket(stack.gateway, new_thread()) as socket:
        tokens = await socket.subscribe(["messages"])
        await socket.subscribe(["lifecycle"])
        await socket.result("subscription.unsubscribe", subscriptionId=tokens["subscriptionId"])
        await socket.start("echo", "hello")
        assert {event["method"] for event in await socket.until()} == {"lifecycle"}


@pytest.mark.parametrize(("channel", "names"), [("custom", ["a", "b"]), ("custom:b", ["b"])])
async def test_custom_channels_select_by_name(stack, channel, names):
    async with open_socket(stack.gateway, new_thread()) as socket:
        await socket.subscribe([channel, "lifecycle"])
        await socket.start("puppet", "custom a; custom b")
        events = await socket.until()
    assert [data(event)["name"] for event in events if event["method"] == "custom"] == names


async def test_a_run_that_the_js_sdk_starts_lasts_until_it_can_have_subscribed(stack):
    async with open_socket(stack.gateway, new_thread(), SDK_PATH, user_agent_header=None) as socket:
        await socket.subscribe(["lifecycle"])
        run_id = (await socket.result("run.start", assistant_id="echo", input=say("hi")))["run_id"]
        ended_at = (await socket.until())[-1]["params"]["timestamp"]
    async with api(stack.gateway) as http:
        accepted = datetime.fromisoformat((await http.get(f"/runs/{run_id}")).json()["created_at"])
    assert ended_at / 1000 - accepted.timestamp() > 0.2


async def test_a_lone_token_is_not_held_for_more(stack):
    latch = Latch(stack)
    async with open_socket(stack.gateway, new_thread()) as socket:
        await socket.subscribe()
        await socket.start("puppet", f"say lone; {latch}")
        assert not any(map(is_terminal, await socket.until(is_token)))
        latch.open()


async def test_sse_has_heartbeats_and_names_each_event(stack):
    thread = new_thread()
    async with open_sse(stack.gateway, thread, channels=["lifecycle"]) as stream, api(stack.gateway) as http:
        assert await stream.block() == await stream.block() == {"": "heartbeat"}
        await post_command(http, thread, "run.start", assistantId="echo", input=say("hi"))
        while "data" not in (block := await stream.block()):
            pass
    assert (block["event"], block["id"]) == ("lifecycle", json.loads(block["data"])["eventId"])


async def test_text_survives_any_characters(stack):
    text = 'a\0b\n\ndata: "x" \\ \u2028 %b {} 😀'
    thread = new_thread()
    async with open_sse(stack.gateway, thread) as stream, api(stack.gateway) as http:
        await post_command(http, thread, "run.start", assistantId="echo", input=say(text.replace("\u2028", "")))
        assert streamed_text(await stream.until()) == text.replace("\u2028", "")
    async with open_socket(stack.gateway, thread) as socket:
        await socket.start("echo", text)
        await socket.subscribe()
        assert streamed_text(await socket.until()) == text
