"""What idle sockets cost one gateway, and whether they all recover when it is killed.

    python -m benchmarks.idle --sockets 10000

Each socket has a key, a thread of its own, and a subscription to every channel.
"""

import argparse
import asyncio
import json
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

import psutil
import uvloop
from redis import Redis
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from tests.support.stack import Stack
from tests.support.waiting import wait_until
from tests.support.wire import CHANNELS, event_id, is_terminal, new_thread, say, streamed_text
from threadwire.cli.service import raise_open_file_limit
from threadwire.protocol.ids import Scope
from threadwire.protocol.runs import RunSpec
from threadwire.storage import Storage

TENANT = "benchmark"
FEW = 10
TEXT = "one two three"
PATIENCE_SECONDS = 600


class Client:
    def __init__(self, stack: Stack, key: str) -> None:
        self.thread = new_thread()
        self.retries: list[str] = []
        self._url = f"{stack.ws_url}/threads/{self.thread}/stream"
        self._key = key
        self._last: dict[str, Any] = {}

    async def subscribe(self) -> None:
        self._subscription = (await self._open("subscription.subscribe", channels=CHANNELS))["subscriptionId"]

    async def resume(self) -> bool:
        """Reconnect, and say whether the turn that was missed arrives whole. Like any client, it retries."""
        cursor = {"lastEventId": event_id(self._last), "subscriptions": [self._subscription]}
        async with asyncio.timeout(PATIENCE_SECONDS):
            while True:
                try:
                    return (await self._open("subscription.reconnect", **cursor))["restored"] and await self.read_turn()
                except (WebSocketException, OSError) as error:
                    self.retries.append(type(error).__name__)
                    self.websocket.transport.abort()
                await asyncio.sleep(1)

    async def read_turn(self) -> bool:
        events = [await self._receive()]
        while not is_terminal(events[-1]):
            events.append(await self._receive())
        first, self._last = self._last.get("seq", 0) + 1, events[-1]
        in_order = [event["seq"] for event in events] == list(range(first, first + len(events)))
        return in_order and streamed_text(events) == TEXT

    async def _open(self, method: str, **params: Any) -> Any:
        options: dict[str, Any] = {"proxy": None, "ping_interval": None, "open_timeout": None}
        self.websocket = await connect(self._url, additional_headers={"x-api-key": self._key}, **options)
        await self.websocket.send(json.dumps({"id": 1, "method": method, "params": params}))
        return (await self._receive())["result"]

    async def _receive(self) -> Any:
        if (frame := json.loads(await self.websocket.recv()))["type"] == "error":
            raise ConnectionRefusedError(frame["message"])
        return frame


def batches(clients: list[Client], size: int = 100) -> Iterable[list[Client]]:
    return (clients[start : start + size] for start in range(0, len(clients), size))


async def measure(stack: Stack, sockets: int, seconds: float) -> dict[str, Any]:
    key = stack.cli("keys", "create", "--tenant", TENANT).stdout.strip()
    clients = [Client(stack, key) for _ in range(FEW + sockets)]

    def cpu_seconds() -> float:
        return sum(psutil.Process(stack.gateway.pid).cpu_times()[:2])

    async with Storage.open(stack.settings) as storage:
        runs = storage.tenant(Scope(TENANT)).runs

        async def start_turns(some: list[Client]) -> None:
            spec = RunSpec(agent_id="echo", input=say(TEXT))
            await asyncio.gather(*(runs.start(client.thread, spec, create_thread=True) for client in some))

        async def all_ended() -> bool:
            return (await storage.queue.outcomes()).get("success") == 2 * len(clients)

        async def settle(some: list[Client]) -> tuple[int, int]:
            """Have each client watch one turn. Gives the gateway's memory, and Redis's connections."""
            for batch in batches(some):
                await asyncio.gather(*(client.subscribe() for client in batch))
                await start_turns(batch)
                assert all(await asyncio.gather(*(client.read_turn() for client in batch)))
            with Redis.from_url(stack.redis_url) as redis:
                return psutil.Process(stack.gateway.pid).memory_info().rss, len(redis.client_list())

        memory_for_few, connections_for_few = await settle(clients[:FEW])
        memory, connections = await settle(clients[FEW:])
        # A gateway keeps what it last delivered for two seconds.
        await asyncio.sleep(min(seconds, 3))
        cpu_before = cpu_seconds()
        await asyncio.sleep(seconds)
        cpu = cpu_seconds() - cpu_before

        stack.gateway.kill()
        for batch in batches(clients):
            await start_turns(batch)
        await wait_until(all_ended, timeout=PATIENCE_SECONDS)
        await asyncio.to_thread(stack.gateway.restart)
        began, cpu_at_start = time.monotonic(), cpu_seconds()
        recovered = await asyncio.gather(*(client.resume() for client in clients), return_exceptions=True)
        recovery_seconds, recovery_cpu = time.monotonic() - began, cpu_seconds() - cpu_at_start

    for client in clients:
        client.websocket.transport.abort()
    return {
        "sockets": sockets,
        "empty_gateway_mb": round(memory_for_few / 1e6),
        "kb_per_socket": round((memory - memory_for_few) / sockets / 1e3, 1),
        "idle_percent_of_core": round(100 * cpu / seconds, 1),
        "redis_connections_for_ten": connections_for_few,
        "redis_connections": connections,
        "reconnect_seconds": round(recovery_seconds, 1),
        "reconnect_gateway_cpu_seconds": round(recovery_cpu, 1),
        "reconnect_retries": Counter(cause for client in clients for cause in client.retries),
        "reconnects_with_loss": recovered.count(False),
        "reconnects_failed": sum(isinstance(outcome, Exception) for outcome in recovered),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sockets", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=20, help="how long to idle; each socket is pinged every 20 s")
    args = parser.parse_args()
    raise_open_file_limit()
    with Stack(no_auth=False) as stack:
        figures = uvloop.run(measure(stack, args.sockets, args.seconds))
    print(json.dumps(figures, indent=2))
    raise SystemExit(bool(figures["reconnects_with_loss"] or figures["reconnects_failed"]))


if __name__ == "__main__":
    main()
