"""What a project that comes from LangChain's server counts on."""

import pytest
from langgraph_sdk.errors import NotFoundError

from tests.sdk.calls import collect, named

EMPTY = {"note": None}


async def test_resume_goes_on_from_a_breakpoint_but_not_from_the_end(client, thread):
    assert (await client.runs.wait(thread, "halting", input=EMPTY))["note"] == 1
    assert (await client.runs.wait(thread, "halting", command={"resume": "go"}))["note"] == 2
    with pytest.raises(NotFoundError):
        await client.runs.create(thread, "halting", command={"resume": "go"})


async def test_a_question_has_its_schema_stays_in_history_and_can_be_answered_again(client, thread):
    (asked,) = (await client.runs.wait(thread, "form", input=EMPTY))["__interrupt__"]
    assert asked["response_schema"]["required"] == ["ok"]
    with pytest.raises(Exception, match="ValidationError"):
        await client.runs.wait(thread, "form", command={"resume": {"ok": "perhaps"}})
    assert (await client.runs.wait(thread, "form", command={"resume": {"ok": True}}))["note"] is True

    (paused,) = [state for state in await client.threads.get_history(thread) if state["interrupts"]]
    assert paused["interrupts"] == [asked]
    fork = await client.threads.update_state(thread, None, checkpoint=paused["checkpoint"])
    other = await client.runs.wait(thread, "form", command={"resume": {"ok": False}}, checkpoint=fork["checkpoint"])
    assert other["note"] is False


async def test_each_tool_result_is_streamed_wherever_the_state_keeps_it(client):
    parts = await collect(client.runs.stream(None, "chatty", input=EMPTY, stream_mode="messages-tuple"))
    assert [chunk["content"] for chunk, _ in named(parts, "messages") if chunk["type"] == "tool"] == ["found"] * 2


async def test_plain_dictionaries_keep_their_role(client):
    assert (await client.runs.wait(None, "plain", input=EMPTY))["messages"][0]["role"] == "assistant"


async def test_a_node_sees_the_metadata_of_its_thread_assistant_and_run(client):
    thread = await client.threads.create(metadata=dict.fromkeys("abc", "thread"))
    assistant = await client.assistants.create("labelled", metadata=dict.fromkeys("bc", "assistant"))
    values = await client.runs.wait(thread["thread_id"], assistant["assistant_id"], input=EMPTY, metadata={"c": "run"})
    assert values["note"] == ["thread", "assistant", "run"]


async def test_an_entrypoint_streams_only_its_result(client):
    assert named(await collect(client.runs.stream(None, "double", input=2)), "values") == [4]
