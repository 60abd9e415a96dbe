"""Whatever breaks, a consumer ends up showing what the thread holds, once."""

import asyncio
import contextlib
import time
import tracemalloc

import pytest

from tests.client.agents import AGENTS
from tests.client.reading import View, counted, stored_answers
from tests.support.puppet import Latch
from tests.support.stack import free_port, stack_fixture
from tests.support.waiting import wait_until
from threadwire import Client
from threadwire.client import Discarded, Gap, ToolFinished, Unreachable

stack = stack_fixture(AGENTS, lease_seconds=1, replay_bytes=200_000)

FLOOD = "count 600 1000"
"""More than the log keeps."""


async def has_answers(client, thread_id, count):
    return len(await stored_answers(client, thread_id)) >= count


@contextlib.asynccontextmanager
async def losing_the_first_reply(stack, method):
    """A relay to the gateway that hangs up once, in place of passing on the reply to `method`."""
    lost = []

    async def relay(from_client, to_client):
        from_gateway, to_gateway = await asyncio.open_connection("127.0.0.1", stack.gateway.port)

        async def pump(reader, writer):
            with contextlib.suppress(OSError), contextlib.closing(writer):
                while data := await reader.read(65536):
                    if b'"result":{"runId"' in data:
                        replies.append(data)
                        if len(replies) == {"run.start": 1, "input.respond": 2}[method]:
                            lost.append(data)
                            return
                    writer.write(data)

        await asyncio.gather(pump(from_client, to_gateway), pump(from_gateway, to_client))

    replies = []
    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    assert lost


@pytest.mark.parametrize("method", ["run.start", "input.respond"])
async def test_a_command_whose_reply_is_lost_takes_effect_once(stack, method):
    async with losing_the_first_reply(stack, method) as url, Client(url) as client:
        turn = await (await client.chat(agent="clerk").send("refund 5")).wait()
        await turn.answer(turn.questions[0], True)
        assert (await turn.wait()).text == "Got refunded 5"
        assert len(await client.runs.search(thread_id=turn.thread_id)) == 2


async def test_a_gateway_killed_mid_answer_loses_and_doubles_nothing(stack, client):
    latch = Latch(stack)
    turn = await client.chat().send(f"count 50; {latch}; count 50")
    background = await client.runs.create(f"{latch}; say later")
    waiting = asyncio.create_task(client.runs.wait(background.run_id))
    pieces = []
    async for text in turn.text_stream():
        pieces.append(text)
        if len(pieces) == 50:
            stack.gateway.kill()
            latch.open()
            restarting = asyncio.create_task(asyncio.to_thread(stack.gateway.restart))
    await restarting
    assert "".join(pieces) == counted(50) * 2
    assert (await waiting).messages[-1]["content"] == "later "


async def test_a_worker_killed_mid_answer_is_never_shown_twice(stack, client):
    latch = Latch(stack)
    script = f"say saved; step; say half; {latch}; say whole"
    rewound = await View(await client.chat().send(script)).read(until="half")
    resumed = await View(await client.chat(agent="clerk").send(str(latch))).read(until="Waiting.")
    nested = await View(await client.chat(agent="clerk").send(f"script {script}")).read(until="half")
    same = (await client.chat().send(script)).text_stream()
    other = (await client.chat(agent="thinker").send(str(latch))).text_stream(restart="|")
    same_text = [await anext(same), await anext(same)]
    other_text = [await anext(other), await anext(other)]
    first_pid = stack.worker.pid

    stack.worker.kill()
    latch.open()
    await asyncio.to_thread(stack.worker.restart)

    assert (await rewound.read()).texts == ["saved ", "half whole "]
    assert [event.reply.text for event in rewound.of(Discarded)] == ["half ", "saved "]
    assert ((await resumed.read()).texts, resumed.of(Discarded)) == (["Waiting.", "Got opened"], [])
    assert (await nested.read()).texts == ["saved ", "half whole ", "Got half whole "]
    assert "".join(same_text + [text async for text in same]) == "saved \n\nhalf whole "
    expected = f"I am process {first_pid}.|I am process {stack.worker.pid}."
    assert "".join(other_text + [text async for text in other]) == expected


async def test_a_gap_in_a_run_that_has_ended_is_filled_from_its_result(stack, client):
    chat, latch = client.chat(), Latch(stack)
    await (await chat.send("say earlier")).wait()
    view = await View(await chat.send(f"say one; step; say two; {latch}; {FLOOD}; step; ask more?")).read(until="two")
    latch.open()
    await client.runs.wait(view.turn.run_id)
    assert (await view.read()).texts == ["one ", "two " + counted(600, 1000)]
    assert view.of(Gap)
    assert (view.turn.status, [question.payload for question in view.turn.questions]) == ("paused", ["more?"])


async def test_a_gap_in_a_run_that_goes_on_is_filled_and_streaming_resumes(stack, client):
    chat, start, middle, end = client.chat(), Latch(stack), Latch(stack), Latch(stack)
    script = (
        f"say one; {start}; step; say two; step; {FLOOD}; custom flooded; {middle}; say three; step; {end}; say 4 5"
    )
    view = await View(await chat.send(script)).read(until="one")
    async with contextlib.aclosing(chat.events(["custom:flooded"])) as events:
        start.open()
        await anext(event async for event in events if event.params.data.get("name") == "flooded")
    reading = asyncio.create_task(view.read())
    await wait_until(lambda: "two " in view.texts)
    middle.open()
    await wait_until(lambda: len(view.texts) == 3)
    end.open()
    await reading
    assert view.of(Gap)
    assert view.texts == ["one ", "two ", counted(600, 1000) + "three ", "4 5 "]
    assert [event.text for event in view.events[-3:-1]] == ["4 ", "5 "]


async def test_a_takeover_after_a_gap_discards_what_came_from_the_state(stack, client):
    chat, latch = client.chat(), Latch(stack)
    turn = await chat.send(f"say one; step; {FLOOD}; step; say two; {latch}")
    await wait_until(lambda: has_answers(client, chat.thread_id, 2))
    view = await View(turn).read(until="one")
    stack.worker.kill()
    latch.open()
    await asyncio.to_thread(stack.worker.restart)
    assert (await view.read()).texts == ["one ", counted(600, 1000), "two "]


async def test_a_gap_does_not_hand_a_turn_the_replies_of_other_runs(stack, client):
    chat, latch = client.chat(agent="clerk"), Latch(stack)
    first = await chat.send(str(latch))
    cancelled = await chat.send("never", if_busy="enqueue")
    mine = await chat.send("add 1 2", if_busy="enqueue")
    last = await client.chat(chat.thread_id, agent="puppet").send(FLOOD, if_busy="enqueue")
    await cancelled.cancel()
    latch.open()
    await client.runs.wait(last.run_id)

    view = await View(mine).read()
    assert (view.texts, [event.call.result for event in view.of(ToolFinished)]) == (["Adding.", "Got 3"], ["3"])
    assert view.of(Gap)
    assert ((await cancelled.wait()).status, cancelled.replies) == ("cancelled", [])
    assert (await View(first).read()).texts == (await stored_answers(client, chat.thread_id))[:2]


async def test_a_consumer_that_stops_reading_is_not_buffered_for(stack, client):
    latch = Latch(stack)
    turn = await client.chat().send(f"say go; {latch}; count 800 10000")
    await client.runs.get(turn.run_id)
    async with contextlib.aclosing(aiter(turn)) as events:
        await anext(events)
        tracemalloc.start()
        try:
            latch.open()
            while (await client.runs.get(turn.run_id)).status == "pending":
                await asyncio.sleep(0.02)
            held, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        async for _ in events:
            pass
    assert held < 2_000_000
    assert turn.text == "go " + counted(800, 10000)


async def test_a_gateway_that_was_never_there_is_reported_at_once():
    async with Client(f"http://127.0.0.1:{free_port()}", retry_seconds=1000) as client:
        with pytest.raises(Unreachable, match=client.url):
            await client.chat().send("hello")
        with pytest.raises(Unreachable, match=client.url):
            await client.agents.search()


async def test_an_outage_that_outlasts_the_clients_patience_is_raised_and_the_turn_can_go_on(stack):
    gateway, latch = stack.add_gateway(), Latch(stack)
    async with Client(gateway.url, retry_seconds=0.3) as client:
        view = await View(await client.chat().send(f"say before; {latch}; say after")).read(until="before")
        gateway.kill()
        began = time.monotonic()
        with pytest.raises(Unreachable):
            await view.read()
        assert time.monotonic() - began >= 0.3
        latch.open()
        await asyncio.to_thread(gateway.restart)
        assert (await view.read()).texts == ["before after "]
