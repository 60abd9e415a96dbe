"""Creating, awaiting, listing and cancelling runs through the Python SDK."""

import asyncio
import json
import uuid

import httpx
import pytest
from langgraph_sdk import get_client
from langgraph_sdk.errors import ConflictError, NotFoundError, UnprocessableEntityError

from tests.sdk.calls import PUPPETS, contents, say, until
from tests.support.puppet import Latch
from tests.support.waiting import wait_until


async def statuses(client, thread):
    return [run["status"] for run in await client.runs.list(thread)]


async def start_held(stack, client, thread):
    latch = Latch(stack)
    run = await client.runs.create(thread, "native", input=say(f"{latch}; say done"))

    async def running():
        return await statuses(client, thread) == ["running"]

    await wait_until(running)
    return run["run_id"], latch


@pytest.mark.parametrize("prefix", ["", "/langgraph"])
@pytest.mark.parametrize("agent", PUPPETS)
async def test_waiting_gives_the_values(stack, agent, prefix):
    created = []
    async with get_client(url=stack.url + prefix, api_key=None) as client:
        values = await client.runs.wait(None, agent, input=say("say hi"), on_run_created=created.append)
        assert (await client.runs.get(**created[0]))["status"] == "success"

    assert [(message["type"], message["content"]) for message in values["messages"]] == [
        ("human", "say hi"),
        ("ai", "hi "),
    ]


async def test_a_result_that_is_no_object_comes_bare(client):
    assert await client.runs.wait(None, "double", input=21) == 42


async def test_a_failure_is_raised_without_its_details(client):
    with pytest.raises(Exception, match=r"RunFailed: .*ValueError") as raised:
        await client.runs.wait(None, "failing", input=say("go"))

    assert "secret" not in str(raised.value)


async def test_a_long_wait_is_kept_alive(stack, client, thread):
    run_id, latch = await start_held(stack, client, thread)
    async with (
        httpx.AsyncClient() as http,
        http.stream("GET", f"{stack.url}/threads/{thread}/runs/{run_id}/join") as reply,
    ):
        body = reply.aiter_bytes()
        assert (await anext(body)).isspace()
        latch.open()
        assert b"done " in b"".join([piece async for piece in body])


@pytest.mark.parametrize(("agent", "answer", "result"), [("approval", "yes", "5"), ("payer", "approve", "paid")])
async def test_an_approval_pauses_the_thread_until_it_is_given(client, thread, agent, answer, result):
    (question,) = (await client.runs.wait(thread, agent, input=say("go")))["__interrupt__"]

    state, shown = await client.threads.get_state(thread), await client.threads.get(thread)
    assert (state["next"], state["interrupts"], state["tasks"][0]["interrupts"]) == (["tools"], [question], [question])
    assert (shown["status"], shown["interrupts"]) == ("interrupted", {state["tasks"][0]["id"]: [question]})
    assert len(await client.runs.list(thread, status="success")) == 1
    values = await client.runs.wait(thread, agent, command={"resume": {question["id"]: answer}})
    assert contents(values)[-1] == f"echo: {result}"
    with pytest.raises(NotFoundError, match="unanswered interrupt"):
        await client.runs.create(thread, agent, command={"resume": answer})


async def test_a_run_without_a_thread_still_shows_its_question(client):
    values = await client.runs.wait(None, "interrupt", input=say("go"))

    assert values["__interrupt__"][0]["value"] == {"question": "approve?"}


async def test_a_breakpoint_stops_a_graph_until_a_run_without_input(client, thread):
    stopped = await client.runs.wait(thread, "tools", input=say("go"), interrupt_before=["tools"])

    assert (len(stopped["messages"]), (await client.threads.get_state(thread))["next"]) == (2, ["tools"])
    assert contents(await client.runs.wait(thread, "tools"))[-1] == "echo: 5"


async def test_a_command_updates_the_state_and_chooses_a_node(client, thread):
    await client.runs.wait(thread, "chat", input=say("one"))

    values = await client.runs.wait(thread, "chat", command={"update": say("two"), "goto": "model"})
    assert contents(values)[2:] == ["two", "echo: two"]


async def test_runs_are_listed_by_status_and_cancelled_together(stack, client, thread):
    active, _ = await start_held(stack, client, thread)
    queued = await client.runs.create(thread, "native", input=say("say next"), metadata={"n": 2})
    with pytest.raises(ConflictError):
        await client.runs.create(thread, "native", input=say("say no"), multitask_strategy="reject")

    assert await client.runs.list(thread, status="running", select=["run_id"]) == [{"run_id": active}]
    (pending,) = await client.runs.list(thread, status="pending")
    assert (pending["run_id"], pending["metadata"]["n"]) == (queued["run_id"], 2)
    assert contents(pending["kwargs"]["input"]) == ["say next"]
    await client.runs.cancel_many(thread_id=thread, status="all")
    await client.runs.join(thread, active)
    assert await statuses(client, thread) == ["interrupted", "interrupted"]
    await client.runs.delete(thread, active)
    assert await statuses(client, thread) == ["interrupted"]


async def test_a_rollback_leaves_no_trace_in_the_state(stack, client, thread):
    run_id, _ = await start_held(stack, client, thread)

    await client.runs.cancel(thread, run_id, wait=True, action="rollback")
    assert (await client.threads.get_state(thread))["values"] == {}


@pytest.mark.parametrize("agent", PUPPETS)
async def test_a_state_read_right_after_a_stop_has_what_was_said(stack, client, thread, agent):
    stream = client.runs.stream(thread, agent, input=say(f"say a; {Latch(stack)}"), stream_mode="messages-tuple")
    parts = await until(stream, lambda part: part.event == "messages")
    await stream.aclose()

    await client.runs.cancel(thread, parts[0].data["run_id"])
    state = await client.threads.get_state(thread)
    assert (contents(state["values"])[-1], state["next"]) == ("a ", [])


async def test_a_cancelled_task_is_no_breakpoint(stack, client, thread):
    stream = client.runs.stream(thread, "puppet", input=say(str(Latch(stack))), stream_mode="tasks")
    parts = await until(stream, lambda part: part.data.get("name") == "play")
    await stream.aclose()

    await client.runs.cancel(thread, parts[0].data["run_id"])
    (task,) = (await client.threads.get_state(thread))["tasks"]
    assert (task["name"], bool(task["error"])) == ("play", True)


async def test_a_delayed_run_stays_pending(client, thread):
    later = await client.runs.create(thread, "native", input=say("say later"), after_seconds=3600)
    await client.runs.wait(None, "native", input=say("say now"))

    assert await statuses(client, thread) == ["pending"]
    await client.runs.cancel_many(thread_id=thread, run_ids=[later["run_id"]])
    assert await statuses(client, thread) == ["interrupted"]


async def test_a_batch_starts_whole_or_not_at_all(client, thread):
    good = {"thread_id": thread, "assistant_id": "chat", "input": say("hi")}
    with pytest.raises(NotFoundError):
        await client.runs.create_batch([good, {"assistant_id": "nobody"}])
    assert await statuses(client, thread) == []

    runs = await client.runs.create_batch([good, {"assistantId": "chat", "input": say("ho")}])
    results = await asyncio.gather(*(client.runs.join(run["thread_id"], run["run_id"]) for run in runs))
    assert [contents(values)[-1] for values in results] == ["echo: hi", "echo: ho"]


async def test_a_missing_thread_is_created_only_if_asked(client):
    thread = str(uuid.uuid4())
    with pytest.raises(NotFoundError):
        await client.runs.create(thread, "chat", input=say("hi"))

    await client.runs.wait(thread, "chat", input=say("hi"), if_not_exists="create")
    assert (await client.threads.get(thread))["metadata"]["graph_id"] == "chat"


@pytest.mark.parametrize(
    ("field", "fields"),
    [
        ("interrupt_before", {"interrupt_before": ["tools"]}),
        ("langsmith_tracer", {"langsmith_tracing": {"project_name": "mine"}}),
        ("checkpoint_ns", {"checkpoint": {"checkpoint_ns": "child:1"}}),
        ("command", {"input": say("hi"), "command": {"update": {}}}),
        ("goto", {"command": {"goto": "tools"}}),
    ],
)
async def test_a_field_that_cannot_take_effect_is_named(client, thread, field, fields):
    with pytest.raises(UnprocessableEntityError, match=field):
        await client.runs.create(thread, "native", **fields)


@pytest.mark.parametrize("agent", PUPPETS)
@pytest.mark.parametrize("given", ["say hi", {"role": "user", "content": "say hi"}, [["user", "say hi"]]])
async def test_text_or_a_message_alone_is_taken_as_the_conversation(client, agent, given):
    assert contents(await client.runs.wait(None, agent, input=given)) == ["say hi", "hi "]


async def test_a_setting_reaches_the_agent_wherever_it_was_put(client):
    config = {"loose": 1, "tags": ["not one"], "configurable": {"nested": 2}}
    values = await client.runs.wait(None, "settings", input=say("go"), config=config)
    assert json.loads(contents(values)[-1]) == {"loose": 1, "nested": 2}


async def test_a_runs_setting_beats_its_assistants_wherever_either_was_put(client):
    beneath = {"config": {"configurable": {"a": 0, "b": 0}}, "context": {"c": 0, "d": 0}}
    assistant = (await client.assistants.create("settings", **beneath))["assistant_id"]
    own = {"config": {"a": 1, "configurable": {"c": 1}}, "context": {"b": 1}}
    values = await client.runs.wait(None, assistant, input=say("go"), **own)
    assert json.loads(contents(values)[-1]) == {"a": 1, "b": 1, "c": 1, "d": 0}
