"""A turn tells what its own run did, and nothing of any other."""

import asyncio
import subprocess
import sys
import uuid

import pytest

from tests.client.reading import View, stored_answers
from tests.support.puppet import Latch
from tests.support.stack import environment
from threadwire.client import (
    Client,
    Conflict,
    CustomEvent,
    Discarded,
    Question,
    RunFailed,
    StateChanged,
    SubAgent,
    ToolFinished,
    ToolRunning,
)
from threadwire.protocol.errors import NoSuchAgent, NoSuchInterrupt, NoSuchRun, TooLarge


async def test_each_turn_streams_its_own_text(client):
    chat = client.chat()
    for word in ("one", "twö", "三"):
        turn = await chat.send(f"say {word} more; step; say again")
        assert [text async for text in turn.text_stream()] == [f"{word} ", "more ", "\n\nagain "]
        assert (turn.status, turn.text) == ("completed", "again ")


async def test_reasoning_is_kept_apart_from_text(client):
    turn = await (await client.chat(agent="thinker").send("hello")).wait()
    (reply,) = turn.replies
    assert (reply.reasoning, reply.complete) == ("Let me think.", True)
    assert reply.text.startswith("I am process")


async def test_calls_are_joined_to_their_results(client):
    chat = client.chat(agent="clerk")
    view = await View(await chat.send("add 2 3")).read()
    (call,) = view.turn.replies[0].calls
    assert (call.name, call.args, call.result, call.error) == ("add", {"a": 2, "b": 3}, "5", None)
    assert [event.call for event in view.of(ToolRunning | ToolFinished)] == [call, call]
    assert (view.texts, view.turn.text) == (["Adding.", "Got 5"], "Got 5")

    (failed,) = (await View(await chat.send("break")).read()).of(ToolFinished)
    assert "out of order" in failed.call.error


async def test_a_sub_agent_speaks_under_its_namespace(client):
    view = await View(await client.chat(agent="clerk").send("delegate add 1 1")).read()
    started, ended = view.of(SubAgent)
    assert (started.name, started.status, ended.status) == ("helper", "started", "completed")
    assert [reply.text for reply in view.turn.replies if reply.namespace == started.namespace] == ["Adding.", "Got 2"]
    assert view.turn.text == "Got Got 2"


async def test_custom_events_and_state_changes_are_passed_on(client):
    view = await View(await client.chat().send("custom progress; set mood calm")).read()
    assert view.events == [CustomEvent("progress", {"from": "progress"}), StateChanged({"mood": "calm"})]


async def test_questions_can_be_answered_within_the_loop(client):
    turn = await client.chat(agent="clerk").send("refund 10 900")
    async for event in turn:
        if isinstance(event, Question):
            assert event.is_approval
            await turn.answer(event, event.payload["args"]["amount"] < 100)
    small, large = turn.replies[0].calls
    assert (turn.status, small.result) == ("completed", "refunded 10")
    assert "denied" in large.error


async def test_a_paused_turn_is_joined_and_answered_later_but_only_once(client):
    chat = client.chat(agent="clerk")
    first = await (await chat.send("delegate refund 5")).wait()
    joined = await (await chat.join()).wait()
    assert (first.status, joined.status, joined.questions) == ("paused", "paused", first.questions)

    await joined.answer(joined.questions[0], True)
    assert (await joined.wait()).text == "Got Got refunded 5"
    with pytest.raises(NoSuchInterrupt):
        await first.answer(first.questions[0], False)


async def test_an_agent_that_starts_over_after_a_question_is_not_shown_twice(client):
    view = await View(await client.chat().send("say first; step; say second; ask colour?")).read()
    await view.turn.answer(view.turn.questions[0], "red")
    await view.read()
    assert view.texts == ["first ", "second red "] == await stored_answers(client, view.turn.thread_id)


async def test_a_sub_agent_keeps_its_replies_through_a_question_unless_it_starts_over(client):
    resumed = await (await client.chat(agent="clerk").send("delegate refund 5")).wait()
    asking = resumed.replies[-1]
    await resumed.answer(resumed.questions[0], True)
    assert (await View(resumed).read()).of(Discarded) == []
    assert (asking in resumed.replies, asking.calls[0].result) == (True, "refunded 5")

    view = await View(await client.chat(agent="clerk").send("script say first; step; ask colour?")).read()
    await view.turn.answer(view.turn.questions[0], "red")
    assert (await view.read()).texts == ["first ", "red ", "Got red "]


async def test_the_text_stream_goes_on_after_a_question_without_repeating_itself(client):
    turn = await client.chat().send("say first; step; say second; ask colour?")
    pieces = [text async for text in turn.text_stream()]
    await turn.answer(turn.questions[0], "red")
    pieces += [text async for text in turn.text_stream()]
    assert "".join(pieces) == "first \n\nsecond red "


async def test_a_queued_turn_skips_the_run_before_it(stack, client):
    chat, latch = client.chat(), Latch(stack)
    await View(await chat.send(f"say first; {latch}; say still first; ask well?")).read(until="first")
    second = await chat.send("say second", if_busy="enqueue")
    with pytest.raises(Conflict):
        await chat.send("say third", if_busy="reject")
    latch.open()
    assert (await View(second).read()).texts == ["second "]
    assert (second.status, second.questions) == ("completed", [])


async def test_an_injected_turn_follows_the_run_that_took_it(stack, client):
    chat, latch = client.chat(agent="clerk"), Latch(stack)
    first = await View(await chat.send(str(latch))).read(until="Waiting.")
    second = await chat.send("this too")
    latch.open()
    assert (await View(second).read()).texts == ["Heard this too"]
    assert (await first.read()).texts == ["Waiting.", "Heard this too"]


async def test_a_turn_cancelled_in_the_queue_ends_while_the_active_one_goes_on(stack, client):
    chat, latch = client.chat(), Latch(stack)
    first = await View(await chat.send(f"say first; {latch}; say done")).read(until="first")
    second = await chat.send("say second", if_busy="enqueue")
    await second.cancel()
    assert ((await second.wait()).status, second.replies) == ("cancelled", [])
    latch.open()
    assert (await first.read()).texts == ["first done "]


@pytest.mark.parametrize(("rollback", "kept"), [(False, ["so far "]), (True, [])])
async def test_cancelling_shows_what_the_thread_keeps(stack, client, rollback, kept):
    chat = client.chat()
    await (await chat.send("say earlier")).wait()
    view = await View(await chat.send(f"say so far; {Latch(stack)}")).read(until="far")
    await view.turn.cancel(rollback=rollback)
    assert ((await view.read()).texts, view.turn.status) == (kept, "cancelled")
    assert not any(reply.complete for reply in view.turn.replies)
    assert await stored_answers(client, chat.thread_id) == ["earlier ", *kept]


async def test_a_failed_run_raises_after_its_text(client):
    view = View(await client.chat().send("say partly; fail"))
    with pytest.raises(RunFailed, match="RuntimeError"):
        await view.read()
    assert (view.texts, view.turn.status) == (["partly "], "failed")


async def test_deleting_the_thread_ends_its_turns(stack, client):
    chat = client.chat()
    active = await chat.send(f"say first; {Latch(stack)}")
    queued = await chat.send("say second", if_busy="enqueue")
    with pytest.raises(RunFailed, match="deleted"):
        async for _ in active.text_stream():
            await client.threads.delete(chat.thread_id)
    with pytest.raises(NoSuchRun):
        await queued.wait()


async def test_a_timeout_around_the_loop_loses_nothing(stack, client):
    latch = Latch(stack)
    view = await View(await client.chat().send(f"say before; {latch}; say after")).read(until="before")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(view.read(), 0.1)
    latch.open()
    assert (await view.read()).texts == ["before after "]


async def test_many_chats_share_a_client(client):
    async def talk(number):
        return (await (await client.chat().send(f"say {number}")).wait()).text

    assert await asyncio.gather(*map(talk, range(40))) == [f"{number} " for number in range(40)]


async def test_a_fork_goes_on_from_a_checkpoint(client):
    chat = client.chat()
    await (await chat.send("say one")).wait()
    (state,) = await client.threads.history(chat.thread_id, limit=1)
    await (await chat.send("say two")).wait()
    fork = await (await chat.fork(state.checkpoint.checkpoint_id, "say other")).wait()
    assert await stored_answers(client, fork.thread_id) == ["one ", "other "]
    assert await stored_answers(client, chat.thread_id) == ["one ", "two "]


async def test_refusals_are_raised_as_their_own_classes(client):
    with pytest.raises(NoSuchAgent, match=r"^there is no agent 'nobody'$"):
        await client.chat(agent="nobody").send("hello")
    with pytest.raises(TooLarge):
        await client.chat().send("x" * (17 << 20))


def test_the_client_loads_neither_agent_code_nor_aiohttp():
    code = "import sys; from threadwire import Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True).split()
    assert not {"aiohttp", "threadwire.agents", "redis"} & set(loaded)


async def test_a_thread_keeps_its_agent_and_the_sdks_url_works_too(stack):
    thread = uuid.uuid4()
    async with Client(stack.url + "/langgraph") as client:
        await (await client.chat(thread, agent="echo").send("say one")).wait()
        turn = await client.chat(thread).send("say two")
        assert "".join([text async for text in turn.text_stream()]) == "say two"
