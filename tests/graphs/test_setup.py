"""What a graph is given, and what is published about it."""

import pytest
import redis

from tests.graphs.conversation import converse, error_of
from tests.support.waiting import wait_until
from threadwire.protocol.errors import SetupError
from workers.langgraph import GraphRunner


@pytest.mark.parametrize("messages", ["hi", ["hi"], [["user", "hi"]], {"type": "human", "content": "hi"}])
async def test_input_may_be_spelt_as_langgraph_allows(chat, messages):
    await chat.run("chat", {"messages": messages})

    assert await chat.texts() == ["hi", "echo: hi"]


async def test_schemas_show_the_graphs_types(chat):
    schemas = (await chat.http.get("/agents/typed/schemas")).json()

    assert schemas["state_schema"]["required"] == ["count"]
    assert schemas["input_schema"]["properties"]["count"]["anyOf"][0]["type"] == "integer"
    plain = (await chat.http.get("/agents/gated/schemas")).json()
    assert plain["state_schema"]["properties"]["topic"]["type"] == "string"
    refused = await chat.socket.command("run.start", assistantId="typed", input=[1])
    assert refused["error"] == "invalid_argument"


async def test_config_and_context_reach_the_graph_but_cannot_forge_identity(chat):
    forged = {"langgraph_auth_user_id": "root", "threadwire_tenant": "other", "thread_id": "x", "__pregel_stream": 1}
    config = {"tags": ["t"], "configurable": {**forged, "colour": "red", "secret": "hunter2"}, **forged}

    events = await chat.run("identity", {"log": []}, config=config, context={"tone": "warm", **forged})

    (seen,) = (await chat.values())["items"]
    assert "t" in seen.pop("tags")
    assert seen == {
        "thread_id": chat.thread,
        "threadwire_tenant": "default",
        "langgraph_auth_user_id": None,
        "user": None,
        "colour": "red",
        "tone": "warm",
    }
    assert "hunter2" not in str(events)


async def test_the_graph_is_told_who_is_calling(stack):
    async with converse(stack, headers={"X-Threadwire-User": "ada"}) as chat:
        await chat.run("identity", {"log": []}, config={"configurable": {"langgraph_auth_user": {"identity": "root"}}})

        (seen,) = (await chat.values())["items"]
        assert seen["user"] == seen["langgraph_auth_user_id"] == "ada"


async def test_the_tokens_of_a_graphs_models_are_counted(chat, stack):
    def counted():
        with redis.Redis.from_url(stack.redis_url) as client:
            return sum(int(client.hget(key, "out:echo-1") or 0) for key in client.keys("*:usage:*"))

    before = counted()
    await chat.run("subgraph", "hi")

    assert counted() == before + 3


async def test_the_store_replaces_the_graphs_own_for_async_and_sync_nodes(chat):
    await chat.run("memory", {"topic": "rex"})

    found, value, namespaces = (await chat.values())["items"]
    assert "rex" in found and value == {"legs": 4} and namespaces == [["facts", "pets"]]
    item = await chat.http.get("/store/items", params={"namespace": ["facts", "pets"], "key": "rex"})
    assert item.json()["value"] == {"legs": 4}
    assert "`query`" in error_of(await chat.run("memory", {"topic": "semantic"}, "failed"))


async def test_a_factory_makes_a_graph_for_each_run(chat):
    for word in ("one", "two"):
        await chat.run("factory", {"log": []}, config={"configurable": {"word": word}})

    assert (await chat.values())["log"] == ["one", "two"]


async def test_a_factory_may_be_a_context_manager_that_takes_the_runtime(chat, stack):
    closed = stack.dir / chat.thread

    await chat.run("managed", {"log": []}, config={"configurable": {"closed": str(closed)}})

    assert (await chat.values())["log"] == ["threads.create_run"]
    await wait_until(closed.exists)


@pytest.mark.parametrize("target", [42, dict, lambda: "text", lambda one, two: None])
async def test_what_is_no_graph_is_refused_at_start_up(target):
    with pytest.raises(SetupError, match="graph"):
        await GraphRunner("agent", target).prepare()
