"""One thread, as a client drives it."""

import contextlib

from tests.support import wire


class Conversation:
    def __init__(self, http, socket, thread):
        self.http = http
        self.socket = socket
        self.thread = thread
        self.path = f"/threads/{thread}"
        self.run_id = None

    async def start(self, agent, given, **params):
        """Text is sent as a message."""
        given = wire.say(given) if isinstance(given, str) else given
        self.run_id = (await self.socket.result("run.start", assistantId=agent, input=given, **params))["runId"]

    async def run(self, agent, given, ending="completed", **params):
        await self.start(agent, given, **params)
        return await self.ended(ending)

    async def respond(self, question, response, **params):
        asked = {"namespace": question["params"]["namespace"], "interruptId": wire.data(question)["interruptId"]}
        await self.socket.result("input.respond", **asked, response=response, **params)
        self.run_id = (await self.http.get(f"{self.path}/runs")).json()[0]["run_id"]

    async def answer(self, question, response, ending="completed", **params):
        await self.respond(question, response, **params)
        return await self.ended(ending)

    async def ended(self, ending="completed"):
        events = await self.socket.until()
        assert wire.data(events[-1])["event"] == ending, events[-1]
        return events

    async def cancel(self, action="interrupt"):
        await self.socket.result("run.cancel", action=action)
        return await self.ended("interrupted")

    async def values(self):
        return (await self.socket.result("state.get"))["values"]

    async def texts(self):
        return [message["content"] for message in (await self.values())["messages"]]

    async def state(self):
        """As LangGraph's SDKs read it."""
        return (await self.http.get(f"{self.path}/state")).json()

    async def history(self):
        """Oldest first."""
        return (await self.http.get(f"{self.path}/history", params={"limit": 1000})).json()[::-1]

    async def patch(self, **body):
        return await self.http.patch(self.path, json=body)


@contextlib.asynccontextmanager
async def converse(stack, thread=None, headers=None, channels=wire.CHANNELS):
    thread = thread or wire.new_thread()
    async with (
        wire.api(stack.gateway, headers) as http,
        wire.open_socket(stack.gateway, thread, headers=headers) as socket,
    ):
        await socket.subscribe(channels)
        yield Conversation(http, socket, thread)


def on(channel, events, kind=None):
    """The data of a channel's events, or of those of one kind."""
    found = [wire.data(event) for event in events if event["method"] == channel]
    return [data for data in found if kind in (None, data.get("event"))]


def questions(events):
    return [event for event in events if event["method"] == "input.requested"]


def error_of(events):
    return wire.data(events[-1])["error"]
