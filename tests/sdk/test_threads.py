"""Threads, their state and the store, through the Python SDK."""

import uuid
from datetime import datetime

import pytest
from langgraph_sdk.errors import ConflictError, NotFoundError, UnprocessableEntityError

from tests.sdk.calls import PUPPETS, contents, say


async def found(client, **query):
    return [thread["thread_id"] for thread in await client.threads.search(**query)]


async def test_a_thread_is_created_changed_copied_and_pruned(client):
    thread = (await client.threads.create(metadata={"a": 1}))["thread_id"]
    with pytest.raises(ConflictError):
        await client.threads.create(thread_id=thread)
    assert (await client.threads.create(thread_id=thread, if_exists="do_nothing"))["metadata"] == {"a": 1}
    run = await client.runs.create(thread, "chat", input=say("hi"))
    await client.runs.join(thread, run["run_id"])

    assert await client.threads.update(thread, metadata={"b": 2}, return_minimal=True) is None
    copy = await client.threads.copy(thread)
    assert copy["metadata"] == {"a": 1, "b": 2, "graph_id": "chat", "assistant_id": run["assistant_id"]}
    assert contents(copy["values"]) == ["hi", "echo: hi"]
    assert await client.threads.prune([thread, copy["thread_id"], str(uuid.uuid4())]) == {"pruned_count": 2}
    with pytest.raises(NotFoundError):
        await client.threads.get(thread)


async def test_a_search_sorts_selects_and_extracts(client):
    mine = {"suite": uuid.uuid4().hex}
    first, second, third = [(await client.threads.create(metadata=mine))["thread_id"] for _ in range(3)]
    await client.runs.wait(second, "native", input=say("set mood glad; say hi"))
    await client.runs.wait(first, "interrupt", input=say("go"))

    assert await found(client, metadata=mine) == [third, second, first]
    assert await found(client, metadata=mine, sort_order="asc", offset=1, limit=1) == [second]
    assert await found(client, metadata=mine, sort_by="updated_at") == [first, second, third]
    assert await found(client, sort_by="updated_at", limit=2) == [first, second]
    assert await found(client, metadata=mine, sort_by="state_updated_at", sort_order="asc") == [third, second, first]
    assert await found(client, metadata=mine, sort_by="thread_id") == sorted([first, second, third], reverse=True)
    assert await found(client, ids=[first, third], status="idle") == [third]
    assert await found(client, ids=[first, second], values={"mood": "glad"}) == [second]
    assert await client.threads.count(metadata=mine | {"graph_id": "native"}) == 1
    paths = {"last": "values.messages[-1].content", "none": "values.messages[9]"}
    assert await client.threads.search(ids=[second], select=["status"], extract=paths) == [
        {"status": "idle", "extracted": {"last": "hi ", "none": None}}
    ]


async def test_sorting_by_last_use_pages_through_many_threads(client):
    mine = {"suite": uuid.uuid4().hex}
    threads = [(await client.threads.create(metadata=mine | {"odd": n % 2}))["thread_id"] for n in range(80)]

    pages = [
        await client.threads.search(metadata=mine | {"odd": 1}, sort_by="updated_at", limit=2, offset=offset)
        for offset in range(0, 42, 2)
    ]
    listed = [thread for page in pages for thread in page]
    assert sorted(thread["thread_id"] for thread in listed) == sorted(threads[1::2])
    assert listed == sorted(listed, key=lambda thread: datetime.fromisoformat(thread["updated_at"]), reverse=True)


@pytest.mark.parametrize("agent", PUPPETS)
async def test_history_leads_back_to_a_state_that_a_run_can_branch_from(client, thread, agent):
    await client.runs.wait(thread, agent, input=say("say one"))
    fork = await client.threads.get_state(thread)
    await client.runs.wait(thread, agent, input=say("say two"))

    history = await client.threads.get_history(thread, limit=100)
    assert history[0] == await client.threads.get_state(thread)
    assert [state["parent_checkpoint"] for state in history[:-1]] == [state["checkpoint"] for state in history[1:]]
    assert await client.threads.get_history(thread, limit=2, before=history[0]["checkpoint"]) == history[1:3]
    assert len(await client.threads.get_history(thread, metadata={"source": "input"})) == 2
    assert await client.threads.get_state(thread, checkpoint_id=fork["checkpoint_id"]) == fork
    assert await client.threads.get_state(thread, fork["checkpoint"], select=["next", "values.messages"]) == {
        "next": [],
        "values": {"messages": fork["values"]["messages"]},
    }
    values = await client.runs.wait(thread, agent, input=say("say three"), checkpoint=fork["checkpoint"])
    assert contents(values) == ["say one", "one ", "say three", "three "]


@pytest.mark.parametrize("agent", PUPPETS)
async def test_an_update_replaces_the_message_with_its_id(client, thread, agent):
    answer = (await client.runs.wait(thread, agent, input=say("say one")))["messages"][-1]

    made = await client.threads.update_state(thread, {"messages": [answer | {"content": "edited"}]})
    state = await client.threads.get_state(thread)
    assert (state["checkpoint"], contents(state["values"])) == (made["checkpoint"], ["say one", "edited"])


async def test_supersteps_bring_a_conversation_from_elsewhere(client):
    steps = [(say("hi"), "__start__"), ({"messages": [{"type": "ai", "content": "hello"}]}, "model")]
    supersteps = [{"updates": [{"values": values, "as_node": node}]} for values, node in steps]
    thread = (await client.threads.create(graph_id="chat", supersteps=supersteps))["thread_id"]

    assert contents(await client.runs.wait(thread, "chat", input=say("more"))) == ["hi", "hello", "more", "echo: more"]


async def test_a_paused_subgraphs_state_hangs_from_its_task(client, thread):
    await client.runs.wait(thread, "nested_question", input=say("go"))

    (task,) = (await client.threads.get_state(thread, subgraphs=True))["tasks"]
    assert (task["name"], task["state"]["next"], contents(task["state"]["values"])) == ("child", ["ask"], ["go"])
    assert task["state"]["interrupts"] == task["interrupts"] != []
    assert await client.threads.get_history(thread, checkpoint=task["checkpoint"]) == [task["state"]]


async def test_the_store_keeps_items_under_namespaces(client):
    store, root = client.store, uuid.uuid4().hex
    await store.put_item([root, "a"], "k", {"n": 1}, index=False, ttl=1)
    await store.put_item([root], "k", {"n": 2})

    assert (await store.get_item([root, "a"], "k"))["value"] == {"n": 1}
    assert [item["namespace"] for item in (await store.search_items([root], filter={"n": 2}))["items"]] == [[root]]
    assert await store.list_namespaces(prefix=[root]) == {"namespaces": [[root], [root, "a"]]}
    await store.delete_item([root], "k")
    await store.delete_item([root], "k")
    assert await store.get_item([root], "k") is None


async def test_what_is_unsupported_is_named(client, thread):
    refused = {
        "ttl": client.threads.create(ttl=5),
        "strategy": client.threads.prune([thread], strategy="keep_latest"),
        "select": client.threads.search(select=["config"]),
        "query": client.store.search_items(["a"], query="about cats"),
        "index": client.store.put_item(["a"], "k", {}, index=["text"]),
    }
    for field, request in refused.items():
        with pytest.raises(UnprocessableEntityError, match=field):
            await request
