"""API keys and tickets."""

import asyncio
import json
import secrets

import httpx
import pytest
from websockets.exceptions import InvalidStatus

from tests.support.provider import Provider, Status
from tests.support.puppet import Latch
from tests.support.waiting import wait_until
from tests.support.wire import api, new_thread, open_socket, open_sse, streamed_text
from tests.tenancy.hosting import Hosting, bearer, close_code, hosting_fixture

host = hosting_fixture(log_level="debug")


async def refusal(gateway, thread, path="stream", headers=None):
    with pytest.raises(InvalidStatus) as refused:
        async with open_socket(gateway, thread, path, headers):
            pass
    return refused.value.response.status_code


async def test_a_key_is_printed_once_stored_hashed_and_revoked_by_its_id(host):
    created = await host.run_cli("keys", "create", "--tenant", "Ünïcode {a}:b/c*", "--label", "backend")
    (key,) = created.stdout.splitlines()
    assert await host.status(bearer(key)) == await host.status({"x-api-key": key}, gateway=1) == 200

    listed = (await host.run_cli("keys", "list", "--tenant", "Ünïcode {a}:b/c*", "--json")).stdout
    (record,) = json.loads(listed)
    assert (record["label"], record["role"]) == ("backend", "full")
    stored = repr([host.db.hgetall(name) for name in host.db.scan_iter("*accounts*", _type="hash")])
    assert record["id"] in stored
    assert key.rpartition("_")[2][:16] not in listed + stored

    await host.run_cli("keys", "revoke", record["id"])
    await host.until_status(bearer(key), 401)
    await host.until_status(bearer(key), 401, gateway=1)


async def test_neither_known_nor_made_up_keys_are_looked_up(host):
    account = await host.tenant()
    async with api(host.gateway) as http:
        await http.post("/agents/search", headers=account.headers)
        with host.counting("hmget") as lookups:
            for _ in range(50):
                assert (await http.post("/agents/search", headers=account.headers)).status_code == 200
                for key_id in (secrets.token_hex(8), account.key_id):
                    forged = bearer(f"tw_{key_id}_{secrets.token_hex(28)}")
                    assert (await http.post("/agents/search", headers=forged)).status_code == 401
            assert lookups() < 15


async def test_revoking_a_key_ends_its_sockets_streams_and_waits_and_no_others(host):
    account = await host.tenant()
    other, thread, latch = await host.key(account.name), new_thread(), Latch(host)
    ticket = await host.ticket(account.headers, thread)
    waiting = asyncio.create_task(host.start(account.headers, f"{latch}; say done", thread=thread, wait=True))
    async with (
        open_socket(host.gateways[0], thread, headers=account.headers) as socket,
        open_socket(host.gateways[1], thread, f"stream?ticket={ticket}") as ticketed,
        open_sse(host.gateways[1], thread, headers=account.headers) as stream,
        open_socket(host.gateways[1], thread, headers=other.headers) as bystander,
    ):
        await bystander.subscribe()
        await bystander.event()
        await host.admin("DELETE", f"/keys/{account.key_id}")

        assert await close_code(socket) == await close_code(ticketed) == 4401
        assert (await waiting).status_code == 401
        with pytest.raises(httpx.TransportError):
            await stream.until()
        assert await refusal(host.gateway, thread, f"stream?ticket={ticket}") == 401
        latch.open()
        assert streamed_text(await bystander.until()) == "done "


async def test_a_connection_that_a_proxy_reuses_does_not_inherit_an_expiry(host):
    lasting = await host.tenant()
    run = (await host.start(lasting.headers, f"{(latch := Latch(host))}")).json()
    brief = await host.key(lasting.name, expires_in_seconds=1)
    async with api(host.gateway) as http:
        assert (await http.get(f"/runs/{run['run_id']}/wait", headers=brief.headers)).status_code == 401
        waiting = asyncio.create_task(http.get(f"/runs/{run['run_id']}/wait", headers=lasting.headers))
        latch.open()
        assert (await waiting).json()["status"] == "success"


async def test_suspending_a_tenant_shuts_it_out_until_it_is_resumed(host):
    account = await host.tenant()
    async with open_socket(host.gateways[1], new_thread(), headers=account.headers) as socket:
        await host.admin("PATCH", f"/tenants/{account.name}", suspended=True)
        assert await close_code(socket) == 4403
    assert await host.status(account.headers, gateway=1) == 403
    await host.admin("PATCH", f"/tenants/{account.name}", suspended=False)
    await host.until_status(account.headers, 200, gateway=1)


async def test_a_socket_outlives_its_ticket_which_then_opens_no_more(host):
    account, thread = await host.tenant(), new_thread()
    path = "stream?ticket=" + await host.ticket(bearer(account.key, "ada"), thread, seconds=1.5)
    async with open_socket(host.gateways[1], thread.upper(), path) as socket:

        async def expired():
            return (await host.call({}, "GET", f"/threads/{thread}/{path}")).status_code == 401

        await wait_until(expired)
        await socket.subscribe()
        await socket.start("witness", "who am I?")
        assert streamed_text(await socket.until()) == f"{account.name}/ada"


async def test_a_ticket_grants_no_more_than_was_asked(host):
    account, thread = await host.tenant(), new_thread()
    ticket = await host.ticket(account.headers, thread, read_only=True)
    async with open_socket(host.gateway, thread, f"stream/events?ticket={ticket}") as socket:
        assert (await socket.command("run.start", input="hello"))["error"] == "permission_denied"
    async with open_sse(host.gateway, thread, f"stream?ticket={ticket}"):
        pass

    head, contents, signature = ticket.split(".")
    stronger = (await host.ticket(account.headers, thread)).split(".")[1]
    assert stronger != contents
    assert await refusal(host.gateway, thread, f"stream?ticket={head}.{stronger}.{signature}") == 401
    assert await refusal(host.gateway, new_thread(), f"stream?ticket={ticket}") == 401
    assert await refusal(host.gateway, thread, f"stream?ticket={ticket}", {"x-threadwire-user": "ada"}) == 403


async def test_a_gateway_without_credentials_takes_tickets_but_cannot_vouch_for_them(host):
    open_gateway, thread = await asyncio.to_thread(host.add_gateway, no_auth=True), new_thread()
    async with api(open_gateway) as http:
        path = "stream?ticket=" + (await http.post(f"/threads/{thread}/tickets")).json()["ticket"]
        assert (await http.get("/admin/tenants")).status_code == 401
    async with open_socket(open_gateway, thread, path) as socket:
        await socket.subscribe()
    assert await refusal(host.gateway, thread, path) == 401


async def test_a_tenant_key_may_act_for_a_user_and_a_user_key_for_nobody_else(host):
    account = await host.tenant()
    ada = await host.key(account.name, user="adà")

    async def identity(headers, **fields):
        return (await host.converse(headers, "who?", "witness", **fields))["messages"][-1]["content"]

    assert await identity(account.headers) == f"{account.name}/None"
    assert await identity(bearer(account.key, "adà".encode())) == f"{account.name}/adà"
    claims = {"configurable": {"user": "bob", "user_id": "bob", "tenant": "other"}}
    assert await identity(ada.headers, config=claims) == f"{account.name}/adà"
    assert await host.status(bearer(ada.key, "bob")) == 403
    assert await host.status(account.headers | {"x-threadwire-user": ""}) == 422
    assert (await host.call(ada.headers, "GET", "/usage")).status_code == 403


async def test_no_credential_reaches_a_log(host):
    account, thread = await host.tenant(), new_thread()
    ticket = await host.ticket(account.headers, thread)
    async with open_socket(host.gateway, thread, f"stream?ticket={ticket}", account.headers) as socket:
        await socket.subscribe()
        await socket.start("puppet", "fail")
        assert "secret detail" not in json.dumps(await socket.until())
    await refusal(host.gateway, new_thread(), f"stream?ticket={ticket}")
    await refusal(host.gateway, "not-a-thread", headers=account.headers)

    logs = "".join(process.log for process in (*host.gateways, *host.workers))
    assert "secret detail" in logs
    assert not [secret for secret in (account.key, ticket, host.admin_key) if secret[-32:] in logs]


async def test_a_failure_is_logged_under_the_request_id_that_the_client_gets(host):
    account, thread = await host.tenant(), new_thread()
    await host.call(account.headers, "POST", "/threads", {"thread_id": thread})
    (key,) = host.db.keys(f"*:thread:{thread}")
    host.db.hset(key, "metadata", "damaged")

    response = await host.call(account.headers, "GET", f"/threads/{thread}")
    request_id = response.headers["x-request-id"]
    assert response.status_code == 500
    assert request_id in response.json()["message"] and "Traceback" not in response.text
    assert request_id in host.gateway.log
    for given, kept in (("from-the.proxy_1", True), ("two words", False)):
        response = await host.call({"x-request-id": given}, "GET", "/nowhere")
        assert (response.headers["x-request-id"] == given) == kept


async def test_known_credentials_and_their_sockets_outlast_a_redis_outage():
    with Hosting(gateways=1) as host:
        account, thread = await host.tenant(), new_thread()
        async with open_socket(host.gateway, thread, headers=account.headers) as socket:
            await socket.subscribe()
            host.redis.kill()
            await asyncio.to_thread(host.gateway.wait_for_log, "Redis is not answering")
            async with open_socket(host.gateway, thread, "stream?ticket=" + await host.ticket(account.headers, thread)):
                pass
            await asyncio.to_thread(host.redis.restart)
            await socket.start("puppet", "say back")
            assert streamed_text(await socket.until()) == "back "


async def test_a_client_can_neither_redirect_a_model_nor_read_its_errors(host):
    account = await host.tenant()
    with Provider() as provider, Provider() as decoy:
        agents, env = {"modelled": "tests.tenancy.modelled:agent"}, {"PROVIDER_URL": provider.url}
        worker = await asyncio.to_thread(host.add_worker, agents, env=env)
        provider.script(Status(401, "the key of org-1234 is out of credit"))
        wishes = {"api_base": decoy.url, "base_url": decoy.url, "api_key": "theirs", "model": "large"}
        result = await host.converse(account.headers, "hello", "modelled", config=wishes | {"configurable": wishes})

    assert (len(provider.requests), len(decoy.requests)) == (1, 0)
    assert provider.requests[0]["model"] == "small" and "Bearer ours" in repr(provider.headers)
    assert result["status"] == "error" and "org-1234" not in json.dumps(result) and "org-1234" in worker.log
