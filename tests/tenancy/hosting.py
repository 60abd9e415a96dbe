"""A deployment that asks for credentials, and its operator."""

import asyncio
import contextlib
import uuid
from dataclasses import dataclass

import pytest
import redis
from websockets.exceptions import ConnectionClosed

from tests.support.puppet import AGENTS
from tests.support.stack import Stack
from tests.support.waiting import TIMEOUT, wait_until
from tests.support.wire import api, new_thread, say
from threadwire import BaseAgent, TextDelta
from threadwire.agents.events import Usage


class Witness(BaseAgent):
    """Says who is calling, at a cost of 100 tokens."""

    async def stream(self, messages, ctx=None):
        yield TextDelta(f"{ctx.tenant}/{ctx.user}")
        yield Usage(input_tokens=60, output_tokens=40, model="acme/large:1")


class Hoarder(BaseAgent):
    """Puts 5 MB in the store."""

    async def stream(self, messages, ctx=None):
        for number in range(50):
            await ctx.store.put(["hoard"], str(number), {"text": "x" * 100_000})
        yield TextDelta("kept")


witness, hoarder = Witness(), Hoarder()


def bearer(credential, user=None):
    return {"authorization": f"Bearer {credential}"} | ({"x-threadwire-user": user} if user else {})


@dataclass
class Account:
    name: str
    key: str
    key_id: str

    @property
    def headers(self):
        return bearer(self.key)


class Hosting(Stack):
    def __init__(self, agents=None, **options):
        agents = AGENTS | {"witness": "tests.tenancy.hosting:witness"} | (agents or {})
        super().__init__(agents, **{"gateways": 2, "no_auth": False} | options)

    def __enter__(self):
        super().__enter__()
        self.admin_key = self.cli("keys", "create", "--admin").stdout.strip()
        if self.redis:
            self.db = self._cleanup.enter_context(redis.Redis.from_url(self.redis_url))
        return self

    async def admin(self, method, path, **body):
        async with api(self.gateway, bearer(self.admin_key)) as http:
            response = await http.request(method, f"/admin{path}", json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    async def tenant(self, **settings):
        name = (await self.admin("POST", "/tenants", **{"name": f"t{uuid.uuid4().hex[:12]}"} | settings))["name"]
        return await self.key(name)

    async def key(self, name, **options):
        made = await self.admin("POST", f"/tenants/{name}/keys", **options)
        return Account(name, made["key"], made["id"])

    async def call(self, headers, method, path, json=None, gateway=0):
        async with api(self.gateways[gateway], headers) as http:
            return await http.request(method, path, json=json)

    async def status(self, headers, gateway=0):
        """How a harmless request fares."""
        return (await self.call(headers, "POST", "/agents/search", gateway=gateway)).status_code

    async def until_status(self, headers, wanted, gateway=0):
        async def reached():
            return await self.status(headers, gateway) == wanted

        await wait_until(reached, f"status {wanted}")

    async def start(self, headers, text, agent="puppet", thread=None, gateway=0, wait=False, **fields):
        body = {"agent_id": agent, "thread_id": thread or new_thread(), "if_not_exists": "create", "input": say(text)}
        return await self.call(headers, "POST", "/runs/wait" if wait else "/runs", body | fields, gateway)

    async def converse(self, headers, text, agent="puppet", thread=None, gateway=0, **fields):
        """The result of a run."""
        response = await self.start(headers, text, agent, thread, gateway, wait=True, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    async def ticket(self, headers, thread, **options):
        response = await self.call(headers, "POST", f"/threads/{thread}/tickets", options)
        assert response.status_code == 200, response.text
        return response.json()["ticket"]

    async def run_cli(self, *arguments, **options):
        done = await asyncio.to_thread(self.cli, *map(str, arguments), **options)
        assert done.returncode == 0, done.stderr
        return done

    @contextlib.contextmanager
    def counting(self, *commands):
        """Gives a function that says how often Redis has run those commands since."""

        def total():
            statistics = self.db.info("commandstats")
            return sum(statistics.get(f"cmdstat_{name}", {"calls": 0})["calls"] for name in commands)

        before = total()
        yield lambda: total() - before


def hosting_fixture(*args, **kwargs):
    @pytest.fixture(scope="module")
    def fixture():
        with Hosting(*args, **kwargs) as hosting:
            yield hosting

    return fixture


async def close_code(socket):
    async with asyncio.timeout(TIMEOUT):
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                await socket.websocket.recv()
    return closed.value.rcvd.code
