"""Bare clients that show exactly what is on the wire."""

import asyncio
import contextlib
import itertools
import json
import uuid

import httpx
from websockets.asyncio.client import connect

from tests.support.waiting import TIMEOUT

CHANNELS = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"]
SPEC_PATH = "stream"
SDK_PATH = "stream/events"


def new_thread():
    return str(uuid.uuid4())


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def data(event):
    return event["params"]["data"]


def event_id(event):
    return event.get("eventId") or event.get("event_id")


def is_terminal(event):
    is_root_lifecycle = event["method"] == "lifecycle" and not event["params"]["namespace"]
    return is_root_lifecycle and data(event)["event"] in ("completed", "failed", "interrupted")


def is_token(event):
    return event["method"] == "messages" and data(event).get("delta", {}).get("type") == "text-delta"


def is_notice(event, name):
    return event["method"] == "custom" and data(event).get("name") == f"threadwire.{name}"


def streamed_text(events):
    return "".join(data(event)["delta"]["text"] for event in events if is_token(event))


def api(gateway, headers=None):
    """An HTTP client for `async with`. Without `verify=False` it would spend 20 ms loading certificates."""
    return httpx.AsyncClient(base_url=gateway.url, headers=headers, timeout=TIMEOUT, verify=False, trust_env=False)


async def post_command(http, thread, method, **params):
    """The whole reply to a command sent over HTTP."""
    response = await http.post(f"/threads/{thread}/commands", json={"id": 1, "method": method, "params": params})
    assert response.status_code == 200, response.text
    return response.json()


class Events:
    async def until(self, wanted=is_terminal):
        """The events up to and including the first wanted one."""
        events = [await self.event()]
        while not wanted(events[-1]):
            events.append(await self.event())
        return events


class Socket(Events):
    def __init__(self, websocket):
        self.websocket = websocket
        self._ids = itertools.count(1)
        self._held = []

    async def frame(self, wanted=lambda frame: True):
        """The first wanted frame. Others are held for later calls."""
        for index, frame in enumerate(self._held):
            if wanted(frame):
                return self._held.pop(index)
        async with asyncio.timeout(TIMEOUT):
            while not wanted(frame := json.loads(await self.websocket.recv())):
                self._held.append(frame)
        return frame

    async def event(self):
        return await self.frame(lambda frame: frame["type"] == "event")

    async def command(self, method, **params):
        """The whole reply."""
        number = next(self._ids)
        await self.websocket.send(json.dumps({"id": number, "method": method, "params": params}))
        return await self.frame(lambda frame: frame.get("id") == number)

    async def result(self, method, **params):
        reply = await self.command(method, **params)
        assert reply["type"] == "success", reply
        return reply["result"]

    async def subscribe(self, channels=CHANNELS, **params):
        return await self.result("subscription.subscribe", channels=channels, **params)

    async def start(self, agent, text, **params):
        """Send a message, and return the run's id."""
        return (await self.result("run.start", assistantId=agent, input=say(text), **params))["runId"]


class Sse(Events):
    def __init__(self, response):
        self.response = response
        self._lines = response.aiter_lines()

    async def block(self):
        """The fields of the next event, or None at the end. A comment's text is under the empty name."""
        fields = {}
        async with asyncio.timeout(TIMEOUT):
            async for line in self._lines:
                if not line:
                    return fields
                name, _, value = line.partition(":")
                fields[name] = value.removeprefix(" ")
        return None

    async def event(self):
        while "data" not in (block := await self.block()):
            pass
        return json.loads(block["data"])


@contextlib.asynccontextmanager
async def open_socket(gateway, thread, path=SPEC_PATH, headers=None, **options):
    url = f"{gateway.ws_url}/threads/{thread}/{path}"
    options = {"max_size": None, "proxy": None, "open_timeout": TIMEOUT, "close_timeout": 0.1} | options
    async with connect(url, additional_headers=headers, **options) as websocket:
        yield Socket(websocket)


@contextlib.asynccontextmanager
async def open_sse(gateway, thread, path=SPEC_PATH, headers=None, channels=CHANNELS, **params):
    body = {"channels": channels, **params}
    async with api(gateway, headers) as http, http.stream("POST", f"/threads/{thread}/{path}", json=body) as response:
        assert response.status_code == 200, await response.aread()
        yield Sse(response)


@contextlib.asynccontextmanager
async def watch(transport, gateway, thread, path=SPEC_PATH, headers=None, **params):
    """One subscription, over "ws" or "sse"."""
    if transport == "sse":
        async with open_sse(gateway, thread, path, headers, **params) as stream:
            yield stream
    else:
        async with open_socket(gateway, thread, path, headers) as socket:
            await socket.subscribe(**params)
            yield socket
