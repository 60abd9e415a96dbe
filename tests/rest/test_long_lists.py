"""Lists that are too long to be sent in one piece."""

import httpx
import pytest

from tests.support.wire import api, new_thread

TEXT = "x" * 100_000


@pytest.mark.parametrize("prefix", ["", "/langgraph"])
async def test_a_long_search_and_history_arrive_whole_and_in_order(stack, prefix):
    tag, threads = {"tag": new_thread()}, [new_thread() for _ in range(20)]
    async with api(stack.gateway) as http:
        for number, thread in enumerate(threads):
            await http.post("/threads", json={"thread_id": thread, "metadata": tag})
            for patched in (thread, threads[0]):
                await http.patch(f"/threads/{patched}", json={"values": {"text": f"{number}{TEXT}"}})
            await http.put("/store/items", json={"namespace": [tag["tag"]], "key": thread, "value": {"text": TEXT}})

        found = await http.post(f"{prefix}/threads/search", json={"metadata": tag, "limit": 1000})
        history = await http.get(f"{prefix}/threads/{threads[0]}/history?limit=20")
        items = await http.post(f"{prefix}/store/items/search", json={"namespace_prefix": [tag["tag"]], "limit": 19})

    assert found.headers["transfer-encoding"] == "chunked"
    assert [thread["thread_id"] for thread in found.json()] == threads[::-1]
    assert [state["values"]["text"] for state in history.json()] == [f"{n}{TEXT}" for n in reversed(range(20))]
    assert [item["key"] for item in items.json()["items"]] == threads[:0:-1]


async def test_a_list_that_cannot_be_finished_breaks_off_rather_than_ending_short(stack):
    thread = new_thread()
    async with api(stack.gateway) as http:
        await http.post("/threads", json={"thread_id": thread})
        await http.patch(f"/threads/{thread}", json={"values": {"ballast": TEXT * 20}})
        for number in range(30):
            await http.post(f"/threads/{thread}/state", json={"values": {"number": number}})
        async with http.stream("GET", f"/threads/{thread}/history?limit=30") as history:
            await http.delete(f"/threads/{thread}")
            with pytest.raises(httpx.TransportError):
                await history.aread()


async def test_many_large_versions_of_an_assistant_are_paged_and_filtered(http):
    created = await http.post("/assistants", json={"graph_id": "scribe", "metadata": {"odd": True}})
    path = f"/assistants/{created.json()['assistant_id']}"
    for version in range(2, 41):
        await http.patch(path, json={"description": TEXT, "metadata": {"odd": version % 2 == 1}})

    async def versions(**body):
        return [found["version"] for found in (await http.post(f"{path}/versions", json=body)).json()]

    assert await versions(limit=1000, offset=3) == list(range(37, 0, -1))
    assert await versions(limit=12, offset=2, metadata={"odd": True}) == list(range(35, 11, -2))
    await http.delete(path)
