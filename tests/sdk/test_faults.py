"""What the Python SDK sees when a gateway or a worker dies, or the log has moved on."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.sdk.calls import EACH_SECOND, NATIVE, collect, contents, ends, named, say, until
from tests.support.puppet import Latch
from tests.support.stack import stack_fixture
from tests.support.waiting import wait_until

stack = stack_fixture({"native": NATIVE["native"]}, lease_seconds=1, replay_bytes=100_000)


def is_token(part):
    return part.event == "messages"


@pytest.mark.filterwarnings("ignore:Request failed, attempting reconnect")
async def test_a_stream_and_a_wait_outlive_their_gateway(stack, client, thread):
    latch, created = Latch(stack), []
    stream = client.runs.stream(thread, "native", input=say(f"say a; {latch}; say b"), stream_mode="messages-tuple")
    parts = await until(stream, is_token)
    waiting = asyncio.create_task(client.runs.wait(thread, "native", input=say("say c"), on_run_created=created.append))
    await wait_until(lambda: created)
    stack.gateway.kill()
    latch.open()
    stack.gateway.restart()

    parts += await collect(stream)
    assert [chunk["content"] for chunk, _ in named(parts, "messages")] == ["a ", "b ", ""]
    assert contents(await waiting)[-1] == "c "


async def test_a_dead_workers_half_message_is_removed_before_the_next_attempt(stack, client, thread):
    latch = Latch(stack)
    stream = client.runs.stream(thread, "native", input=say(f"say a; {latch}; say b"), stream_mode="messages-tuple")
    half = (await until(stream, is_token))[-1].data[0]
    stack.worker.restart()
    latch.open()

    removal, retry, *rest = await collect(stream)
    assert (removal.data[0]["type"], removal.data[0]["id"]) == ("remove", half["id"])
    assert (retry.event, retry.data["attempt"]) == ("metadata", 2)
    assert [chunk["content"] for chunk, _ in named(rest, "messages")] == ["a ", "b ", ""]


async def test_what_the_log_has_dropped_is_a_gap_and_then_the_state(client, thread):
    run = await client.runs.create(thread, "native", input=say("count 3000 50"))
    values = await client.runs.join(thread, run["run_id"])

    parts = await collect(client.runs.join_stream(thread, run["run_id"], stream_mode=["values", "messages-tuple"]))
    assert [part.event for part in parts] == ["metadata", "gap", "values"]
    assert (parts[1].data["reason"], parts[2].data) == ("expired", values)


async def test_each_tick_fires_once_while_workers_die(stack, client, thread):
    other = stack.add_worker()
    end = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=4)
    cron = await client.crons.create_for_thread(
        thread, "native", schedule=EACH_SECOND, input=say("say x"), end_time=end
    )
    await wait_until(lambda: client.runs.list(thread))
    stack.worker.restart()
    other.kill()

    await ends(client, cron)
    assert len(await client.runs.list(thread)) == (end - datetime.fromisoformat(cron["next_run_date"])).seconds + 1
