"""A client that does only what the docs ask of one: resume from the last event id, and repeat with the same key."""

import asyncio
import contextlib
import json

import aiohttp

from tests.faults.errands import Errand
from tests.support.waiting import TIMEOUT, wait_until
from tests.support.wire import CHANNELS, data, is_notice, is_terminal, is_token, new_thread, say

BROKEN = (aiohttp.ClientError, OSError)
RETRYABLE = (502, 503, 504, 507)


class Client:
    """Follows one thread at `url`, over "ws" or "sse", for as long as its `async with` block lasts."""

    def __init__(self, url, agent="native", transport="ws", thread=None, key=None, cursor=None, patience=TIMEOUT):
        self.thread = thread or new_thread()
        self.events = []
        self.runs = {}
        """The errand of each accepted run, by the run's id."""
        self.connections = 0
        self.close_codes = []
        self._url = url
        self._agent = agent
        self._transport = transport
        self._headers = {"X-Api-Key": key} if key else {}
        self._patience = patience
        self._cursor = cursor or {"since": 0}
        self._endings = {}

    async def __aenter__(self):
        self.http = aiohttp.ClientSession(self._url, headers=self._headers, timeout=aiohttp.ClientTimeout(total=None))
        self._following = asyncio.create_task(self._follow())
        await self.until(lambda: self.connections, "a subscription")
        return self

    async def __aexit__(self, *error):
        self._following.cancel()
        await asyncio.wait([self._following])
        await self.http.close()

    async def until(self, condition, what=None):
        def check():
            if self._following.done():
                self._following.result()
            return condition()

        return await wait_until(check, f"{what or condition} on thread {self.thread}", self._patience)

    async def request(self, method, path, body=None, headers=None):
        """The JSON of the first reply that is not a passing failure."""
        async with asyncio.timeout(self._patience):
            while True:
                with contextlib.suppress(*BROKEN):
                    async with self.http.request(method, path, json=body, headers=headers) as response:
                        text = await response.text()
                    if response.status not in RETRYABLE:
                        assert response.ok, f"{method} {path} gave {response.status}: {text}"
                        return json.loads(text or "null")
                await asyncio.sleep(0.1)

    async def start(self, errand: Errand, **fields):
        body = {"agent_id": self._agent, "input": say(errand.text), "if_not_exists": "create", **fields}
        run = await self.request("POST", f"/threads/{self.thread}/runs", body, {"Idempotency-Key": errand.name})
        self.runs[run["run_id"]] = errand
        return run["run_id"]

    async def ending(self, run_id):
        """The run, once its terminal event has come."""
        await self.until(lambda: run_id in self._endings, f"the end of run {run_id}")
        return await self.request("GET", f"/runs/{run_id}")

    async def hear(self, errand, step):
        """Wait until the message of that step has begun."""
        await self.until(lambda: any(is_token(e) and _text(e) == errand.words(step)[0] for e in self.events), "tokens")

    def notices(self, name):
        return [data(event)["payload"] for event in self.events if is_notice(event, name)]

    async def stored(self):
        return (await self.request("GET", f"/threads/{self.thread}"))["messages"]

    async def verify(self):
        """Wait for every run, then check that all succeeded, and that nothing was lost or doubled."""
        for run_id in self.runs:
            run = await self.ending(run_id)
            assert run["status"] == "success", run
        stored = await self.stored()
        expected = [message for errand in self.runs.values() for message in errand.transcript()]
        assert [(message["role"], message["content"]) for message in stored] == expected

        assert not self.notices("gap")
        assert [event["seq"] for event in self.events] == list(range(1, len(self.events) + 1))
        assert [event["runId"] for event in self.events if is_terminal(event)] == list(self.runs)
        said = [(message["id"], message["content"]) for message in stored if message["role"] == "assistant"]
        assert self.messages() == said, f"{self.messages()} were streamed, and {said} stored"
        assert [data(event) for event in self.events if event["method"] == "values"][-1]["messages"] == stored
        assert self._finished_calls() == _results(stored)

    def messages(self):
        """The ids and texts of the agent's messages, put together from tokens, less those that were declared void."""
        texts, unfinished = {}, None
        for event in self.events:
            if event["method"] != "messages":
                continue
            message_id, kind = data(event)["messageId"], data(event)["event"]
            if kind == "message-start":
                assert unfinished is None, f"{message_id} began before {unfinished} was closed"
                assert message_id not in texts, f"{message_id} was streamed twice"
                unfinished = message_id
                if data(event)["role"] == "ai":
                    texts[message_id] = ""
            elif is_token(event) and message_id in texts:
                texts[message_id] += _text(event)
            elif kind in ("message-finish", "error"):
                unfinished = None
                if kind == "error":
                    texts.pop(message_id, None)
        assert unfinished is None
        return list(texts.items())

    def _finished_calls(self):
        finished, saved = set(), set()
        for event in self.events:
            if event["method"] == "values":
                saved |= _results(data(event)["messages"])
            elif event["method"] == "tools":
                call_id = data(event)["toolCallId"]
                assert call_id not in saved, f"{data(event)} came after the call's result had been saved"
                finished |= {call_id} if data(event)["event"] == "tool-finished" else set()
        return finished

    async def _follow(self):
        while True:
            with contextlib.suppress(*BROKEN):
                await (self._read_socket() if self._transport == "ws" else self._read_sse())
            await asyncio.sleep(0.1)

    async def _read_socket(self):
        async with self.http.ws_connect(f"/threads/{self.thread}/stream", max_msg_size=0) as socket:
            params = {"channels": CHANNELS, **self._cursor}
            await socket.send_json({"id": 1, "method": "subscription.subscribe", "params": params})
            async for message in socket:
                frame = message.json() if message.type is aiohttp.WSMsgType.TEXT else {"type": "error"}
                if frame["type"] == "event":
                    self._take(frame)
                self.connections += frame["type"] == "success"
        self.close_codes.append(socket.close_code)

    async def _read_sse(self):
        body = {"channels": CHANNELS, **self._cursor}
        async with self.http.post(f"/threads/{self.thread}/stream", json=body, read_bufsize=1 << 22) as response:
            if response.status in RETRYABLE:
                return
            assert response.ok, await response.text()
            self.connections += 1
            async for line in response.content:
                if line.startswith(b"data: ") and line.endswith(b"\n"):
                    self._take(json.loads(line[6:]))
            raise AssertionError("a thread's stream ended cleanly, which clients take as final")

    def _take(self, event):
        self.events.append(event)
        if "eventId" in event:
            self._cursor = {"lastEventId": event["eventId"]}
        if is_terminal(event):
            self._endings[event["runId"]] = event


@contextlib.asynccontextmanager
async def crowd(count, url, agent="native", **options):
    """Clients on threads of their own, every other one over SSE."""
    async with contextlib.AsyncExitStack() as stack:
        clients = [Client(url, agent, ("ws", "sse")[number % 2], **options) for number in range(count)]
        yield [await stack.enter_async_context(client) for client in clients]


def metered_key(stack):
    """A key of a tenant that has every quota, so that each is counted in Redis, though none is ever reached."""
    quotas = ["requests-per-minute", "connections", "unfinished-runs", "tokens-per-day", "stored-bytes"]
    created = stack.cli("tenants", "create", "metered", *(f"--{quota}=1000000000" for quota in quotas))
    assert created.returncode == 0, created.stderr
    return stack.cli("keys", "create", "--tenant", "metered").stdout.strip()


def _text(event):
    return data(event)["delta"]["text"]


def _results(messages):
    return {message["tool_call_id"] for message in messages if message["role"] == "tool"}
