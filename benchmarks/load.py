"""A load driver for any server of Agent Protocol's streams on this machine.

    python -m benchmarks.load chat --url http://127.0.0.1:8000 --agent tokens --pids 101,102

The agent must follow token_graph.py's contract. Every watcher checks every token, and `faulty_streams` counts those
with a loss, repeat, reorder or stall. Prints one line of JSON.
"""

import argparse
import asyncio
import contextlib
import gc
import json
import random
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass, replace
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec
import psutil
import uvloop

from benchmarks.token_agent import Tokens
from threadwire import Message, TextDelta
from threadwire.cli.service import raise_open_file_limit

CONVERSATION_SECONDS = 180


class Delta(msgspec.Struct, gc=False):
    text: str = ""


class Data(msgspec.Struct, gc=False):
    event: str = ""
    delta: Delta | None = None


class Params(msgspec.Struct, gc=False):
    data: Data
    namespace: tuple[str, ...] = ()


class Frame(msgspec.Struct, gc=False):
    """Only what the driver reads, since it shares the machine with the server."""

    type: str = ""
    params: Params | None = None


Frames = AsyncIterator[Frame]
decode = msgspec.json.Decoder(Frame).decode


@dataclass(frozen=True)
class Shape:
    threads: int = 1
    watchers: int = 1
    turns: int = 1
    tokens: int = 5
    rate: int = 0
    """Tokens a second in each run; 0 is unpaced."""
    seconds: float = 0
    """Each user begins one conversation after another for this long."""
    together: bool = False
    """The model provider answers only once every thread's run is waiting on it."""
    timeout: float = 60
    """Seconds after which a turn counts as stalled."""


SHAPES = {
    # One user at a time: time to first token.
    "first": Shape(seconds=2, timeout=6),
    # Many short runs: the fixed cost of a run.
    "turns": Shape(threads=16, seconds=3, timeout=6),
    # Unpaced: the most tokens a second.
    "burst": Shape(threads=8, tokens=2000, seconds=1),
    # Models' real pace: the cost and delay of a token.
    "chat": Shape(threads=20, tokens=250, rate=50, timeout=40),
    # One long conversation: how a turn's cost grows.
    "long": Shape(turns=200, tokens=20),
    # One thread, many watchers: the cost of a delivery.
    "fanout": Shape(watchers=1000, tokens=250, rate=50),
    # Tokens from a provider, over HTTP: the whole path's cost.
    "model": Shape(threads=20, tokens=250, rate=50, timeout=40),
    # Runs that all wait on a provider at once.
    "waiting": Shape(threads=1000, together=True),
}


@dataclass(frozen=True)
class Target:
    url: str
    agent: str = "tokens"
    key: str | None = None
    pids: tuple[int, ...] = ()
    """Every server-side process, whose CPU time is counted with their children's."""
    relay: bool = False
    """A bare pub/sub relay, to which the driver publishes the tokens itself."""


class Refused(Exception):
    """The server would not start a run."""


class Load:
    def __init__(self, http: aiohttp.ClientSession, target: Target, transport: str, shape: Shape):
        self.http, self.target, self.transport, self.shape = http, target, transport, shape
        self.delays: list[float] = []
        self.first_tokens: list[float] = []
        self.turn_times: list[float] = []
        self.stream_rates: list[float] = []
        self.faults: list[str] = []
        self.streaming = self.most_streaming = 0
        self.conversation_times: list[float] = []
        self.last_ending = 0.0

    async def user(self) -> None:
        if self.shape.rate:  # Real users are out of step, so their tokens do not share one tick.
            await asyncio.sleep(random.random() / 2)
        until = time.monotonic() + self.shape.seconds
        while True:
            try:
                async with asyncio.timeout(CONVERSATION_SECONDS):
                    await self.converse()
            except aiohttp.ClientResponseError as error:
                self.faults.append(f"HTTP {error.status}")
            except (aiohttp.ClientError, OSError, Refused) as error:
                self.faults.append(f"{type(error).__name__}: {error}")
            if time.monotonic() >= until:
                return

    async def converse(self) -> None:
        opened = time.monotonic()
        thread = await self.create_thread()
        async with contextlib.AsyncExitStack() as stack:
            streams = [await stack.enter_async_context(self.watch(thread)) for _ in range(self.shape.watchers)]
            for _ in range(self.shape.turns):
                began = time.time()
                reads = [asyncio.create_task(self.read_turn(stream, began)) for stream in streams]
                try:
                    await self.start_run(thread)
                    done, stalled = await asyncio.wait(reads, timeout=self.shape.timeout)
                finally:
                    for read in reads:
                        read.cancel()
                if broken := ["stalled"] * len(stalled) + [str(read.exception()) for read in done if read.exception()]:
                    self.faults += broken
                    return
                self.turn_times.append(time.time() - began)
        self.last_ending = time.monotonic()
        self.conversation_times.append(self.last_ending - opened)

    async def read_turn(self, frames: Frames, began: float) -> None:
        expected, in_order, first, now = 0, True, began, began
        async for frame in frames:
            if not frame.params:
                continue
            data = frame.params.data
            if data.delta:
                now = time.time()
                for token in data.delta.text.split():
                    index, sent = token.split(":")
                    in_order &= int(index) == expected
                    if not expected:
                        first = now
                        self.first_tokens.append(now - began)
                        self.streaming += 1
                        self.most_streaming = max(self.most_streaming, self.streaming)
                    expected += 1
                    self.delays.append(now - float(sent))
            elif data.event in ("completed", "failed") and not frame.params.namespace:
                if not (in_order and expected == self.shape.tokens and data.event == "completed"):
                    order = "in order" if in_order else "out of order"
                    self.faults.append(f"{data.event} after {expected} of {self.shape.tokens} tokens, {order}")
                self.streaming -= bool(expected)
                if now > first:
                    self.stream_rates.append((expected - 1) / (now - first))
                return
        raise EOFError(f"closed after {expected} of {self.shape.tokens} tokens")

    async def create_thread(self) -> str:
        thread = str(uuid.uuid4())
        async with self.http.post(f"{self.target.url}/threads", json={"thread_id": thread}) as reply:
            reply.raise_for_status()
        return thread

    @contextlib.asynccontextmanager
    async def watch(self, thread: str) -> AsyncIterator[Frames]:
        url = f"{self.target.url}/threads/{thread}/stream/events"
        wanted = {"channels": ["messages", "lifecycle"]}
        if self.transport == "ws":
            async with self.http.ws_connect(url, max_msg_size=0) as socket:
                await socket.send_json({"id": 1, "method": "subscription.subscribe", "params": wanted})
                yield (decode(frame.data) async for frame in socket)
        else:
            async with self.http.post(url, json=wanted, raise_for_status=True) as response:
                yield sse_frames(response)

    async def start_run(self, thread: str) -> None:
        params = {"assistant_id": self.target.agent, "input": {"messages": [{"role": "user", "content": self.prompt}]}}
        command = {"id": 2, "method": "run.start", "params": params}
        async with self.http.post(f"{self.target.url}/threads/{thread}/commands", json=command) as reply:
            answer = await reply.text()
        if reply.status != 200 or decode(answer).type != "success":
            raise Refused(f"run.start was refused: {answer[:300]}")

    @property
    def prompt(self) -> str:
        shape = self.shape
        return f"tokens={shape.tokens} rate={shape.rate} together={shape.threads if shape.together else 1}"


class RelayLoad(Load):
    """The same frames through Nchan. Their publisher runs in the driver, so its CPU time is not counted."""

    async def create_thread(self) -> str:
        return str(uuid.uuid4())

    @contextlib.asynccontextmanager
    async def watch(self, thread: str) -> AsyncIterator[Frames]:
        url = f"{self.target.url}/watch/{thread}"
        if self.transport == "ws":
            async with self.http.ws_connect(url) as socket:
                yield (decode(frame.data) async for frame in socket)
        else:
            async with self.http.get(url, headers={"accept": "text/event-stream"}, raise_for_status=True) as response:
                yield sse_frames(response)

    async def start_run(self, thread: str) -> None:
        async with self.http.ws_connect(f"{self.target.url}/publish/{thread}") as socket:

            async def publish(method: str, **data: Any) -> None:
                params = {"namespace": [], "timestamp": int(time.time() * 1000), "data": data}
                await socket.send_json({"type": "event", "seq": 1, "method": method, "params": params})

            async for event in Tokens().stream([Message("user", self.prompt)]):
                if isinstance(event, TextDelta):
                    delta = {"type": "text-delta", "text": event.text}
                    await publish("messages", event="content-block-delta", index=0, delta=delta)
            await publish("lifecycle", event="completed")


async def sse_frames(response: aiohttp.ClientResponse) -> Frames:
    # aiohttp's own line reader costs more than the server spends on an event.
    rest = b""
    async for data in response.content.iter_any():
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                yield decode(line[5:])


def with_children(pids: tuple[int, ...]) -> set[psutil.Process]:
    return {member for root in map(psutil.Process, pids) for member in (root, *root.children(recursive=True))}


def cpu_seconds(pids: tuple[int, ...]) -> float:
    total = 0.0
    for process in with_children(pids):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def quantile(values: list[float], fraction: float, scale: float = 1e3) -> float | None:
    return round(sorted(values)[int(fraction * (len(values) - 1))] * scale, 2) if values else None


async def measure(target: Target, transport: str, shape: Shape) -> dict[str, Any]:
    if urlsplit(target.url).hostname not in ("127.0.0.1", "localhost", "::1"):
        raise SystemExit("load goes to loopback addresses only")
    raise_open_file_limit()
    kind = RelayLoad if target.relay else Load
    async with aiohttp.ClientSession(
        # uvicorn closes an idle connection after 5 s, which would now and then cross with a request.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
        # aiohttp would set a timer anew for every token.
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"authorization": f"Bearer {target.key}"} if target.key else None,
        read_bufsize=2**22,
    ) as http:
        await kind(http, target, transport, Shape()).user()  # Warms the server up.
        load = kind(http, target, transport, shape)
        cpu, began = cpu_seconds(target.pids), time.monotonic()
        gc.disable()  # The driver's pauses would count as the server's delay.
        try:
            await asyncio.gather(*(load.user() for _ in range(shape.threads)))
        finally:
            gc.enable()
        cpu = cpu_seconds(target.pids) - cpu
    # Rates leave out the wait for a stream that stalled, so a faulty run still shows the server's speed.
    wall = (load.last_ending or time.monotonic()) - began
    seconds_a_user = sum(load.conversation_times) / shape.threads or wall
    runs, deliveries = max(len(load.turn_times), 1), max(len(load.delays), 1)
    return {
        **asdict(shape),
        "faulty_streams": len(load.faults),
        "faults": dict(Counter(load.faults).most_common(5)),
        "runs": len(load.turn_times),
        "most_streaming": load.most_streaming,
        "cores": round(cpu / wall, 2),
        "runs_per_s": round(runs / seconds_a_user, 1),
        "deliveries_per_s": round(deliveries / wall),
        "cpu_ms_per_run": round(cpu / runs * 1e3, 2),
        "cpu_us_per_delivery": round(cpu / deliveries * 1e6, 1),
        "first_token_ms_p50": quantile(load.first_tokens, 0.5),
        "delay_ms_p50": quantile(load.delays, 0.5),
        "delay_ms_p99": quantile(load.delays, 0.99),
        "stream_tokens_per_s_p1": quantile(load.stream_rates, 0.01, scale=1),
        # Medians of the nine turns around the tenth, and of the last nine.
        "early_turn_ms": quantile(load.turn_times[5:14], 0.5),
        "late_turn_ms": quantile(load.turn_times[-9:], 0.5),
    }


def main() -> None:
    sizes = ("threads", "watchers", "turns", "tokens", "rate", "seconds", "timeout")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenario", choices=SHAPES)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--agent", default="tokens")
    parser.add_argument("--key", help="sent as a bearer token")
    parser.add_argument("--transport", choices=["ws", "sse"], default="ws")
    parser.add_argument("--pids", type=lambda text: tuple(map(int, text.split(","))), default=(), help="for CPU time")
    for name in sizes:
        parser.add_argument(f"--{name}", type=int)
    args = parser.parse_args()
    chosen = {name: getattr(args, name) for name in sizes if getattr(args, name) is not None}
    target = Target(args.url, args.agent, args.key, args.pids)
    shape = replace(SHAPES[args.scenario], **chosen)
    print(json.dumps(uvloop.run(measure(target, args.transport, shape))))


if __name__ == "__main__":
    main()
