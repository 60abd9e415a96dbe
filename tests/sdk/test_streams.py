"""Stream modes, read through the Python SDK."""

import json
from collections import Counter

import pytest
from langchain_core.messages import AIMessageChunk
from langgraph.pregel.remote import RemoteGraph
from langgraph_sdk.errors import UnprocessableEntityError

from tests.sdk.calls import PUPPETS, collect, contents, named, say, until
from tests.support.puppet import Latch
from tests.support.wire import api

MODES = ["values", "updates", "messages", "messages-tuple", "custom", "tasks", "checkpoints", "debug", "tools"]


def is_token(part):
    return part.event == "messages" and part.data[0]["content"]


@pytest.mark.parametrize("agent", PUPPETS)
async def test_tokens_come_between_the_input_and_the_result(client, thread, agent):
    modes = ["values", "messages-tuple"]
    parts = await collect(client.runs.stream(thread, agent, input=say("say a b"), stream_mode=modes))

    (run,) = await client.runs.list(thread)
    assert (parts[0].event, parts[0].data["run_id"]) == ("metadata", run["run_id"])
    states = named(parts, "values")
    assert contents(states[0]) == ["say a b"]
    assert contents(states[-1]) == ["say a b", "a b "]
    assert states[-1] != states[-2]
    chunks, metadata = zip(*named(parts, "messages"), strict=True)
    assert [chunk["content"] for chunk in chunks] == ["a ", "b ", ""]
    assert {chunk["id"] for chunk in chunks} == {states[-1]["messages"][-1]["id"]}
    assert (metadata[0]["graph_id"], metadata[0]["thread_id"]) == (agent, thread)
    assert metadata[0]["langgraph_node"] in ("agent", "play")


@pytest.mark.parametrize("agent", ["adder", "tools"])
async def test_chunks_add_up_to_the_call_and_its_result_follows(client, thread, agent):
    parts = await collect(client.runs.stream(thread, agent, input=say("go"), stream_mode=["messages-tuple", "tools"]))

    messages = [message for message, _ in named(parts, "messages")]
    first, *rest = (AIMessageChunk(**message) for message in messages if message["id"] == messages[0]["id"])
    whole = first + rest
    assert json.loads(whole.tool_call_chunks[0]["args"]) == {"a": 2, "b": 3}
    (call,) = whole.tool_calls
    (result,) = (message for message in messages if message["type"] == "tool")
    assert (call["name"], result["content"], result["tool_call_id"]) == ("add", "5", call["id"])
    assert [(told["event"], told["name"]) for told in named(parts, "tools")] == [
        ("on_tool_start", "add"),
        ("on_tool_end", "add"),
    ]


async def test_messages_mode_shows_each_message_growing(client, thread):
    parts = await collect(client.runs.stream(thread, "tools", input=say("go"), stream_mode="messages"))

    partials = [message for (message,) in named(parts, "messages/partial")]
    assert [message["content"] for message in partials[-4:]] == ["echo", "echo: ", "echo: 5", "echo: 5"]
    assert partials[-5]["tool_calls"][0]["args"] == {"a": 2, "b": 3}
    assert partials[-1]["usage_metadata"]["total_tokens"] == 10
    assert partials[-1]["response_metadata"]["model_name"] == "echo-1"
    assert [message["content"] for (message,) in named(parts, "messages/complete")] == ["5"]
    assert len(named(parts, "messages/metadata")) == 3


async def test_a_long_message_is_not_repeated_for_every_token(client):
    parts = await collect(client.runs.stream(None, "native", input=say("count 5000"), stream_mode="messages"))

    lengths = [len(message["content"]) for (message,) in named(parts, "messages/partial")]
    assert lengths[-1] == len("".join(f"{number} " for number in range(5000)))
    assert sum(lengths) < 250 * lengths[-1]


async def test_updates_tasks_and_checkpoints_follow_the_graph(client, thread):
    modes = ["updates", "tasks", "checkpoints", "debug"]
    parts = await collect(client.runs.stream(thread, "chat", input=say("hi"), stream_mode=modes))

    (update,) = named(parts, "updates")
    assert (update["model"]["messages"][0]["type"], contents(update["model"])) == ("ai", ["echo: hi"])
    start, result = named(parts, "tasks")
    assert (contents(start["input"]), contents(result["result"])) == (["hi"], ["echo: hi"])
    before, after = named(parts, "checkpoints")
    assert (before["next"], after["next"], after["parent_config"]) == (["model"], [], before["config"])
    assert after["config"]["configurable"] == (await client.threads.get_state(thread))["checkpoint"]
    assert [told["type"] for told in named(parts, "debug")] == ["checkpoint", "task", "task_result", "checkpoint"]


async def test_custom_values_arrive_as_they_were_written(client):
    parts = await collect(client.runs.stream(None, "custom", input=say("go"), stream_mode=["custom", "checkpoints"]))

    assert named(parts, "custom") == [{"step": 1}, {"name": "progress", "payload": {"pct": 50}}, "plain string"]
    assert [checkpoint["next"] for checkpoint in named(parts, "checkpoints")] == [["emit"], []]


async def test_subgraphs_stream_only_when_asked(client):
    modes = ["messages-tuple", "updates", "lifecycle"]
    shown = await collect(
        client.runs.stream(None, "subgraph", input=say("x"), stream_mode=modes, stream_subgraphs=True)
    )
    hidden = await collect(client.runs.stream(None, "subgraph", input=say("x"), stream_mode=modes[:2]))

    events = Counter(part.event.partition(":")[0] for part in shown[1:])
    assert events == {"lifecycle|child": 2, "messages|child": 4, "updates|child": 1, "updates": 1}
    assert [part.event for part in hidden[1:]] == ["messages", "updates"]
    assert (hidden[1].data[0]["type"], hidden[1].data[0]["content"]) == ("ai", "echo: x")


@pytest.mark.parametrize("agent", ["approval", "payer", "tools", "subgraph"])
async def test_a_stream_resumes_after_any_frame(client, thread, agent):
    await client.runs.wait(thread, "chat", input=say("an earlier turn"))
    stream = client.runs.stream(thread, agent, input=say("go"), stream_mode=MODES, stream_subgraphs=True)
    parts = await collect(stream)

    assert len({part.id for part in parts}) == len(parts) > 10
    for position, part in enumerate(parts, 1):
        rest = client.runs.join_stream(thread, parts[0].data["run_id"], last_event_id=part.id)
        assert await collect(rest) == parts[position:]


@pytest.mark.parametrize("agent", PUPPETS)
async def test_a_stream_resumes_in_the_middle_of_a_live_message(stack, client, thread, agent):
    latch = Latch(stack)
    stream = client.runs.stream(thread, agent, input=say(f"say one; {latch}; say two"), stream_mode="messages")
    parts = await until(stream, lambda part: part.event == "messages/partial")
    await stream.aclose()
    latch.open()

    rest = await collect(client.runs.join_stream(thread, parts[0].data["run_id"], last_event_id=parts[-1].id))
    assert [part.data[0]["content"] for part in rest] == ["one two ", "one two "]


async def test_joining_starts_at_the_beginning_or_at_a_checkpoint(client, thread):
    run = await client.runs.create(thread, "tools", input=say("go"))
    await client.runs.join(thread, run["run_id"])
    before_answer = (await client.threads.get_history(thread))[1]["checkpoint_id"]

    whole = await collect(client.runs.join_stream(thread, run["run_id"]))
    end = client.runs.join_stream(thread, run["run_id"], last_event_id="-1", params={"checkpoint_id": before_answer})
    assert [len(values["messages"]) for values in named(whole, "values")] == [1, 2, 3, 4]
    assert [len(values["messages"]) for values in named(await collect(end), "values")] == [4]


@pytest.mark.parametrize("agent", PUPPETS)
async def test_a_question_ends_the_stream_and_a_command_answers_it(client, thread, agent):
    modes = ["values", "updates"]
    asked = await collect(client.runs.stream(thread, agent, input=say("ask Who?"), stream_mode=modes))
    answered = await collect(client.runs.stream(thread, agent, command={"resume": "me"}))

    (question,) = named(asked, "updates")[-1]["__interrupt__"]
    assert question["value"] == "Who?"
    assert (contents(asked[-1].data), asked[-1].data["__interrupt__"]) == (["ask Who?"], [question])
    assert contents(answered[-1].data) == ["ask Who?", "me "]


@pytest.mark.parametrize("agent", PUPPETS)
async def test_a_failure_removes_its_half_message_and_is_the_last_event(client, agent):
    parts = await collect(client.runs.stream(None, agent, input=say("say half; fail"), stream_mode="messages-tuple"))

    half, removal = (message for message, _ in named(parts, "messages"))
    assert (removal["type"], removal["id"]) == ("remove", half["id"])
    assert parts[-1].event == "error"
    assert "RuntimeError" in parts[-1].data["message"]


async def test_a_cancelled_stream_says_so(stack, client, thread):
    stream = client.runs.stream(thread, "native", input=say(f"say a; {Latch(stack)}"), stream_mode="messages-tuple")
    run_id = (await until(stream, is_token))[0].data["run_id"]
    await client.runs.cancel(thread, run_id)

    last = (await collect(stream))[-1]
    assert (last.event, last.data) == ("end", {"run_id": run_id, "status": "interrupted", "reason": "cancelled"})


async def test_leaving_a_stream_cancels_its_run_if_asked(stack, client, thread):
    script = say(f"say a; {Latch(stack)}")
    stream = client.runs.stream(thread, "native", input=script, stream_mode="messages-tuple", on_disconnect="cancel")
    run_id = (await until(stream, is_token))[0].data["run_id"]
    await stream.aclose()

    await client.runs.join(thread, run_id)
    assert (await client.runs.get(thread, run_id))["cancel_reason"] == "its client disconnected"


async def test_a_threads_stream_follows_every_run_and_update(client, thread):
    def is_done(part):
        return part.event == "metadata" and part.data.get("status") == "run_done"

    await client.runs.wait(thread, "chat", input=say("one"))
    stream = await client.threads.join_stream(thread, last_event_id="-", stream_mode=["run_modes", "state_update"])
    first = await until(stream, is_done)
    await client.runs.wait(thread, "chat", input=say("two"))
    second = await until(stream, is_done)
    await client.threads.update_state(thread, say("three"))
    update = (await until(stream, lambda part: part.event == "state_update"))[-1]
    await stream.aclose()

    assert first[0].data["run_id"] == first[-1].data["run_id"] != second[0].data["run_id"]
    assert "".join(chunk["content"] for chunk, _ in named(second, "messages")) == "echo: two"
    assert contents(update.data["state"]["values"])[-1] == "three"
    resumed = await client.threads.join_stream(thread, last_event_id=second[2].id)
    assert await until(resumed, is_done) == second[3:]
    await resumed.aclose()


async def test_an_unsupported_mode_is_named(client):
    with pytest.raises(UnprocessableEntityError, match=r"'events'.*stream_mode"):
        await collect(client.runs.stream(None, "chat", input=say("hi"), stream_mode="events"))


async def test_a_remote_graph_runs_here(client):
    remote = RemoteGraph("chat", client=client)

    assert contents(await remote.ainvoke(say("hi"))) == ["hi", "echo: hi"]
    assert (
        "".join([chunk["content"] async for chunk, _ in remote.astream(say("x"), stream_mode="messages")]) == "echo: x"
    )
    assert "model" in (await remote.aget_graph()).nodes


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("transport", ["sse", "websocket"])
async def test_the_streaming_protocols_client_hears_of_a_cancellation(stack, client, transport):
    async with client.threads.stream(assistant_id="native", transport=transport) as thread:
        run = await thread.run.start(input=say(str(Latch(stack))))
        await client.runs.cancel(thread.thread_id, run["run_id"])

        with pytest.raises(RuntimeError, match="cancelled"):
            await thread.output


async def test_a_graph_gives_only_what_its_output_schema_names(stack, client, thread):
    asked = {"question": "well?"}
    parts = await collect(client.runs.stream(thread, "discreet", input=asked, stream_mode=["values", "updates"]))
    assert named(parts, "values") == [{"answer": "yes"}]
    assert named(parts, "updates") == [{"think": None}, {"reply": {"answer": "yes"}}]
    assert await client.runs.wait(None, "discreet", input=asked) == {"answer": "yes"}
    async with api(stack.gateway) as http:
        reply = await http.post("/runs/wait", json={"agent_id": "discreet", "input": asked})
    assert reply.json()["values"] == {"answer": "yes"}
    assert (await client.threads.get_state(thread))["values"]["draft"] == "done"


async def test_a_returned_message_keeps_its_name_and_extra_fields(client):
    parts = await collect(
        client.runs.stream(None, "signed", input=say("go"), stream_mode=["messages-tuple", "messages"])
    )
    chunks, ((whole,), *_) = named(parts, "messages"), named(parts, "messages/partial")[::-1]
    assert {chunk["name"] for chunk, _ in chunks} == {whole["name"]} == {"bot"}
    assert chunks[-1][0]["additional_kwargs"] == whole["additional_kwargs"] == {"k": 1}
