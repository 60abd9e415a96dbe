"""A model provider on loopback that speaks OpenAI's streaming chat completions, and misbehaves on request.

    with Provider() as provider:
        gate = Gate()
        provider.script(calls(weather={"city": "Oslo"}), [text("Rain "), gate, text("today."), finish()])

A reply is a `Status`, or a list of chunks, raw bytes, pauses in seconds, `Gate`s and `DROP`. The server has a
thread of its own, so it keeps answering while a test blocks.
"""

import asyncio
import json
import re
import threading
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web

DROP = object()
"""Breaks the connection."""


class Gate(threading.Event):
    """Holds a reply until it is set."""


@dataclass
class Status:
    code: int
    message: str = "failed"
    headers: dict = field(default_factory=dict)


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def text(content):
    return chunk(content=content)


def fragment(name=None, arguments="", **fields):
    """Part of a tool call. `fields` are its `index`, `id` and so on."""
    function = {"arguments": arguments} | ({"name": name} if name else {})
    return chunk(tool_calls=[{"type": "function", "function": function, **fields}])


def finish(reason="stop"):
    return chunk(reason)


def usage(prompt, completion):
    counts = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
    return {"choices": [], "usage": counts}


def says(answer):
    """A whole reply, a word at a time."""
    return [*map(text, re.findall(r"\S+\s*", answer)), finish(), usage(10, len(answer.split()))]


def calls(*pairs, **tools):
    """A whole reply that calls tools, given as `(name, arguments)` or as keywords."""
    chunks = []
    for index, (name, args) in enumerate([*pairs, *tools.items()]):
        arguments = json.dumps(args)
        chunks.append(fragment(name, arguments[:3], index=index, id=f"call_{index}"))
        chunks.append(fragment(None, arguments[3:], index=index))
    return [*chunks, finish("tool_calls")]


class Provider:
    """Answers with its script, and after that with `respond(request)`."""

    def __init__(self, respond=None):
        self.respond = respond
        self.requests = []
        self.headers = []
        self.peers = set()
        self.streaming = 0
        """How many replies are being written now."""
        self._script = deque()

    def script(self, *replies):
        """Forget earlier requests, and give these replies next."""
        self.requests, self.headers, self.peers = [], [], set()
        self._script = deque(replies)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=64 << 20)
        app.router.add_post("/v1/chat/completions", self._complete)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._runner.setup())
        self._run(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    def __exit__(self, *error):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _complete(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        self.peers.add(request.transport.get_extra_info("peername"))
        if self._script:
            reply = self._script.popleft()
        else:
            reply = self.respond(body) if self.respond else Status(400, "the script has run out")
        if isinstance(reply, Status):
            return web.json_response({"error": {"message": reply.message}}, status=reply.code, headers=reply.headers)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        self.streaming += 1
        try:
            await response.prepare(request)
            await self._write(reply, body["model"], response, request.transport)
        finally:
            self.streaming -= 1
        return response

    async def _write(self, reply, model, response, transport):
        envelope = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": model}
        finished = False
        for item in reply:
            if item is DROP:
                transport.close()
                return
            if isinstance(item, Gate):
                while not item.is_set():
                    await asyncio.sleep(0.005)
            elif isinstance(item, int | float):
                await asyncio.sleep(item)
            elif isinstance(item, bytes):
                await response.write(item)
            else:
                finished = finished or any(choice["finish_reason"] for choice in item.get("choices", ()))
                await response.write(f"data: {json.dumps(envelope | item)}\n\n".encode())
        await response.write_eof(b"data: [DONE]\n\n" if finished else b"")
