"""Another worker goes on from where a graph was."""

import json
from contextlib import AsyncExitStack

import pytest

from tests.graphs.conversation import converse, on, questions
from tests.support import graphs, wire
from tests.support.puppet import Latch
from tests.support.stack import Stack
from tests.support.waiting import wait_until

AGENTS = graphs.agents("puppet") | {
    name: f"tests.graphs.examples:{name}" for name in ("fan_out", "nested_puppet", "lingering")
}
AGENTS |= {name: f"tests.graphs.errands:{name}" for name in ("errands", "sync_errands")}


@pytest.fixture(scope="module")
def stack():
    with Stack(AGENTS, lease_seconds=2) as stack:
        yield stack


def said(text):
    return lambda event: wire.streamed_text([event]) == text


async def test_after_a_kill_no_finished_task_repeats_and_input_counts_once(stack):
    latch = Latch(stack)
    async with (
        converse(stack) as plain,
        converse(stack) as nested,
        converse(stack) as parallel,
        converse(stack) as asked,
    ):
        ran = {chat: stack.dir / chat.thread for chat in (plain, nested, parallel, asked)}
        for chat, agent in ((plain, "puppet"), (nested, "nested_puppet")):
            await chat.start(agent, f"touch {ran[chat]}; say one; step; say two; {latch}")
            await chat.socket.until(said("two "))
        await parallel.start("fan_out", {"items": [f"touch {ran[parallel]}", str(latch)]})
        await parallel.socket.until(lambda event: event["method"] == "tasks" and "result" in wire.data(event))
        script = f"touch {ran[asked]}; step; ask sure?; {latch}"
        (question,) = questions(await asked.run("puppet", script, "interrupted"))
        await asked.respond(question, "yes", update=wire.say("once"))
        await asked.socket.until(said("yes "))

        stack.worker.kill()
        latch.open()
        stack.worker.restart()

        for chat in (plain, nested):
            assert on("messages", await chat.ended(), "error")[0]["code"] == "abandoned"
            assert (await chat.texts())[1:] == ["one ", "two "]
        await parallel.ended()
        await asked.ended()
        assert len((await parallel.values())["log"]) == 2
        assert (await asked.texts())[1:] == ["once", "yes "]
        assert [path.read_text() for path in ran.values()] == ["ran\n"] * 4


async def test_after_a_kill_a_tool_node_repeats_only_the_calls_that_had_not_returned(stack):
    gate, latch = Latch(stack), Latch(stack)
    # Whatever a call does after the gate is stored after the results that the test has seen by then.
    held = f"{gate}; custom held; {latch}"
    async with (
        converse(stack) as mixed,
        converse(stack) as threaded,
        converse(stack) as asking,
        converse(stack) as writing,
    ):
        ran = {chat: stack.dir / chat.thread for chat in (mixed, threaded, asking)}
        touch = {chat: f"touch {path}" for chat, path in ran.items()}
        again = ["do", f"{touch[mixed]}; say same"]
        finishing = [again, ["note", f"{touch[mixed]}; say noted"], ["do", f"{touch[mixed]}; fail"]]
        delegated = [["delegate", f"{touch[mixed]}; say first"], ["delegate", f"{held}; say second"]]
        await mixed.start("errands", json.dumps([[again], finishing + delegated, [again]]))
        await threaded.start("sync_errands", json.dumps([[["block", touch[threaded]], ["block", held]]]))
        await writing.start("errands", json.dumps([[["do", "write aside"], ["do", held]]]))
        calls = [["do", f"ask first?; {touch[asking]}"], ["do", f"{held}; ask second?"]]
        (question,) = questions(await asking.run("errands", json.dumps([calls]), "interrupted"))
        await asking.respond(question, "one")
        for chat, count in ((mixed, 5), (threaded, 1), (asking, 1), (writing, 1)):
            for _ in range(count):
                await chat.socket.until(lambda event: wire.data(event).get("event") in ("tool-finished", "tool-error"))
        gate.open()
        for chat in (*ran, writing):
            await chat.socket.until(lambda event: wire.data(event).get("name") == "held")

        stack.worker.kill()
        latch.open()
        stack.worker.restart()

        assert [call["toolCallId"] for call in on("tools", await mixed.ended(), "tool-started")] == ["call4", "call0"]
        results = ["same", "same", "noted", "it failed", "first", "second", "same"]
        assert list(filter(None, await mixed.texts()))[1:] == results
        assert (await mixed.values())["notes"] == ["noted"]
        async with converse(stack, mixed.thread, channels=["lifecycle"]) as replay:
            last = {tuple(event["params"]["namespace"]): wire.data(event)["event"] for event in await replay.ended()}
        assert list(last.values()) == ["completed"] * 3
        await threaded.ended()
        await writing.ended()
        assert (await writing.values())["notes"] == ["aside"]
        (question,) = questions(await asking.ended("interrupted"))
        assert [path.read_text().count("ran") for path in ran.values()] == [6, 1, 1]
        await asking.answer(question, "two")
        assert list(filter(None, await asking.texts()))[1:] == ["one", "two"]


async def test_a_kill_just_as_a_graph_pauses_does_not_carry_it_past_the_pause(stack):
    latch = Latch(stack)
    async with converse(stack) as gated, converse(stack) as asked:
        await gated.start("lingering", {"log": []}, config={"configurable": {"linger": str(latch)}})
        await gated.socket.until(lambda event: wire.data(event) == {"log": ["a"]})
        events = await asked.run(
            "lingering", {"log": []}, "interrupted", config={"configurable": {"graph": "interview"}}
        )
        await asked.respond(*questions(events), "one", config={"configurable": {"linger": str(latch)}})
        await asked.socket.until(lambda event: wire.data(event).get("interrupts"))
        await asked.socket.until(lambda event: event["method"] == "checkpoints")

        stack.worker.kill()
        latch.open()
        stack.worker.restart()

        await gated.ended("interrupted")
        assert (await gated.values())["log"] == ["a"]
        (second,) = questions(await asked.ended("interrupted"))
        await asked.answer(second, "two")
        assert (await asked.values())["log"] == ["intro", "one", "two", "outro"]


async def test_a_kill_just_as_a_subgraph_reaches_a_breakpoint_does_not_carry_it_past(stack):
    latch = Latch(stack)
    async with AsyncExitStack() as chats:
        configs = {}
        for name in ("before", "after", "hidden before", "hidden after"):
            chat = await chats.enter_async_context(converse(stack))
            work = f"touch {stack.dir / chat.thread}"
            configs[chat] = {"configurable": {"graph": name, "linger": str(latch), "work": work}}
        for chat, config in configs.items():
            await chat.start("lingering", {"log": []}, config=config)
            await chat.socket.until(lambda event: event["params"]["namespace"] and wire.data(event) == {"log": ["a"]})
            await chat.socket.until(lambda event: event["method"] == "checkpoints")

        stack.worker.kill()
        latch.open()
        stack.worker.restart()

        for chat, config in configs.items():
            await chat.ended("interrupted")
            await chat.run("lingering", None, config=config)
            assert (await chat.values())["log"] == ["a", "b"]
            assert (stack.dir / chat.thread).read_text() == "ran\n"


async def test_a_draining_worker_hands_back_between_two_steps(stack):
    latch = Latch(stack)
    async with converse(stack) as plain, converse(stack) as nested:
        for chat, agent in ((plain, "puppet"), (nested, "nested_puppet")):
            await chat.start(agent, f"say one; {latch}; step; say two")
            await chat.socket.until(said("one "))

        stack.worker.terminate(wait=False)
        stack.worker.wait_for_log("draining 2 runs")
        latch.open()
        await wait_until(lambda: not stack.worker.running)
        stack.worker.restart()

        for chat in (plain, nested):
            events = await chat.ended()
            assert any(wire.is_notice(event, "retry") for event in events)
            assert wire.streamed_text(events) == "two " and not on("messages", events, "error")
            assert (await chat.texts())[1:] == ["one ", "two "]


async def test_workers_may_take_turns_with_a_thread(stack):
    other = stack.add_worker({"other": AGENTS["puppet"]})
    async with converse(stack) as chat:
        for number in range(12):
            await chat.run("other" if number % 3 else "puppet", f"say {number}")

        assert (await chat.texts())[1::2] == [f"{number} " for number in range(12)]
    other.kill()
