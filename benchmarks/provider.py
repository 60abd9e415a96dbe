"""A paced, OpenAI-compatible model provider on loopback: `python -m benchmarks.provider PORT`.

It follows token_graph.py's contract. With "together=N" in the prompt, it answers nobody until N requests are open.
"""

import asyncio
import contextlib
import sys
import time

import uvloop
from aiohttp import web

from threadwire.cli.service import raise_open_file_limit

CHUNK = (
    b'data: {"id":"chatcmpl-benchmark","object":"chat.completion.chunk","created":1700000000,"model":"paced",'
    b'"system_fingerprint":"fp_0","choices":[{"index":0,"delta":%b,"logprobs":null,"finish_reason":%b}]}\n\n'
)


class Provider:
    def __init__(self) -> None:
        self._barriers: dict[int, asyncio.Barrier] = {}

    async def complete(self, request: web.Request) -> web.StreamResponse:
        prompt = (await request.json())["messages"][-1]["content"]
        order = {name: int(number) for name, number in (pair.split("=") for pair in prompt.split())}
        await self._barriers.setdefault(order["together"], asyncio.Barrier(order["together"])).wait()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            await response.write(CHUNK % (b'{"role":"assistant","content":""}', b"null"))
            began = time.monotonic()
            for index in range(order["tokens"]):
                if order["rate"]:
                    await asyncio.sleep(began + index / order["rate"] - time.monotonic())
                await response.write(CHUNK % (b'{"content":"%d:%.6f "}' % (index, time.time()), b"null"))
            await response.write_eof(CHUNK % (b"{}", b'"stop"') + b"data: [DONE]\n\n")
        return response


async def ok(request: web.Request) -> web.Response:
    return web.Response()


if __name__ == "__main__":
    raise_open_file_limit()
    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", Provider().complete), web.get("/ok", ok)])
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        backlog=4096,
        access_log=None,
        handler_cancellation=True,
        loop=uvloop.new_event_loop(),
    )
