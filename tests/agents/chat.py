"""One thread, driven over a WebSocket as the specification spells it."""

import asyncio
import itertools
import json
import uuid

from websockets.asyncio.client import connect

from tests.support.waiting import wait_until

CHANNELS = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"]


def says(text):
    return {"messages": [{"role": "user", "content": text}]}


class Chat:
    def __init__(self, stack, agent, thread_id=None):
        self.agent = agent
        self.thread_id = thread_id or str(uuid.uuid4())
        self.events = []
        self._url = f"{stack.ws_url}/threads/{self.thread_id}/stream"
        self._ids = itertools.count(1)
        self._replies = {}

    async def __aenter__(self):
        self._socket = await connect(self._url, proxy=None, max_size=None)
        self._reader = asyncio.create_task(self._read())
        await self.command("subscription.subscribe", channels=CHANNELS)
        return self

    async def __aexit__(self, *error):
        self._reader.cancel()
        await self._socket.close()

    async def _read(self):
        async for text in self._socket:
            frame = json.loads(text)
            if frame["type"] == "event":
                self.events.append(frame)
            else:
                self._replies[frame["id"]] = frame

    async def attempt(self, method, **params):
        """The reply to a command, whether it succeeds or not."""
        number = next(self._ids)
        await self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        return await wait_until(lambda: self._replies.get(number), f"the reply to {method}")

    async def command(self, method, **params):
        reply = await self.attempt(method, **params)
        assert reply["type"] == "success", reply
        return reply["result"]

    async def start(self, run_input, **params):
        self.events.clear()
        run_input = says(run_input) if isinstance(run_input, str) else run_input
        return await self.command("run.start", assistantId=self.agent, input=run_input, **params)

    async def run(self, run_input, **params):
        await self.start(run_input, **params)
        return await self.ending()

    async def respond(self, question, response, **params):
        self.events.clear()
        await self.command("input.respond", **self.answer(question, response), **params)
        return await self.ending()

    @staticmethod
    def answer(question, response):
        return {"namespace": question["namespace"], "interruptId": question["interruptId"], "response": response}

    async def ending(self):
        """The status that ends the run."""

        def last():
            statuses = [data["event"] for data in self.data("lifecycle")]
            return "running" in statuses and statuses[-1] != "running" and statuses[-1]

        return await wait_until(last, "the end of the run")

    def data(self, method, namespace=()):
        return [
            event["params"]["data"]
            for event in self.events
            if event["method"] == method and event["params"]["namespace"] == list(namespace)
        ]

    def text(self, namespace=()):
        return "".join(data.get("delta", {}).get("text", "") for data in self.data("messages", namespace))

    @property
    def error(self):
        return self.data("lifecycle")[-1].get("error")

    @property
    def questions(self):
        asked = [event["params"] for event in self.events if event["method"] == "input.requested"]
        return [{"namespace": params["namespace"], **params["data"]} for params in asked]

    async def state(self, namespace=()):
        return (await self.command("state.get", namespace=namespace))["values"]

    async def transcript(self):
        return [(message["role"], message["content"]) for message in (await self.state())["messages"]]
