"""A loopback server that takes webhooks."""

import asyncio
import contextlib
import json
import re

from aiohttp import web

from tests.support.stack import ROOT
from tests.support.waiting import TIMEOUT

HANG = None


class Received:
    def __init__(self, request, body):
        self.path = request.path_qs
        self.headers = request.headers
        self.body = body
        self.json = json.loads(body)

    def is_signed_by(self, secret):
        """By the function that the manual gives its readers."""
        example = {}
        exec(re.search(r"```python(.*?)```", (ROOT / "docs/rest.md").read_text(), re.DOTALL)[1], example)
        return example["is_genuine"](secret, self.headers, self.body)


class Receiver:
    """Answers with each of `statuses` in turn, and then with 204."""

    def __init__(self):
        self.statuses = []
        self.received = []
        self._unread = asyncio.Queue()

    async def next(self):
        async with asyncio.timeout(TIMEOUT):
            return await self._unread.get()

    async def handle(self, request):
        self.received.append(Received(request, await request.read()))
        self._unread.put_nowait(self.received[-1])
        status = self.statuses.pop(0) if self.statuses else 204
        if status is HANG:
            await asyncio.Future()
        return web.Response(status=status, headers={"location": "/elsewhere"})


@contextlib.asynccontextmanager
async def open_receiver():
    receiver = Receiver()
    runner = web.ServerRunner(web.Server(receiver.handle, handler_cancellation=True), shutdown_timeout=0.01)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        receiver.port = runner.addresses[0][1]
        receiver.url = f"http://127.0.0.1:{receiver.port}/hook?token=1"
        yield receiver
    finally:
        await runner.cleanup()
