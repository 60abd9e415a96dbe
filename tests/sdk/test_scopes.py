"""Whose assistants and crons a credential reaches."""

import contextlib

import pytest
from langgraph_sdk import get_client
from langgraph_sdk.errors import ConflictError, NotFoundError, PermissionDeniedError

from tests.sdk.calls import EACH_SECOND, contents, say
from tests.support import graphs
from tests.support.waiting import wait_until
from tests.support.wire import open_socket
from tests.tenancy.hosting import bearer, hosting_fixture

hosting = hosting_fixture({"graph": graphs.AGENTS["puppet"], "wary": "tests.sdk.agents:wary"}, gateways=1)


@pytest.fixture
async def connect(hosting):
    async with contextlib.AsyncExitStack() as clients:

        async def connect(account, user=None):
            key = (await hosting.key(account.name, user=user)).key if user else account.key
            return await clients.enter_async_context(get_client(url=hosting.url, api_key=key))

        yield connect


@pytest.mark.parametrize("stranger", ["user", "tenant"])
async def test_nobody_else_sees_or_changes_them(hosting, connect, stranger):
    account = await hosting.tenant()
    ann = await connect(account, "ann")
    other = await (connect(account, "bob") if stranger == "user" else connect(await hosting.tenant()))
    mine = (await ann.assistants.create("witness", metadata={"shared": True}))["assistant_id"]
    cron = (await ann.crons.create(mine, schedule="0 0 1 1 *"))["cron_id"]

    for request in (
        other.assistants.get(mine),
        other.assistants.update(mine, name="taken"),
        other.assistants.get_versions(mine),
        other.assistants.set_latest(mine, 1),
        other.assistants.delete(mine),
        other.runs.create(None, mine),
        other.crons.create(mine, schedule="0 0 1 1 *"),
        other.crons.update(cron, enabled=False),
        other.crons.delete(cron),
    ):
        with pytest.raises(NotFoundError):
            await request
    assert await other.assistants.search(metadata={"shared": True}) == await other.crons.search() == []
    assert await (await connect(account)).crons.count(assistant_id=mine) == 1
    if stranger == "user":
        with pytest.raises(ConflictError):
            await other.assistants.create("witness", assistant_id=mine, if_exists="do_nothing")


async def test_users_run_only_the_assistants_that_their_tenant_shares(hosting, connect):
    account = await hosting.tenant()
    backend, ann = await connect(account), await connect(account, "ann")
    mine = (await backend.assistants.create("witness", name="ours"))["assistant_id"]
    assert await ann.assistants.count(name="ours") == 0

    await backend.assistants.update(mine, metadata={"shared": True})
    assert await ann.assistants.count(name="ours") == 1
    assert contents(await ann.runs.wait(None, mine, input=say("?")))[-1] == f"{account.name}/ann"
    for request in (
        ann.assistants.update(mine, name="x"),
        ann.assistants.delete(mine),
        ann.assistants.get_versions(mine),
    ):
        with pytest.raises(PermissionDeniedError):
            await request


async def test_a_cron_runs_as_its_creator_and_within_the_tenants_quota(hosting, connect):
    account = await hosting.tenant(quotas={"tokens_per_day": 100})
    ann = await connect(account, "ann")
    await ann.crons.create("witness", schedule=EACH_SECOND, input=say("?"), on_run_completed="keep")

    async def refusal():
        return (await ann.crons.search())[0]["last_refusal"]

    assert "100 model tokens" in await wait_until(refusal)
    assert contents((await ann.threads.search(sort_order="asc"))[0]["values"])[-1] == f"{account.name}/ann"


@pytest.mark.parametrize("agent", ["puppet", "graph"])
async def test_a_user_cannot_read_the_settings_that_the_tenant_ran_their_thread_with(hosting, connect, agent):
    account = await hosting.tenant()
    tenant, ann = await connect(account), await connect(account, "ann")
    thread, as_ann = (await ann.threads.create())["thread_id"], bearer(account.key, "ann")
    hidden = await tenant.assistants.create(agent, context={"one": "s3cret"})
    await tenant.runs.wait(
        thread, hidden["assistant_id"], input=say("ask why"), config={"configurable": {"two": "s3cret"}}
    )
    async with open_socket(hosting.gateway, thread, headers=as_ann) as socket:
        await socket.subscribe(since=0)
        seen = await socket.until()
        assert (await socket.command("run.start", input=True, context={"one": "mine"}))["error"] == "permission_denied"
        await socket.result("run.start", input=True)
        seen += await socket.until()
        await socket.result("input.inject", message={"role": "user", "content": "say more"})
        await socket.until()

    seen += [await ann.runs.list(thread), await ann.threads.get(thread), await ann.threads.get_history(thread)]
    seen += (await hosting.call(as_ann, "GET", f"/threads/{thread}/runs")).json()
    assert "s3cret" not in str(seen)
    assert [run["kwargs"]["context"] for run in await tenant.runs.list(thread)] == [{}] + [{"one": "s3cret"}] * 2


@pytest.mark.parametrize("by", ["rest", "sdk"])
async def test_a_run_that_the_tenant_answers_goes_on_as_its_user(hosting, connect, by):
    account = await hosting.tenant()
    tenant, ann = await connect(account), await connect(account, "ann")
    thread = (await ann.threads.create())["thread_id"]
    await ann.runs.wait(thread, "wary", input=say("who?"))
    if by == "sdk":
        await tenant.runs.wait(thread, "wary", command={"resume": True})
    else:
        (asked,) = (await ann.threads.get_state(thread))["interrupts"]
        await hosting.call(account.headers, "POST", f"/threads/{thread}/runs/wait", {"answers": {asked["id"]: True}})
    assert contents((await ann.threads.get(thread))["values"])[-1] == "ann"


async def test_a_tenants_settings_hold_through_each_of_a_users_answers(hosting, connect):
    account = await hosting.tenant()
    tenant, ann = await connect(account), await connect(account, "ann")
    thread = (await ann.threads.create())["thread_id"]
    shared = (await tenant.assistants.create("puppet", context={"limit": 1}, metadata={"shared": True}))["assistant_id"]
    await tenant.runs.wait(thread, shared, input=say("ask one; ask two"), context={"limit": 2})
    for _ in range(2):
        for agent, context in ((shared, {"limit": 3}), ("wary", None)):
            with pytest.raises(PermissionDeniedError):
                await ann.runs.create(thread, agent, command={"resume": "yes"}, context=context)
        await ann.runs.wait(thread, shared, command={"resume": "yes"})
    assert [run["kwargs"]["context"] for run in await tenant.runs.list(thread)] == [{"limit": 2}] * 3
