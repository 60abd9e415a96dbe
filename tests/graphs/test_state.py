"""A graph's thread: what it remembers, and how it is edited, forked and cancelled."""

import pytest
import redis

from tests.graphs.conversation import converse, error_of, on
from tests.support import wire
from tests.support.puppet import Latch
from tests.support.waiting import wait_until


@pytest.mark.parametrize("agent", ["chat", "subgraph", "deltas", "transcript", "builder"])
async def test_a_conversation_is_remembered(chat, agent):
    for text in "abcdef":
        await chat.run(agent, text)

    assert await chat.texts() == [said for text in "abcdef" for said in (text, f"echo: {text}")]


async def test_a_history_that_takes_several_reads_is_whole(chat):
    for text in "abc":
        await chat.run("chat", text, metadata={"note": "x" * 400_000})

    steps = [state["metadata"]["step"] for state in await chat.history()]
    assert len(steps) >= 6 and steps == list(range(steps[0], steps[0] + len(steps)))
    assert len((await chat.http.get(f"{chat.path}/history", params={"limit": 5})).json()) == 5


async def test_too_many_messages_are_refused_before_a_worker_sees_them(chat):
    reply = await chat.socket.command("run.start", assistantId="chat", input={"messages": ["hi"] * 20_001})
    assert "20,000 messages" in reply["message"]


async def test_a_subgraph_may_have_a_memory_of_its_own(chat):
    for text in "ab":
        events = await chat.run("remembering", text)

    assert (await chat.texts())[-1] == "turn 2"
    assert len(on("lifecycle", events, "completed")) == 2


async def test_messages_edited_in_place_or_removed_stay_so(chat):
    await chat.run("editing", {"messages": list("abcdefgh")})
    await chat.run("editing", "again")
    await chat.run("editing", "crash", "failed")
    await chat.run("chat", "look")
    assert (await chat.texts())[0] == "a!!"

    await chat.run("editing", "forget")

    assert (await chat.texts())[0] == "b"
    assert (await chat.history())[2]["messages"][0]["content"] == "a!"


async def test_the_graphs_own_types_survive_between_runs(chat):
    await chat.run("typed", {"count": "3"})
    await chat.run("typed", {"count": 4})

    assert await chat.values() == {"count": 4, "point": {"x": 4}, "kinds": ["Point"]}


async def test_values_set_before_any_graph_ran_are_its_state(chat):
    await chat.http.post("/threads", json={"thread_id": chat.thread})
    await chat.patch(values={"log": ["seed"], "other": 1})

    await chat.run("gated", {"topic": "x"}, "interrupted")

    assert await chat.values() == {"log": ["seed", "a"], "other": 1, "topic": "x"}


async def test_graphs_and_native_agents_share_a_thread(chat):
    kept = []
    for agent in ("echo", "rich", "echo", "deltas"):
        await chat.run(agent, agent)
        messages = (await chat.values())["messages"]
        assert messages[: len(kept)] == kept and len(messages) > len(kept) + 1
        kept = messages


async def test_an_edit_goes_through_the_reducers_and_runs_nothing(chat):
    await chat.run("gated", {"log": []}, "interrupted")

    reply = await chat.http.post(f"{chat.path}/state", json={"values": {"log": ["mine"]}, "as_node": "b"})

    assert reply.status_code == 200, reply.text
    state = await chat.state()
    assert (state["values"]["log"], state["next"]) == (["a", "mine"], ["c"])


@pytest.mark.parametrize(("values", "named"), [({"nope": 1}, "nope"), ({"log": 5}, "list")])
async def test_a_bad_edit_is_refused_and_changes_nothing(chat, values, named):
    await chat.run("gated", {"log": []}, "interrupted")

    reply = await chat.patch(values=values)

    assert reply.status_code in (400, 422) and named in reply.text
    await chat.run("gated", None)
    assert (await chat.values())["log"] == ["a", "b", "c"]


async def test_a_run_from_an_earlier_checkpoint_branches(chat):
    first = on("checkpoints", await chat.run("chat", "one"))
    await chat.run("chat", "two")

    await chat.run("chat", "other", config={"configurable": {"checkpoint_id": first[-1]["id"]}})
    assert await chat.texts() == ["one", "echo: one", "other", "echo: other"]

    replay = await chat.run("chat", None, config={"configurable": {"checkpoint_id": first[1]["id"]}})
    assert wire.streamed_text(replay) == "echo: one"
    assert on("checkpoints", replay)[0]["parentId"] == first[1]["id"]
    await chat.run("chat", "on")
    assert await chat.texts() == ["one", "echo: one", "on", "echo: on"]


async def test_a_fork_runs_its_nodes_again(chat, stack):
    ran = stack.dir / chat.thread
    before_play = on("checkpoints", await chat.run("puppet", f"touch {ran}; say hi"))[2]

    forked = await chat.socket.result("state.fork", checkpointId=before_play["id"])

    result = (await chat.http.get(f"/runs/{forked['runId']}/wait")).json()
    assert [message["content"] for message in result["messages"]][1:] == ["hi "]
    assert ran.read_text() == "ran\n" * 2


async def test_a_thread_can_be_taken_back_to_a_checkpoint(chat):
    first = on("checkpoints", await chat.run("chat", "one"))[-1]
    await chat.run("chat", "two")

    assert (await chat.patch(checkpoint={"checkpoint_id": first["id"]})).status_code == 200

    await chat.run("chat", "three")
    assert await chat.texts() == ["one", "echo: one", "three", "echo: three"]


async def test_cancelling_keeps_the_text_that_was_seen(chat, stack):
    await chat.start("puppet", f"say done; step; say half; {Latch(stack)}")
    await chat.socket.until(lambda event: wire.streamed_text([event]) == "half ")

    events = await chat.cancel()

    assert on("messages", events, "message-finish")[0]["incomplete"]
    assert (await chat.state())["next"] == []
    await chat.run("puppet", "say more")
    _, done, half, _, more = (await chat.values())["messages"]
    assert (done["content"], half["content"], more["content"]) == ("done ", "half ", "more ")
    assert half["metadata"] == {"incomplete": True} and "metadata" not in done


async def test_cancelling_answers_every_call(chat, stack):
    await chat.start("two_calls", f"nap 0;{Latch(stack)}")
    await chat.socket.until(lambda event: wire.data(event).get("event") == "tool-finished")

    events = await chat.cancel()

    assert [event["event"] for event in on("tools", events)] == ["tool-error"]
    assert [message["status"] for message in (await chat.values())["messages"][2:]] == ["success", "error"]


async def test_cancelling_stops_a_model_that_streams_in_a_thread(chat, stack):
    stopped = stack.dir / chat.thread
    await chat.start("blocking", str(stopped))
    await chat.socket.until(wire.is_token)

    events = await chat.cancel()

    assert len(on("lifecycle", events, "interrupted")) == 2
    assert (await chat.texts())[1].startswith("more ")
    await wait_until(stopped.exists, timeout=20)


async def test_a_rollback_forgets_the_run_and_its_records(chat, stack):
    for text in "abcd":
        await chat.run("puppet", f"say {text}")
    before, records = await chat.values(), records_of(stack, chat.thread)
    await chat.start("puppet", f"say secret; step; say half; {Latch(stack)}")
    await chat.socket.until(lambda event: wire.streamed_text([event]) == "half ")

    await chat.cancel("rollback")

    assert (await chat.values(), records_of(stack, chat.thread)) == (before, records)
    await chat.run("puppet", "say e")
    assert (await chat.texts())[7:] == ["d ", "say e", "e "]


@pytest.mark.parametrize(
    ("given", "named"), [({"messages": [{"role": "wizard", "content": "x"}]}, "wizard"), (None, "no input")]
)
async def test_bad_input_is_named_and_leaves_nothing(chat, given, named):
    assert named in error_of(await chat.run("chat", given, "failed"))

    await chat.run("chat", "hi")
    assert await chat.texts() == ["hi", "echo: hi"]


@pytest.mark.parametrize("agent", ["chat", "subgraph", "deltas"])
async def test_storage_grows_in_step_with_the_conversation(stack, agent):
    sizes = []
    async with converse(stack, channels=["lifecycle"]) as chat:
        for _ in range(3):
            for _ in range(15):
                await chat.run(agent, wire.new_thread() * 10)
            sizes.append(sum(map(len, records_of(stack, chat.thread).values())))

    assert sizes[2] - sizes[1] < 1.2 * sizes[0]


def records_of(stack, thread):
    with redis.Redis.from_url(stack.redis_url) as client:
        (key,) = client.keys(f"*{thread}:records")
        return client.hgetall(key)
