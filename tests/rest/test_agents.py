import pytest

from tests.rest.calls import contents, ok, refused
from tests.support.wire import new_thread


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, ["puppet", "clerk", "echo", "listener", "scribe"]),
        ({"limit": 2, "offset": 1}, ["clerk", "echo"]),
        ({"name": "CLE"}, ["clerk"]),
        ({"metadata": {"team": "sales"}}, ["clerk"]),
        ({"metadata": {"team": ["sales"]}}, []),
    ],
)
async def test_agents_are_searched_with_the_default_first(http, query, expected):
    found = [agent["agent_id"] for agent in ok(await http.post("/agents/search", json=query))]

    assert found == expected


async def test_an_agent_describes_itself_and_its_types(http):
    agent, schemas = ok(await http.get("/agents/clerk")), ok(await http.get("/agents/clerk/schemas"))

    assert agent["description"] == "Takes orders."
    assert agent["capabilities"] == {"ap.io.messages": True, "ap.io.streaming": True}
    assert schemas["input_schema"]["required"] == ["item"]
    assert "currency" in schemas["config_schema"]["properties"]
    assert "messages" in schemas["state_schema"]["properties"] and "messages" in schemas["output_schema"]["properties"]


async def test_an_unknown_agent_is_not_found(http):
    for response in (
        await http.get("/agents/nobody"),
        await http.get("/agents/nobody/schemas"),
        await http.post("/runs", json={"agent_id": "nobody"}),
    ):
        assert refused(response, 404, "nobody") == "no_such_agent"


async def test_input_and_config_that_fit_reach_the_agent(http):
    body = {"agent_id": "clerk", "input": {"item": "tea"}, "config": {"configurable": {"currency": "NOK"}}}

    assert contents(ok(await http.post("/runs/wait", json=body))) == ["tea in NOK"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"input": {"item": "tea", "quantity": "many"}}, "input.quantity"),
        ({"input": {"quantity": 2}}, "item"),
        ({"input": 7}, "input"),
        ({"input": {"item": "tea", "messages": [{"content": "hi"}]}}, "messages[0]"),
        ({"input": {"item": "tea"}, "config": {"configurable": {"currency": 1}}}, "config.configurable.currency"),
        ({"input": {"item": "tea"}, "config": {"recursion_limit": 0}}, "recursion_limit"),
    ],
)
async def test_what_breaks_a_schema_is_refused_before_anything_exists(http, fields, named):
    thread = new_thread()
    body = {"agent_id": "clerk", "thread_id": thread, "if_not_exists": "create", **fields}

    refused(await http.post("/runs", json=body), 422, named)
    refused(await http.get(f"/threads/{thread}"), 404)
