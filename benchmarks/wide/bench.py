"""Making requests, and keeping what each one cost."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp

from benchmarks.wide.meter import Cost, Meter
from threadwire.client import Client
from threadwire.protocol.codec import decode, encode

SPEC, SDK = "", "/langgraph"
KEPT_BYTES = 1 << 25
"""Of a longer answer, only the length is kept."""


class Bench:
    def __init__(
        self, http: aiohttp.ClientSession, client: Client, meter: Meter, report: Callable[[str, Cost], None], only: str
    ) -> None:
        self.http = http
        self.client = client
        self.subject = ""
        """What the operations now act on."""
        self.ids: dict[str, str] = {}
        """What fills the blanks in a route."""
        self._meter = meter
        self._report = report
        self._only = re.compile(only)

    async def time(self, name: str, operation: Callable[[], Awaitable[int]], *, needed: bool = False) -> None:
        """One that later ones have `needed` runs even if it is not asked for."""
        if self._only.search(name := f"{self.subject}: {name}"):
            self._report(name, await self._meter.measure(operation))
        elif needed:
            await operation()

    async def request(
        self, dialect: str, route: str, body: Any = None, note: str = "", *, keep: str = "", refusable: bool = False
    ) -> None:
        """`keep` names an id in the answer, for later routes. A `refusable` request may be too large."""
        method, path = route.split()
        data, answer = None if body is None else encode(body), bytearray()

        async def send() -> int:
            size = 0
            async with self.http.request(method, dialect + path.format_map(self.ids), data=data) as response:
                if not response.ok and not (refusable and response.status == 413):
                    raise RuntimeError(f"{route}: {response.status} {await response.text():.300}")
                async for chunk in response.content.iter_any():
                    size += len(chunk)
                    answer.extend(chunk if size < KEPT_BYTES else b"")
            if answer.startswith((b'{"type":"error"', b'{"__error__"')) or re.search(_FAILED, answer[-2000:]):
                raise RuntimeError(f"{route}: {answer[-300:]!r}")
            return size

        await self.time(
            f"{method} {dialect}{path} {note}".strip(), send, needed=bool(keep) or (method != "GET" and not note)
        )
        if keep:
            self.ids[keep] = decode(answer)[keep]

    async def follow(self, dialect: str, route: str, body: Any, ending: bytes) -> None:
        """Read a thread's server-sent events from its start, until they match `ending`."""
        method, path = route.split()

        async def read() -> int:
            size, tail, url = 0, b"", dialect + path.format_map(self.ids)
            async with self.http.request(method, url, json=body, headers={"last-event-id": "0"}) as response:
                response.raise_for_status()
                async for chunk in response.content.iter_any():
                    size, tail = size + len(chunk), (tail + chunk[-500:])[-500:]
                    if re.search(ending, tail):
                        return size
            raise RuntimeError(f"{route} ended early")

        await self.time(f"{method} {dialect}{path}", read)

    async def command(self, method: str, note: str = "", **params: Any) -> None:
        body = {"id": 1, "method": method, "params": params}
        await self.request(SPEC, "POST /threads/{thread_id}/commands", body, f"{method} {note}")

    async def call(self, name: str, call: Callable[[], Awaitable[object]]) -> None:
        """A call of the Python client's."""

        async def run() -> int:
            await call()
            return 0

        await self.time(f"client {name}", run)

    async def watch(self, dialect: str, note: str, channels: list[str], start: Any = None, **params: Any) -> None:
        """Subscribe on a WebSocket, send `run.start` if given its input, and read until a run has ended."""

        async def follow() -> int:
            size, path = 0, f"{dialect}/threads/{self.ids['thread_id']}/stream"
            async with self.http.ws_connect(path, max_msg_size=0) as socket:
                if start:
                    await socket.send_json({"id": 1, "method": "run.start", "params": start})
                    params["since"] = (await socket.receive_json())["meta"][_APPLIED[dialect]]
                subscription = {"channels": [*channels, "lifecycle"], **params}
                await socket.send_json({"id": 2, "method": "subscription.subscribe", "params": subscription})
                async for frame in socket:
                    size += len(frame.data)
                    if '"method":"lifecycle","params":{"namespace":[]' in frame.data[:300]:
                        status = decode(frame.data)["params"]["data"]
                        if status["event"] == "completed":
                            return size
                        if status["event"] != "running":
                            break
            raise RuntimeError(f"{note}: {frame.data!r:.300}")

        await self.time(f"WebSocket {dialect} {note}", follow, needed=bool(start))


_FAILED = rb'event: error\n|"event":"failed"'
_APPLIED = {SPEC: "appliedThroughSeq", SDK: "applied_through_seq"}
