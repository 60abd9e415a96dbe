"""The three journeys with which the specification introduces itself."""

from tests.rest.calls import contents, ok, refused
from tests.support.stack import stack_fixture
from tests.support.wire import api

fresh = stack_fixture()


async def test_create_a_thread_then_a_run_and_wait_for_it(fresh):
    thread = "229c1834-bc04-4d90-8fd6-77f6b9ef1462"
    async with api(fresh.gateway) as http:
        created = ok(await http.post("/threads", json={"thread_id": thread, "metadata": {"purpose": "support-chat"}}))
        assert created["thread_id"] == thread
        assert ok(await http.get(f"/threads/{thread}"))["status"] == "idle"

        body = {"input": {"message": "Hi there, what's the weather?"}, "metadata": {"requestType": "weatherQuery"}}
        run = ok(await http.post(f"/threads/{thread}/runs", json=body))
        assert run["status"] == "pending"
        finished = ok(await http.get(f"/threads/{thread}/runs/{run['run_id']}/wait"))

    assert finished["status"] == "success"
    assert "what's the weather?" in contents(finished)[1]


async def test_a_stateless_run(fresh):
    body = {
        "input": {"prompt": "What's the fastest route to the airport?"},
        "metadata": {"useCase": "travelPlan"},
        "config": {"tags": ["ephemeral", "demo"]},
    }
    async with api(fresh.gateway) as http:
        finished = ok(await http.post("/runs/wait", json=body))
        refused(await http.get(f"/threads/{finished['run']['thread_id']}"), 404)

    assert "airport" in contents(finished)[1]


async def test_put_get_and_delete_an_item(fresh):
    address = {"namespace": ["user_profiles"], "key": "profile_jane_doe"}
    value = {"displayName": "Jane Doe", "role": "customer"}
    async with api(fresh.gateway) as http:
        ok(await http.put("/store/items", json={**address, "value": value}), 204)
        assert ok(await http.get("/store/items?key=profile_jane_doe&namespace=user_profiles"))["value"] == value
        ok(await http.request("DELETE", "/store/items", json=address), 204)
