"""Nobody can read, change or detect what is not theirs, by any route or command. See probes.py."""

import json
import re

import pytest

from gateway.auth.gate import Access
from tests.support.wire import api, new_thread, open_socket, streamed_text, watch
from tests.tenancy.hosting import bearer, hosting_fixture
from tests.tenancy.probes import CANARY, PROBES, TENANT_PROBES, World, each

host = hosting_fixture({"graph": "tests.support.graphs:puppet"})

AGENTS = pytest.mark.parametrize("agent", ["puppet", "graph"])
PUBLIC_ROUTES = re.compile(r"GET (/langgraph)?/(ok|ready|info|openapi\.json|docs|console/.*|favicon.*|)")
ID = re.compile(r"[0-9a-f-]{32,36}")


def dump(host, tenant):
    """All of a tenant's keys, as they are."""
    keys = host.db.keys(f"*:{tenant}[:}}]*")
    read = {b"hash": host.db.hgetall}
    return {key: read.get(host.db.type(key), host.db.dump)(key) for key in keys}


def outline(answer):
    """An answer without what differs between any two: ids, times and secrets."""

    def blur(value, name=None):
        if isinstance(value, dict):
            return {key: blur(inner, key) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(blur, value))
        if isinstance(value, str):
            return ID.sub("id", value) if name in ("code", "error", "message", "detail") else "text"
        return value

    return answer.status, None if answer.streamed else answer.text and blur(json.loads(answer.text))


async def test_the_probes_reach_what_they_aim_at_when_their_owner_sends_them(host):
    """Otherwise the tests below would prove nothing."""
    async with api(host.gateway, (await host.tenant()).headers) as http:
        world = await World("puppet").build(host, http)
        reading = [probe for probe in TENANT_PROBES if probe.access is Access.READ]
        answers = await each(reading, lambda probe: probe.send(http, world))
        writing = [probe for probe in TENANT_PROBES if probe not in reading]

        async def change(probe):
            uses_it_up = probe.frees or probe.command
            return await probe.send(http, await World("puppet").build(host, http) if uses_it_up else world)

        answers |= await each(writing, change)

    assert sum(CANARY in answer.text for answer in answers.values()) > 30
    # A socket's route needs an upgrade, and the agent has no sub-agent.
    expected = ("GET /threads/{thread_id}/stream", "GET /langgraph/assistants/{assistant_id}/subgraphs/{namespace}")
    missed = {name: answer for name, answer in answers.items() if answer.status not in (200, 204, 409)}
    assert {name: answer for name, answer in missed.items() if name not in expected} == {}


@AGENTS
@pytest.mark.parametrize("stranger", ["tenant", "user"])
async def test_a_stranger_is_answered_as_if_the_data_did_not_exist(host, agent, stranger):
    account = await host.tenant()
    async with api(host.gateways[0], bearer(account.key, "ada" if stranger == "user" else None)) as http:
        world = await World(agent).build(host, http)
        latch = await world.keep_busy(host, http)
    before = dump(host, account.name)

    async def newcomer():
        return bearer(account.key, new_thread()) if stranger == "user" else (await host.tenant()).headers

    reader = await newcomer()
    async with api(host.gateways[1]) as http:

        async def attempt(probe, aim):
            # A stranger's own earlier writes must not stand in for the owner's things.
            headers = reader if probe.access is Access.READ else await newcomer()
            return await probe.send(http, aim, headers=headers | {"idempotency-key": aim.ids["thread_id"]})

        async def compare(probe):
            differences = []
            # The owner's assistant is refused before the rest is looked at, so a run is also tried without it.
            for ids in ({}, {"assistant_id": agent}) if "/runs" in probe.path and probe.body else ({},):
                real = await attempt(probe, world.naming(**ids))
                absent = await attempt(probe, World(agent).naming(**ids))
                # One tenant's users share a space of ids, so an id that is taken cannot be created again.
                is_taken = stranger == "user" and real.status in (409, "conflict") and "is taken" in real.text
                if CANARY in real.text or (outline(real) != outline(absent) and not is_taken):
                    differences.append((real, absent))
            return differences

        assert {name: found for name, found in (await each(TENANT_PROBES, compare)).items() if found} == {}

    after = dump(host, account.name)
    if stranger == "user":
        # The tenant's indexes and counters hold the strangers' own things too.
        before = {key: value for key, value in before.items() if re.search(rb"[0-9a-f-]{32}", key)}
        after = {key: after.get(key) for key in before}
    assert len(before) > 15 and after == before
    latch.open()


async def test_weaker_credentials_are_refused_and_change_nothing(host):
    account = await host.tenant()
    read_only = await host.key(account.name, role="read_only")
    async with api(host.gateways[0], account.headers) as http:
        world = await World("puppet").build(host, http)
        latch = await world.keep_busy(host, http)
    ticket = {"ticket": await host.ticket(account.headers, world.ids["thread_id"])}
    before = dump(host, account.name)

    async with api(host.gateways[1]) as http:

        async def statuses(probes, headers=None, **changes):
            answers = await each(probes, lambda probe: probe.send(http, world, headers=headers, **changes))
            return {answer.status for answer in answers.values()}

        def needing(*accesses):
            return [probe for probe in PROBES if probe.access in accesses]

        assert all(PUBLIC_ROUTES.fullmatch(probe.name) for probe in needing(Access.PUBLIC))
        assert await statuses(needing(Access.READ, Access.WRITE, Access.ADMIN)) == {401}
        assert await statuses(needing(Access.ADMIN), account.headers) == {403}
        assert await statuses(TENANT_PROBES, bearer(host.admin_key)) == {403}
        assert await statuses(needing(Access.WRITE), read_only.headers) == {403, "permission_denied"}
        assert 403 not in await statuses(needing(Access.READ), read_only.headers)
        beyond = [
            probe for probe in TENANT_PROBES if not re.search(r"d_id}/(stream|stream/events|commands)$", probe.path)
        ]
        assert await statuses(beyond, params=ticket) == {401}

        (busy,) = (await http.post("/runs/search", json={"status": "pending"}, headers=account.headers)).json()
        leaving = f"/langgraph/threads/{busy['thread_id']}/runs/{busy['run_id']}/stream?cancel_on_disconnect=true"
        async with http.stream("GET", leaving, headers=read_only.headers) as response:
            assert response.status_code == 200
        assert dump(host, account.name) == before
        latch.open()
        result = await http.get(f"/runs/{busy['run_id']}/wait", headers=account.headers)
        assert result.json()["status"] == "success"


@AGENTS
@pytest.mark.parametrize("transport", ["ws", "sse"])
async def test_two_tenants_use_one_thread_id_and_each_hears_only_its_own(host, agent, transport):
    first, second, thread = await host.tenant(), await host.tenant(), new_thread()
    async with watch(transport, host.gateways[1], thread, headers=second.headers) as events:
        await host.converse(first.headers, f"say {CANARY}", agent, thread)
        result = await host.converse(second.headers, "say mine", agent, thread)
        heard = await events.until()
    assert streamed_text(heard) == "mine " and heard[0]["seq"] == 1
    assert CANARY not in json.dumps([heard, result])


async def test_a_user_who_watches_an_id_first_hears_nothing_of_its_owner(host):
    account, thread = await host.tenant(), new_thread()
    ada, bob = bearer(account.key, "ada"), bearer(account.key, "bob")
    async with open_socket(host.gateway, thread, headers=bob) as socket:
        subscription = (await socket.subscribe())["subscriptionId"]
        run = (await host.converse(ada, f"say {CANARY}", thread=thread))["run"]
        restored = await socket.result("subscription.reconnect", runId=run["run_id"], subscriptions=[subscription])
        assert "currentNamespaces" not in restored
        await socket.subscribe(since=0)
        assert (await host.call(account.headers, "DELETE", f"/threads/{thread}")).is_success

        await socket.start("puppet", "say mine")
        heard = await socket.until()
    assert streamed_text(heard) == "mine " and CANARY not in json.dumps(heard)


async def test_an_agent_that_is_withheld_is_answered_as_if_it_did_not_exist(host):
    account = await host.tenant(agents=["witness"])
    naming_an_agent = [probe for probe in TENANT_PROBES if "puppet" in str(probe.request(aim("puppet")))]
    async with api(host.gateway, account.headers) as http:

        async def differs(probe):
            withheld, absent = [await probe.send(http, aim(agent)) for agent in ("puppet", "absent")]
            return (withheld.status, withheld.text.replace("puppet", "absent")) != absent[:2] and (withheld, absent)

        assert len(naming_an_agent) > 20
        assert {name: found for name, found in (await each(naming_an_agent, differs)).items() if found} == {}
        searches = [probe for probe in TENANT_PROBES if probe.path.endswith("/search")]
        listed = await each(searches, lambda probe: probe.send(http, aim("puppet"), json={}))
        assert "witness" in str(listed) and "puppet" not in str(listed)
        by_default = await http.post("/runs/wait", json={"input": "who?"})
        assert by_default.json()["run"]["agent_id"] == "witness"


NOTHING = World("")


def aim(agent):
    return World(agent, NOTHING.ids | {"assistant_id": agent})
