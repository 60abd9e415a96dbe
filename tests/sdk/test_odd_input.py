"""Input that is unusual but accepted leaves everything readable."""

from datetime import UTC, datetime

import pytest

from gateway.langgraph.messages import to_langchain
from tests.support.wire import api, new_thread
from threadwire.storage.keys import new_id_beside


@pytest.mark.parametrize("extra", [{"additional_kwargs": "text"}, {"additional_kwargs": [1]}])
async def test_a_message_with_a_field_of_another_type_spoils_no_search(client, extra):
    mark = {"mark": new_thread()}
    thread = (await client.threads.create(metadata=mark))["thread_id"]
    message = {"role": "assistant", "content": "hi", "reasoning_content": "hm", **extra}
    await client.threads.update_state(thread, {"messages": [message]})

    (found,) = await client.threads.search(metadata=mark)
    assert found["values"]["messages"][0]["additional_kwargs"] == {"reasoning_content": "hm"}


@pytest.mark.parametrize("end", [datetime.max.replace(tzinfo=UTC).isoformat(), "9999-12-31T23:59:59-05:00"])
async def test_a_cron_may_end_at_the_end_of_time(stack, client, end):
    async with api(stack.gateway) as http:
        body = {"assistant_id": "native", "schedule": "30 9 1 1 *", "end_time": end}
        made = await http.post("/runs/crons", json=body)
    assert made.status_code == 200, made.text
    assert made.json()["end_time"].startswith("9999-12-31T23:59:59")
    await client.crons.delete(made.json()["cron_id"])


@pytest.mark.parametrize("calls", [None, "none", [1], [{"id": "a"}], [{"id": "a", "function": {"arguments": {}}}]])
def test_what_only_looks_like_a_message_can_be_shown(calls):
    shown = to_langchain({"role": "assistant", "content": "hi", "tool_calls": calls})
    assert (shown["type"], shown["content"]) == ("ai", "hi")


@pytest.mark.parametrize("sort_by", ["created_at", "updated_at"])
async def test_a_search_by_a_thousand_fields_finds_each_match(client, sort_by):
    metadata, first = {str(number): sort_by for number in range(1000)}, new_thread()
    # More in one partition than one step of such a search examines.
    threads = [new_id_beside(first) for _ in range(10)]
    for thread in threads:
        await client.threads.create(thread_id=thread, metadata=metadata)

    found = await client.threads.search(metadata=metadata, sort_by=sort_by, limit=20, select=["thread_id"])
    assert sorted(each["thread_id"] for each in found) == sorted(threads)
