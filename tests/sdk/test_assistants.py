"""Assistants, through the Python SDK."""

import json
import uuid

import pytest
from langgraph_sdk.errors import ConflictError, NotFoundError, UnprocessableEntityError

from tests.sdk.calls import AGENTS, contents, say
from tests.support.waiting import wait_until


async def settings_of(client, assistant_id, thread=None, **fields):
    return json.loads(contents(await client.runs.wait(thread, assistant_id, input=say("?"), **fields))[-1])


async def test_each_agent_has_a_default_assistant_under_langgraphs_id(client):
    defaults = await client.assistants.search(metadata={"created_by": "system"}, limit=100)
    chat = await client.assistants.get("chat")

    assert {assistant["graph_id"] for assistant in defaults} == set(AGENTS)
    assert chat["assistant_id"] == "eb6db400-e3c8-5d06-a834-015cb89efe69"
    assert contents(await client.runs.wait(None, chat["assistant_id"], input=say("hi")))[-1] == "echo: hi"
    with pytest.raises(UnprocessableEntityError, match="default assistant"):
        await client.assistants.update(chat["assistant_id"], name="mine")


async def test_a_run_takes_the_chosen_versions_settings_beneath_its_own(client):
    made = await client.assistants.create("settings", {"configurable": {"a": 1, "b": 1}}, metadata={"m": 1})
    mine = made["assistant_id"]
    assert await settings_of(client, mine, config={"configurable": {"b": 2}}) == {"a": 1, "b": 2}

    changed = await client.assistants.update(mine, config={}, context={"c": 3}, metadata={"n": 2})
    assert (changed["version"], changed["metadata"]) == (2, {"m": 1, "n": 2})
    assert await settings_of(client, mine) == {"c": 3}
    assert (await client.assistants.set_latest(mine, 1))["version"] == 1
    assert await settings_of(client, mine) == {"a": 1, "b": 1}
    await client.assistants.update(mine, name="third")
    assert [version["version"] for version in await client.assistants.get_versions(mine)] == [3, 2, 1]
    assert [version["version"] for version in await client.assistants.get_versions(mine, limit=1, offset=1)] == [2]
    assert [version["version"] for version in await client.assistants.get_versions(mine, {"n": 2})] == [2]
    with pytest.raises(UnprocessableEntityError, match="version"):
        await client.assistants.set_latest(mine, 4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_run_start_names_an_assistant_and_an_answer_stays_with_it(client):
    mine = (await client.assistants.create("native", context={"a": 1}))["assistant_id"]
    async with client.threads.stream(assistant_id=mine) as thread:
        await thread.run.start(input=say("ask Who?"))
        await wait_until(lambda: thread.interrupted)
        await thread.run.respond("me")
        assert contents(await thread.output)[-1] == "me "

    runs = await client.runs.list(thread.thread_id)
    assert [(run["assistant_id"], run["kwargs"]["context"]) for run in runs] == [(mine, {"a": 1})] * 2
    assert await client.threads.count(metadata={"assistant_id": mine}) == 1


async def test_assistants_are_searched_sorted_and_paged(client):
    mine = {"suite": uuid.uuid4().hex}
    for name, graph in (("Beta", "chat"), ("alpha", "chat"), ("Gamma", "native")):
        await client.assistants.create(graph, name=name, metadata=mine)

    async def names(**query):
        return [found["name"] for found in await client.assistants.search(metadata=mine, select=["name"], **query)]

    assert await names(sort_by="name", sort_order="asc") == ["Beta", "Gamma", "alpha"]
    assert (await names(name="ET"), await names(graph_id="native")) == (["Beta"], ["Gamma"])
    assert await client.assistants.count(metadata=mine, graph_id="chat") == 2
    first = await client.assistants.search(metadata=mine, limit=2, response_format="object")
    last = await client.assistants.search(metadata=mine, offset=int(first["next"]), response_format="object")
    assert len({found["name"] for found in first["assistants"] + last["assistants"]}) == 3
    assert last["next"] is None


async def test_an_id_is_taken_once(client):
    mine = str(uuid.uuid4())
    await client.assistants.create("chat", assistant_id=mine, name="first")

    with pytest.raises(ConflictError):
        await client.assistants.create("chat", assistant_id=mine)
    assert (await client.assistants.create("chat", assistant_id=mine, if_exists="do_nothing"))["name"] == "first"
    with pytest.raises(NotFoundError, match="nobody"):
        await client.assistants.create("nobody")


async def test_deleting_an_assistant_takes_its_crons_and_threads(client, thread):
    mine = (await client.assistants.create("settings"))["assistant_id"]
    await settings_of(client, mine, thread)
    await client.crons.create(mine, schedule="0 0 1 1 *")

    await client.assistants.delete(mine, delete_threads=True)
    assert await client.crons.count(assistant_id=mine) == 0
    for request in (client.threads.get(thread), client.assistants.get(mine), client.runs.create(None, mine)):
        with pytest.raises(NotFoundError):
            await request


async def test_an_agent_describes_itself(client):
    async def nodes(agent, **options):
        return {node["id"] for node in (await client.assistants.get_graph(agent, **options))["nodes"]}

    assert await nodes("subgraph") == {"__start__", "child", "__end__"}
    assert "child:model" in await nodes("subgraph", xray=True) == await nodes("subgraph", xray=1)
    assert "agent" in await nodes("native")
    assert list(await client.assistants.get_subgraphs("subgraph")) == ["child"]
    assert "input_schema" in (await client.assistants.get_subgraphs("subgraph", "child"))["child"]
    assert "messages" in (await client.assistants.get_schemas("native"))["input_schema"]["properties"]
