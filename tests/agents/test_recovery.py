"""Native runs across the death or departure of their worker."""

import asyncio

from tests.agents.chat import Chat
from tests.support.provider import Gate, calls, says, text
from tests.support.waiting import wait_until


async def test_an_approval_survives_a_restart_of_everything(stack, provider, traces):
    provider.script(calls(helper={"task": "Pay"}), calls(pay={"amount": 5}), says("Paid."), says("Done."))
    async with Chat(stack, "assistant") as chat:
        assert await chat.run("Delegate") == "interrupted"

    stack.worker.kill()
    stack.gateway.kill()
    for process in (stack.redis, stack.gateway, stack.worker):
        process.restart()

    async with Chat(stack, "assistant", chat.thread_id) as chat:
        (question,) = await wait_until(lambda: chat.questions)
        await chat.ending()
        assert await chat.respond(question, "approve") == "completed"
    assert (traces.of(chat), len(provider.requests)) == (["pay 5"], 4)


async def test_a_takeover_repeats_no_saved_work_at_any_depth(stack, provider, traces):
    provider.script(
        calls(note={"text": "outer"}, helper={"task": "Work"}),
        calls(note={"text": "inner"}, wait={}),
        says("Worked."),
        says("Done."),
    )
    async with Chat(stack, "assistant") as chat:
        await chat.start("Go")
        await wait_until(lambda: str(chat.events).count("tool-finished") == 2 and len(traces.of(chat)) == 3)

        await asyncio.to_thread(stack.worker.restart)
        traces.release(chat)

        assert await chat.ending() == "completed"
        assert sorted(traces.of(chat)) == ["inner", "outer", "wait call_1", "wait call_1"]
        assert [content for _, content in await chat.transcript()] == ["Go", "", "noted", "Worked.", "Done."]
        assert (len(provider.requests), (await chat.state())["notes"]) == (4, 2)


async def test_a_half_streamed_message_is_voided_and_a_rewind_keeps_injected_input(stack, provider, traces):
    provider.script([text("Half"), Gate()], says("Whole."))
    async with Chat(stack, "assistant") as resumed, Chat(stack, "steps") as rewound:
        await resumed.start("Go")
        await rewound.start({"messages": ["Go"], "then": "wait"})
        await rewound.command("input.inject", namespace=[], message={"role": "user", "content": "Also"})
        await wait_until(lambda: resumed.text() and "Also" in str(rewound.data("values")))

        await asyncio.to_thread(stack.worker.restart)
        traces.release(rewound)

        assert (await resumed.ending(), await rewound.ending()) == ("completed", "completed")
        assert await resumed.transcript() == [("user", "Go"), ("assistant", "Whole.")]
        edges = [data["event"] for data in resumed.data("messages") if "block" not in data["event"]]
        assert edges == ["message-start", "error", "message-start", "message-finish"]
        assert [content for _, content in await rewound.transcript()] == ["Go", "Also", "first", "second"]
        assert (await rewound.state())["count"] == 1


async def test_an_answer_is_used_once_across_pauses_and_a_takeover(stack):
    async with Chat(stack, "survey") as chat:
        await chat.run("Go")
        assert await chat.respond(chat.questions[0], "one") == "interrupted"
        answer = chat.answer(chat.questions[0], "two")
        chat.events.clear()
        await chat.command("input.respond", **answer)
        await wait_until(lambda: "two" in str(chat.data("values")))

        await asyncio.to_thread(stack.worker.restart)

        assert await chat.ending() == "interrupted"
        assert await chat.respond(chat.questions[0], "three") == "completed"
        assert [content for _, content in await chat.transcript()] == ["Go", "one", "two", "three"]


async def test_a_sub_agent_that_has_spoken_is_not_taken_for_finished(stack, provider, traces):
    provider.script(calls(survey={"task": "Ask"}), says("Done."))
    async with Chat(stack, "surveyor") as chat:
        traces.release(chat)
        await chat.run("Go")
        endings = [await chat.respond(chat.questions[0], answer) for answer in ("one", "two", "three")]

        assert endings == ["interrupted", "interrupted", "completed"]
        assert [content for _, content in await chat.transcript()] == ["Go", "", "three", "Done."]


async def test_a_draining_worker_finishes_the_step_and_hands_the_run_back(stack, provider, traces):
    provider.script(calls(wait={}), says("Done."))
    async with Chat(stack, "assistant") as chat:
        await chat.start("Go")
        await traces.reach(chat, 1)

        stack.worker.terminate(wait=False)
        stack.worker.wait_for_log("draining 1 runs")
        traces.release(chat)
        await asyncio.to_thread(stack.worker.wait)
        assert len(provider.requests) == 1
        await asyncio.to_thread(stack.worker.restart)

        assert await chat.ending() == "completed"
        assert (traces.of(chat), chat.text()) == (["wait call_0"], "Done.")
