"""A request for every route and command that the gateway has, made from its own tables.

A field is filled in by its name. When a new route needs one that is not in `World.samples`, the isolation test fails
until it is added there.
"""

import asyncio
import contextlib
import re
import typing
from dataclasses import dataclass, field, replace

from gateway.app import PREFIXES, TABLES
from gateway.auth.gate import Access
from gateway.commands import COMMANDS
from gateway.dialect import SPEC
from tests.support.puppet import Latch
from tests.support.waiting import wait_until
from tests.support.wire import CHANNELS, new_thread, say

CANARY = "canary"
STREAM_SECONDS = 0.25


@dataclass
class World:
    """The ids of one owner's things. As first made, they name nothing."""

    agent: str
    ids: dict = field(
        default_factory=lambda: {
            name: new_thread()
            for name in ("thread_id", "run_id", "checkpoint_id", "interrupt_id", "assistant_id", "cron_id", "key")
        }
    )

    def naming(self, **ids):
        return replace(self, ids=self.ids | ids)

    @property
    def samples(self):
        return self.ids | {
            "agent_id": self.agent,
            "graph_id": self.agent,
            "thread_ids": [self.ids["thread_id"]],
            "run_ids": [self.ids["run_id"]],
            "checkpoint": {"checkpoint_id": self.ids["checkpoint_id"]},
            "input": say("say hello"),
            "message": {"role": "user", "content": "say hello"},
            "value": {"topic": "shared"},
            "response": "yes",
            "schedule": "0 0 29 2 *",
            "version": 1,
            "if_not_exists": "create",
            "if_exists": "do_nothing",
            "tenant": "someone",
            "name": "someone",
            "key_id": "0" * 16,
        }

    async def build(self, host, http):
        """Store some of everything, each with `CANARY` in it. The thread is left waiting for an answer."""

        async def send(method, path, body=None, **headers):
            response = await http.request(method, path, json=body, headers=headers)
            assert response.is_success, response.text
            return response.content and response.json()

        secret, thread = {"secret": CANARY}, self.ids["thread_id"]
        await send("POST", "/threads", {"thread_id": thread, "metadata": secret})
        run = {"agent_id": self.agent, "thread_id": thread, "metadata": secret}
        first = await send("POST", "/runs/wait", run | {"input": say(f"say {CANARY}")}, **{"idempotency-key": thread})
        (state, *_) = await send("GET", f"/threads/{thread}/history")
        await send("POST", "/runs/wait", run | {"input": say(f"ask {CANARY}?")})
        (interrupt,) = (await send("GET", f"/threads/{thread}"))["interrupts"]
        await send("PUT", "/store/items", {"namespace": [], "key": self.ids["key"], "value": secret})
        assistant = {"assistant_id": self.ids["assistant_id"], "metadata": secret}
        await send("POST", "/assistants", assistant | {"graph_id": self.agent})
        cron = await send("POST", "/runs/crons", assistant | {"schedule": self.samples["schedule"], "input": say("")})
        self.ids |= {
            "run_id": first["run"]["run_id"],
            "checkpoint_id": state["checkpoint"]["checkpoint_id"],
            "interrupt_id": interrupt["interrupt_id"],
            "cron_id": cron["cron_id"],
        }
        return self

    async def keep_busy(self, host, http):
        """Also have a run in progress, which has written all that it will until the latch opens."""
        thread, latch = new_thread(), Latch(host)
        run = {"agent_id": self.agent, "thread_id": thread, "if_not_exists": "create"}
        await http.post("/runs", json=run | {"input": say(f"custom {CANARY}; {latch}")})
        (key,) = host.db.keys(f"*:thread:{thread}")
        await wait_until(lambda: f"custom:{CANARY}" in repr(host.db.xrange(key + b":log")))
        return latch


class Answer(typing.NamedTuple):
    status: int | str
    """For a command that is refused, its code."""
    text: str
    streamed: bool = False


@dataclass
class Probe:
    name: str
    access: Access
    method: str
    path: str
    body: typing.Any = None
    query: typing.Any = None
    command: str | None = None
    frees: bool = False

    def request(self, world):
        samples = world.samples | {"namespace": "child"}
        path = re.sub(r"{(\w+)(:path)?}", lambda parameter: samples[parameter[1]], self.path)
        body = self._fill(self.body, world)
        if self.command:
            body = {"id": 1, "method": self.command, "params": body}
        return {"method": self.method, "url": path, "json": body, "params": self._fill(self.query, world)}

    async def send(self, http, world, **changes):
        request = self.request(world) | changes
        async with http.stream(**request) as response:
            if "event-stream" not in response.headers.get("content-type", ""):
                await response.aread()
                refused = self.command and response.is_success and response.json()["type"] == "error"
                return Answer(response.json()["meta"]["code"] if refused else response.status_code, response.text)
            text = ""
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(STREAM_SECONDS):
                    async for chunk in response.aiter_text():
                        text += chunk
            return Answer(response.status_code, text, streamed=True)

    def _fill(self, kind, world):
        if kind is None:
            return None
        if not hasattr(kind, "__struct_fields__"):
            if self.path.endswith("/commands"):
                return {"id": 1, "method": "state.get"}
            if self.path.endswith("/batch"):
                return [{"assistant_id": world.ids["assistant_id"], "input": world.samples["input"]}]
            return {"channels": CHANNELS} if "/stream" in self.path else {}
        names = set(kind.__struct_fields__)
        # These would narrow a search to nothing, or say one thing twice.
        names -= {"name"} if not self.path.startswith("/admin") else set()
        names -= {"checkpoint"} if "checkpoint_id" in names else set()
        names -= {"checkpoint_id"} if "/runs" in self.path else set()
        names -= {"thread_id"} if "/crons/" in self.path else set()
        samples = world.samples | ({"assistant_id": world.agent} if self.command else {})
        samples |= {"namespace": []} if self.method == "PUT" else {}
        return {name: samples[name] for name in sorted(names) if name in samples}


def _probes():
    for dialect, endpoints in TABLES:
        prefix = PREFIXES[dialect is not SPEC]
        for one in endpoints:
            path = prefix + one.path
            yield Probe(f"{one.method} {path}", one.access, one.method, path, one.body, one.query, frees=one.frees)
    for name, method in COMMANDS.items():
        yield Probe(name, method.access, "POST", "/threads/{thread_id}/commands", method.params, command=name)


PROBES = list(_probes())
TENANT_PROBES = [probe for probe in PROBES if probe.access in (Access.READ, Access.WRITE)]


async def each(probes, attempt):
    """The outcome of `attempt(probe)` for each probe, by name. Several go at once."""
    turns = asyncio.Semaphore(8)

    async def take_turn(probe):
        async with turns:
            return probe.name, await attempt(probe)

    return dict(await asyncio.gather(*map(take_turn, probes)))
