"""Crons: their schedule, and each tick firing once."""

import asyncio
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from langgraph_sdk.errors import UnprocessableEntityError

from tests.sdk.calls import EACH_SECOND, contents, ends, say
from tests.support.waiting import wait_until
from threadwire.protocol.crons import Cron
from threadwire.protocol.ids import DEFAULT_TENANT, Scope
from threadwire.protocol.runs import RunSpec
from threadwire.storage import Storage
from threadwire.storage.documents import DueCron
from workers.crons import fire

YEARLY = "30 9 1 1 *"


async def test_every_tick_adds_its_own_turn_with_the_assistants_latest_settings(client, thread):
    mine = (await client.assistants.create("settings", context={"v": 1}))["assistant_id"]
    cron = await client.crons.create_for_thread(thread, mine, schedule=EACH_SECOND, input=say("?"), enabled=False)
    await client.assistants.update(mine, context={"v": 2})
    end = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=3)
    cron = await client.crons.update(cron["cron_id"], enabled=True, end_time=end)
    ticks = (end - datetime.fromisoformat(cron["next_run_date"])).seconds + 1

    await ends(client, cron)
    runs = await client.runs.list(thread)
    assert [run["metadata"]["cron_id"] for run in runs] == [cron["cron_id"]] * ticks
    assert contents(await client.runs.join(thread, runs[0]["run_id"])) == ["?", '{"v": 2}'] * ticks


async def test_workers_that_race_or_repeat_a_tick_start_one_run(stack, client):
    made = await client.crons.create("native", schedule=YEARLY, input=say("say hi"), on_run_completed="keep")
    async with Storage.open(stack.settings) as storage:
        data = storage.tenant(Scope(DEFAULT_TENANT))
        cron = await data.crons.get(made["cron_id"])
        due = DueCron(data.scope, cron, cron.due_at)
        await asyncio.gather(*(fire(storage, due) for _ in range(5)))
        # As if the worker had died after starting the run, and before moving the cron on.
        await data.crons.change(cron.id, lambda _: cron)
        await fire(storage, due)

        assert await data.runs.search({"cron_id": cron.id}).count() == 1
        assert (await data.crons.get(cron.id)).due_at == cron.tick_after(cron.due_at)


async def test_a_cron_goes_when_its_thread_has(client, thread):
    await client.crons.create_for_thread(thread, "native", schedule=EACH_SECOND, input=say("say hi"))
    await client.threads.delete(thread)
    await client.threads.create(thread_id=thread)

    async def is_gone():
        return not await client.crons.count(thread_id=thread)

    await wait_until(is_gone)
    assert await client.runs.list(thread) == []


async def test_a_cron_is_changed_searched_and_deleted(client, thread):
    oslo = await client.crons.create("chat", schedule=YEARLY, timezone="Europe/Oslo", metadata={"of": thread})
    other = await client.crons.create("native", schedule=YEARLY, metadata={"of": thread})

    async def found(**query):
        return [cron["cron_id"] for cron in await client.crons.search(metadata={"of": thread}, **query)]

    assert oslo["next_run_date"].endswith("-01-01T08:30:00Z")
    assert await found(sort_by="next_run_date", sort_order="asc") == [oslo["cron_id"], other["cron_id"]]
    assert await found(assistant_id="chat") == [oslo["cron_id"]]
    paused = await client.crons.update(oslo["cron_id"], enabled=False, metadata={"n": 1})
    assert (paused["next_run_date"], paused["metadata"]) == (None, {"of": thread, "n": 1})
    assert await found(enabled=True) == [other["cron_id"]]
    await client.crons.delete(other["cron_id"])
    assert await found() == [oslo["cron_id"]]


@pytest.mark.parametrize(
    "fields",
    [
        {"schedule": "soon"},
        {"schedule": "0 0 31 2 *"},
        {"timezone": "Mars/Olympus"},
        {"end_time": datetime(2020, 1, 1)},
    ],
)
async def test_a_cron_that_could_never_fire_is_refused(client, fields):
    with pytest.raises(UnprocessableEntityError, match=next(iter(fields))):
        await client.crons.create("chat", **{"schedule": YEARLY} | fields)


@pytest.mark.parametrize("day", [datetime(2027, 3, 27), datetime(2027, 10, 30)])
def test_a_daily_tick_comes_once_a_day_when_the_clocks_change(day):
    zone = ZoneInfo("Europe/Oslo")
    facts = {"id": "", "spec": RunSpec(agent_id=""), "request": {}, "created_at": 0, "updated_at": 0}
    cron, at, days = Cron(schedule="30 2 * * *", timezone=zone.key, **facts), round(day.timestamp() * 1000) - 10**8, []
    for _ in range(5):
        at = cron.tick_after(at)
        days.append(datetime.fromtimestamp(at / 1000, zone).toordinal())

    assert days == list(range(days[0], days[0] + 5))
