"""Pausing a graph, answering it, and editing it meanwhile."""

import pytest

from tests.graphs.conversation import converse, error_of, on, questions
from tests.support import wire
from tests.support.puppet import Latch

START = {"log": []}


@pytest.mark.parametrize("response", ["yes", None, {}, False])
async def test_any_value_answers_a_question(chat, response):
    (question,) = questions(await chat.run("interrupt", "go", "interrupted"))
    state = await chat.state()
    assert wire.data(question)["payload"] == {"question": "approve?"}
    assert state["next"] == ["ask"]

    await chat.answer(question, response)

    assert await chat.texts() == ["go", f"answer: {response}"]


async def test_a_node_may_ask_twice(chat):
    (first,) = questions(await chat.run("interview", START, "interrupted"))
    (second,) = questions(await chat.answer(first, "one", "interrupted"))
    await chat.answer(second, "two")

    assert (await chat.values())["log"] == ["intro", "one", "two", "outro"]


async def test_parallel_questions_are_answered_one_at_a_time(chat, stack):
    ran = stack.dir / chat.thread
    asked = questions(await chat.run("fan_out", {"items": ["a?", f"touch {ran}", "b?"]}, "interrupted"))
    by_text = {wire.data(question)["payload"]: question for question in asked}
    assert (await chat.values())["log"] == [f"touch {ran}"]

    (left,) = questions(await chat.answer(by_text["b?"], 2, "interrupted"))
    await chat.answer(left, 1)

    assert (await chat.values())["log"] == ["a?=1", f"touch {ran}", "b?=2"]
    assert ran.read_text() == "ran\n"


async def test_a_subgraph_resumes_where_it_asked(chat):
    events = await chat.run("nested_question", "go", "interrupted")
    (question,) = questions(events)
    assert [segment.partition(":")[0] for segment in question["params"]["namespace"]] == ["outer", "inner"]
    assert len(on("lifecycle", events, "interrupted")) == 3

    assert wire.streamed_text(await chat.answer(question, "yes")) == "answer: yes"
    assert await chat.texts() == ["go", "echo: go", "answer: yes"]


async def test_an_answer_may_update_the_state_and_go_elsewhere(chat):
    (first,) = questions(await chat.run("interview", START, "interrupted"))
    (second,) = questions(await chat.answer(first, "one", "interrupted", update={"log": ["edited"]}))
    assert (await chat.values())["log"] == ["intro", "edited"]

    await chat.answer(second, "two", goto=["outro", {"node": "outro", "input": {}}])

    assert sorted((await chat.values())["log"]) == ["edited", "intro", "one", "outro", "outro", "outro", "two"]


@pytest.mark.parametrize("command", [{"goto": "nowhere"}, {"update": {"nowhere": 1}}])
async def test_a_bad_command_is_named_and_leaves_the_question_open(chat, command):
    (question,) = questions(await chat.run("interrupt", "go", "interrupted"))

    assert "nowhere" in error_of(await chat.answer(question, "no", "failed", **command))

    await chat.answer(question, "yes")
    assert await chat.texts() == ["go", "answer: yes"]


async def test_a_new_message_is_no_approval(chat):
    await chat.run("approval", "sum", "interrupted")

    events = await chat.run("approval", "yes", "interrupted")

    _, call, result, message, _ = (await chat.values())["messages"]
    assert (result["status"], result["tool_call_id"]) == ("error", call["tool_calls"][0]["id"])
    assert message["content"] == "yes"
    assert not on("tools", events, "tool-finished")


async def test_a_new_message_keeps_the_results_that_a_paused_step_had(chat):
    events = await chat.run("sent_calls", "nap 0;sure?", "interrupted")
    assert [event["delta"] for event in on("tools", events, "tool-output-delta")] == ["working"] * 2

    await chat.run("sent_calls", "nap 0.0")

    _, _, done, refused, message, *_ = (await chat.values())["messages"]
    assert (done["content"], refused["status"], message["content"]) == ("done", "error", "nap 0.0")


async def test_a_breakpoint_pauses_until_a_run_without_input(chat):
    assert not questions(await chat.run("gated", START, "interrupted"))
    assert (await chat.state())["next"] == ["b"]
    assert (await chat.http.get(chat.path)).json()["status"] == "interrupted"

    await chat.run("gated", None)

    assert (await chat.values())["log"] == ["a", "b", "c"]


async def test_a_run_may_bring_its_own_breakpoints(chat):
    body = {"assistant_id": "tools", "input": wire.say("sum"), "if_not_exists": "create", "interrupt_after": ["tools"]}
    assert (await chat.http.post(f"{chat.path}/runs", json=body)).status_code == 200
    await chat.ended("interrupted")

    assert (await chat.state())["next"] == ["model"]


@pytest.mark.parametrize("agent", ["interrupt", "nested_question"])
async def test_an_edit_keeps_the_question(chat, agent):
    (question,) = questions(await chat.run(agent, "go", "interrupted"))

    edited = await chat.patch(values=wire.say("also"))

    assert edited.json()["status"] == "interrupted"
    await chat.answer(question, "yes")
    texts = await chat.texts()
    assert (texts[:2], texts[-1]) == (["go", "also"], "answer: yes")


async def test_edits_keep_the_answers_that_a_node_has_had(chat):
    (first,) = questions(await chat.run("interview", START, "interrupted"))
    (second,) = questions(await chat.answer(first, "one", "interrupted"))
    for topic in ("x", "y"):
        await chat.patch(values={"topic": topic})

    await chat.answer(second, "two")

    assert await chat.values() == {"log": ["intro", "one", "two", "outro"], "topic": "y"}


async def test_an_answer_that_is_rolled_back_leaves_no_trace(chat, stack):
    latch = Latch(stack)
    (question,) = questions(await chat.run("puppet", f"ask sure?; step; {latch}", "interrupted"))
    before = await chat.state()
    await chat.respond(question, "yes", update={"notes": {"seen": "yes"}})
    await chat.socket.until(lambda event: event["method"] == "updates")

    await chat.cancel("rollback")

    after = await chat.state()
    assert (after["values"], after["checkpoint"]) == (before["values"], before["checkpoint"])
    latch.open()
    await chat.answer(question, "no")
    assert (await chat.texts())[1:] == ["no "]
    assert (await chat.values())["notes"] == {}


async def test_a_copy_of_a_paused_thread_is_answered_on_its_own(chat, stack):
    (question,) = questions(await chat.run("nested_question", "go", "interrupted"))
    async with converse(stack, (await chat.http.post(f"{chat.path}/copy")).json()["thread_id"]) as copy:
        await chat.answer(question, "yes")
        await chat.http.delete(chat.path)
        await copy.answer(question, "no")

        assert await copy.texts() == ["go", "echo: go", "answer: no"]


async def test_the_functional_api_keeps_its_tasks_results(chat, stack):
    ran = stack.dir / chat.thread
    await chat.socket.result("run.start", assistantId="functional", input=str(ran))
    (question,) = questions(await chat.ended("interrupted"))

    await chat.answer(question, "fine")

    assert await chat.values() == {"__root__": "draft is fine"}
    assert ran.read_text() == "ran\n"
