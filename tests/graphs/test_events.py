"""A graph tells watchers what a native agent does, on the same channels."""

import pytest
import redis

from tests.graphs.conversation import error_of, on
from tests.support import wire
from tests.support.puppet import Latch


async def test_a_chat_streams_tokens_and_keeps_the_message(chat):
    events = await chat.run("chat", "hi", config={"tags": ["blue"]})

    (start,), (finish,) = on("messages", events, "message-start"), on("messages", events, "message-finish")
    assert wire.streamed_text(events) == "echo: hi"
    assert (start["metadata"]["langgraph_node"], start["metadata"]["langgraph_step"]) == ("model", 1)
    assert start["graphMetadata"]["tags"] == ["blue"]
    assert finish["usage"] == {"inputTokens": 7, "outputTokens": 3, "totalTokens": 10}
    question, answer = on("values", events)[-1]["messages"]
    assert (question["role"], answer["role"], answer["id"]) == ("user", "assistant", start["id"])
    assert on("updates", events) == [{"node": "model", "values": {"messages": [answer]}}]
    assert [(task["name"], "result" in task) for task in on("tasks", events)] == [("model", False), ("model", True)]
    assert [(one["step"], one["source"]) for one in on("checkpoints", events)] == [
        (-1, "input"),
        (0, "loop"),
        (1, "loop"),
    ]


async def test_a_message_returned_as_a_tuple_dict_or_string_is_told_once_under_its_saved_id(chat):
    events = await chat.run("plain", "three")

    saved = (await chat.values())["messages"][1:-1]
    assert [start["id"] for start in on("messages", events, "message-start")][:-1] == [
        message["id"] for message in saved
    ]
    told = [block["content"]["text"] for block in on("messages", events, "content-block-finish")]
    assert told == ["one", "one", "two", "three", "echo: three"]
    assert not on("messages", events, "error")


async def test_tuples_and_dicts_that_no_reducer_makes_messages_of_are_only_state(chat):
    events = await chat.run("appending", "hi")

    assert [block["content"]["text"] for block in on("messages", events, "content-block-finish")] == ["three"]
    assert [message["content"] for message in on("updates", events)[0]["values"]["messages"]] == ["one", "two", "three"]
    assert await chat.texts() == ["hi", "one", "two", "three"]


async def test_what_a_node_said_before_it_was_retried_is_voided(chat):
    events = await chat.run("retrying", "hi")

    edges = [data["event"] for data in on("messages", events) if "block" not in data["event"]]
    assert edges == ["message-start", "message-finish", "error", "message-start", "message-finish"]
    assert await chat.texts() == ["hi", "echo: hi"]


async def test_values_are_never_told_without_the_input(chat):
    await chat.run("chat", "one")
    events = await chat.run("chat", "two")

    assert [len(values["messages"]) for values in on("values", events)] == [3, 4]


async def test_a_tool_call_streams_its_arguments_and_its_result(chat):
    events = await chat.run("tools", "sum")

    call = on("messages", events, "content-block-finish")[0]["content"]
    started, finished = on("tools", events)
    assert call["args"] == started["input"] == {"a": 2, "b": 3}
    assert started["toolCallId"] == finished["toolCallId"] == call["id"]
    assert finished["output"] == (await chat.values())["messages"][2]
    assert await chat.texts() == ["sum", "", "5", "echo: 5"]


async def test_messages_that_a_node_returns_are_told_and_lose_nothing(chat):
    events = await chat.run("rich", "look")

    blocks = [block["content"]["type"] for block in on("messages", events, "content-block-finish")]
    assert blocks == ["reasoning", "text", "image", "tool_call"]
    assert [event["event"] for event in on("tools", events)] == ["tool-started", "tool-finished"]
    _, asking, result = (await chat.state())["values"]["messages"]
    assert asking["additional_kwargs"] == {"reasoning_content": "hm", "signature": "abc"}
    assert asking["tool_calls"] == [{"type": "tool_call", "id": "call_1", "name": "look", "args": {"at": "sky"}}]
    assert (asking["name"], asking["usage_metadata"]["total_tokens"]) == ("bot", 3)
    assert asking["response_metadata"] == {"finish_reason": "tool_calls"}
    assert (result["artifact"], result["status"]) == ({"rgb": [0, 0, 1]}, "success")


async def test_custom_values_are_wrapped(chat):
    assert on("custom", await chat.run("custom", "go")) == [
        {"payload": {"step": 1}},
        {"name": "progress", "payload": {"pct": 50}},
        {"payload": "plain string"},
    ]


async def test_a_subgraph_streams_under_its_own_namespace(chat):
    events = await chat.run("subgraph", "hi")

    nested = [event for event in events if event["params"]["namespace"]]
    namespace = nested[0]["params"]["namespace"]
    assert namespace == [f"child:{on('tasks', events)[0]['id']}"]
    assert [wire.data(nested[0]), wire.data(nested[-1])] == [
        {"event": "started", "graphName": "child", "cause": {"type": "edge", "fromNode": "__start__"}},
        {"event": "completed", "graphName": "child"},
    ]
    assert wire.streamed_text(nested) == wire.streamed_text(events) == "echo: hi"
    assert (await chat.socket.result("state.get", namespace=namespace))["values"] == await chat.values()


async def test_a_subgraphs_events_hold_the_whole_history_though_the_log_does_not(chat, stack):
    await chat.run("subgraph", {"messages": ["long " * 20_000] * 4 + ["one"]})
    with redis.Redis.from_url(stack.redis_url) as client:
        (log,) = client.keys(f"*{chat.thread}:log")
        events = await chat.run("subgraph", "two")
        assert client.memory_usage(log, samples=0) < 100_000

    values = await chat.values()
    nested = [event for event in events if event["params"]["namespace"]]
    assert (
        on("values", nested)[-1] == on("updates", events)[-1]["values"] == on("tasks", events)[-1]["result"] == values
    )
    assert (await chat.socket.result("state.get", namespace=nested[0]["params"]["namespace"]))["values"] == values


async def test_a_model_that_is_asked_for_protocol_events_streams_too(chat):
    events = await chat.run("eventful", "hi")

    (start,) = on("messages", events, "message-start")
    assert len(list(filter(wire.is_token, events))) == 3
    assert start["id"] == (await chat.values())["messages"][1]["id"]


async def test_a_graph_that_a_tool_runs_names_the_call_as_its_cause(chat):
    events = await chat.run("delegating", "sum")

    called, deeper = (start["cause"] for start in on("lifecycle", events, "started"))
    assert called == {"type": "toolCall", "toolCallId": on("tools", events)[0]["toolCallId"]}
    assert deeper["type"] == "edge"
    assert on("lifecycle", events, "started")[0]["graphName"] == "add"
    assert (await chat.texts())[-1] == "echo: echo: 2+3"


async def test_sync_nodes_and_subgraphs_stream_in_order(chat):
    for text in ("one", "two"):
        events = await chat.run("blocking", text)
        assert wire.streamed_text(events) == f"echo: {text}echo: echo: {text}"
        assert len(on("lifecycle", events, "completed")) == 3


@pytest.mark.parametrize("agent", ["unsaved", "handing_over"])
async def test_a_subgraph_may_keep_no_checkpoints_or_leave_by_a_command(chat, agent):
    events = await chat.run(agent, "hi")

    assert await chat.texts() == ["hi", "echo: hi", "echo: echo: hi"]
    assert len(on("lifecycle", events, "started")) + 1 == len(on("lifecycle", events, "completed"))


async def test_a_burst_arrives_whole_and_in_order(chat):
    events = await chat.run("puppet", "count 3000")

    assert wire.streamed_text(events).split() == [str(number) for number in range(3000)]


async def test_tokens_arrive_while_the_node_still_runs(chat, stack):
    latch = Latch(stack)
    await chat.start("puppet", f"say early; {latch}; say late")

    assert wire.streamed_text(await chat.socket.until(wire.is_token)) == "early "
    assert (await chat.state())["next"] == ["play"]
    latch.open()
    await chat.ended()


@pytest.mark.parametrize("agent", ["failing", "puppet"])
async def test_a_failure_closes_what_was_open_and_hides_its_details(chat, agent):
    events = await chat.run(agent, "say half; fail", "failed")

    assert "secret detail" not in str(events) + str(await chat.state())
    assert len(on("messages", events, "error")) == len(on("messages", events, "message-start"))
    assert on("tasks", events)[-1]["error"]
    assert await chat.texts() == ["say half; fail"]


async def test_the_recursion_limit_is_named(chat):
    events = await chat.run("endless", {"log": []}, "failed", config={"recursion_limit": 3})

    assert "Recursion limit of 3" in error_of(events)
