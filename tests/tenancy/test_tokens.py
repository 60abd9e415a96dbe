"""JWTs, in a header or a cookie, and the defences against other sites' pages."""

import asyncio
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from websockets.exceptions import InvalidStatus

from tests.support.waiting import wait_until
from tests.support.wire import api, new_thread, open_socket
from tests.tenancy.hosting import Hosting, bearer, close_code
from tests.tenancy.identity import AUDIENCE, IdentityProvider

APP = "https://app.example.com"
FOREIGN = "https://elsewhere.example"
SECRET = "s" * 64
OIDC, SHARED_SECRET, OPEN = range(3)


@pytest.fixture(scope="module")
def provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture(scope="module")
def host(provider):
    with Hosting(gateways=0) as host:
        oidc = {**provider.settings, "auth_cookie": "session", "cors_origins": ["HTTPS://App.example.com:443/"]}
        shared = {**provider.settings, "jwt_secret": SECRET, "jwt_tenant_claim": "org.id", "jwt_user_claim": "email"}
        settings = (oidc, shared, {"no_auth": True, "allowed_hosts": ["agents.internal"]})
        for gateway in [host.add_gateway(wait=False, **options) for options in settings]:
            gateway.wait_ready()
        yield host


async def identity(host, headers, gateway=OIDC):
    return (await host.converse(headers, "who?", "witness", gateway=gateway))["messages"][-1]["content"]


async def handshake(gateway, headers, origin=None):
    try:
        async with open_socket(gateway, new_thread(), headers=headers, origin=origin):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


@pytest.mark.parametrize("kid", ["rsa", "ec"])
async def test_a_token_names_its_tenant_and_user(host, provider, kid):
    assert await identity(host, bearer(provider.token(kid, aud=["other", AUDIENCE]))) == "acme/ada"
    assert (await host.admin("GET", "/tenants/acme"))["quotas"]["stored_bytes"] == 2 << 30


async def test_a_shared_secret_and_other_claims(host, provider):
    claims = provider.claims(org={"id": 42}, email="ada@example.com")
    assert await identity(host, bearer(jwt.encode(claims, SECRET)), SHARED_SECRET) == "42/ada@example.com"
    assert await host.status(bearer(jwt.encode(claims, "t" * 64)), SHARED_SECRET) == 401
    assert await host.status(bearer(provider.token(**claims)), SHARED_SECRET) == 401
    assert await host.status((await host.tenant()).headers, SHARED_SECRET) == 200


async def test_a_token_with_any_flaw_is_refused(host, provider):
    flawed = [
        *(provider.token(**{claim: None}) for claim in ("iss", "aud", "exp", "sub", "tenant")),
        *(provider.token(exp=exp) for exp in (time.time() - 1, 0, "soon", [], float("inf"), float("nan"), 10**400)),
        *(provider.token(sub=sub) for sub in ("", "a\0b", "\ud800", "x" * 257, ["ada"], True)),
        provider.token(iss=provider.url[:-1]),
        provider.token(aud="another"),
        provider.token(nbf=time.time() + 300),
        provider.token("ec", ec.generate_private_key(ec.SECP256R1())),
        jwt.encode(provider.claims(), None, "none", headers={"kid": "rsa"}),
        jwt.encode(provider.claims(), provider.published()[0]["n"], "HS256", headers={"kid": "rsa"}),
        "a.b.c",
        "W10.W10.W10",
    ]
    assert [await host.status(bearer(token)) for token in flawed] == [401] * len(flawed)


async def test_sockets_close_when_the_token_behind_them_expires(host, provider):
    headers, thread = bearer(provider.token(exp=time.time() + 2)), new_thread()
    async with (
        open_socket(host.gateway, thread, headers=headers) as direct,
        open_socket(host.gateway, thread, "stream?ticket=" + await host.ticket(headers, thread)) as ticketed,
    ):
        assert await close_code(direct) == await close_code(ticketed) == 4401
    assert await host.status(headers) == 401


async def test_rotated_keys_are_fetched_without_holding_up_others(host, provider):
    old, steady = bearer(provider.token("ec")), bearer(provider.token())
    assert await host.status(old) == 200
    del provider.keys["ec"]
    provider.keys["next"] = ec.generate_private_key(ec.SECP256R1())
    fetches = provider.fetches
    provider.answering.clear()

    rotating = asyncio.create_task(host.until_status(bearer(provider.token("next")), 200))
    await wait_until(lambda: provider.fetches > fetches)
    assert await host.status(steady) == 200
    provider.answering.set()
    await rotating

    assert await host.status(old) == 401
    for number in range(20):
        assert await host.status(bearer(provider.token(f"unknown{number}", provider.keys["next"]))) == 401
    assert provider.fetches - fetches < 4
    provider.keys["ec"] = provider.keys["next"]


async def test_a_cookie_counts_only_from_our_own_or_a_listed_origin(host, provider):
    cookie = {"cookie": f"theme=dark; session={provider.token()}"}
    for origin, status in ((None, 200), (host.url, 200), (APP, 200), (FOREIGN, 403), ("null", 403)):
        assert await host.status(cookie | ({"origin": origin} if origin else {})) == status
        assert await handshake(host.gateway, cookie, origin) == (101 if status == 200 else status)
    assert await host.status(cookie | {"sec-fetch-site": "same-site"}) == 403
    assert await host.status(cookie, SHARED_SECRET) == 401


async def test_cors_is_closed_until_an_origin_is_listed(host):
    account = await host.tenant()
    asking = {"access-control-request-method": "DELETE", "access-control-request-headers": "x-api-key,last-event-id"}

    async def preflight(gateway, origin):
        return (await host.call(asking | {"origin": origin}, "OPTIONS", "/threads", gateway=gateway)).headers

    allowed = await preflight(OIDC, APP)
    assert allowed["access-control-allow-origin"] == APP and "x-api-key" in allowed["access-control-allow-headers"]
    for gateway, origin in ((OIDC, FOREIGN), (SHARED_SECRET, APP), (OPEN, APP)):
        assert "access-control-allow-origin" not in await preflight(gateway, origin)

    async with api(host.gateway, account.headers | {"origin": APP}) as http:
        streamed = await http.post("/runs/stream", json={"input": "say hello"})
    assert {"location", "content-location", "x-pagination-next"} <= set(
        streamed.headers["access-control-expose-headers"].split(", ")
    )
    assert (await host.call({"origin": APP}, "POST", "/threads")).headers["access-control-allow-origin"] == APP


async def test_no_foreign_page_can_drive_a_gateway_without_credentials(host):
    gateway = host.gateways[OPEN]
    for name in ("localhost", "[::1]", "10.1.2.3", "Agents.internal"):
        own = f"{name}:{gateway.port}"
        assert await host.status({"host": own, "origin": f"http://{own.lower()}"}, OPEN) == 200
    for headers in (
        {"origin": FOREIGN},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"host": "rebound.example", "origin": "http://rebound.example", "sec-fetch-site": "same-origin"},
        {"host": "localhost.rebound.example"},
    ):
        assert await host.status(headers, OPEN) == 403
    assert await handshake(gateway, {}, gateway.url) == 101
    assert await handshake(gateway, {}, FOREIGN) == 403
    assert (await host.call({"host": "probe.example"}, "GET", "/ready", gateway=OPEN)).status_code == 200
    assert await identity(host, bearer("ignored", "ada"), OPEN) == "default/ada"


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"jwt_secret": SECRET}, "JWT_ISSUER"),
        ({"jwt_issuer": "me", "jwt_audience": "us", "jwt_secret": "short"}, "32 bytes"),
        ({"cors_origins": "app.example.com"}, "CORS_ORIGINS"),
        ({"cors_origins": "*", "auth_cookie": "session"}, "must name each origin"),
    ],
)
def test_unsafe_settings_stop_the_gateway(host, settings, named):
    done = host.cli("gateway", port=0, **settings)
    assert done.returncode == 1 and named in done.stderr and "Traceback" not in done.stderr
