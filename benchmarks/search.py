"""Time searches over REST among few and among many threads and store items: python -m benchmarks.search

Two deployments are filled, and each search goes to them in turn, so that a slow spell of the machine falls on both.
Every search finds as many results in one as in the other.
"""

import argparse
import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
import redis
import uvloop

from tests.support.stack import Stack
from threadwire.protocol.ids import DEFAULT_TENANT, Scope, new_id
from threadwire.storage import Storage, TenantStorage

RARE = 20
"""How many threads, and how many items, have the rare value. They are the oldest, where a scan would come last."""
AT_ONCE = 500

THREADS, ITEMS, NAMESPACES = "/threads/search", "/store/items/search", "/store/namespaces"
SEARCHES: dict[str, tuple[str, dict[str, Any]]] = {
    "threads, all": (THREADS, {}),
    "threads, common metadata": (THREADS, {"metadata": {"team": 1}}),
    "threads, rare metadata": (THREADS, {"metadata": {"rare": True}}),
    "threads, common status": (THREADS, {"status": "idle"}),
    "threads, absent status": (THREADS, {"status": "error"}),
    "threads, metadata and status": (THREADS, {"metadata": {"team": 1}, "status": "idle"}),
    "threads, three common fields": (THREADS, {"metadata": {"team": 1, "shift": 1, "rare": False}}),
    "items, common prefix": (ITEMS, {"namespace_prefix": ["users"]}),
    "items, rare prefix": (ITEMS, {"namespace_prefix": ["archive"]}),
    "items, rare field": (ITEMS, {"filter": {"rare": True}}),
    "items, prefix and field": (ITEMS, {"namespace_prefix": ["users"], "filter": {"team": 1}}),
    "items, common range": (ITEMS, {"filter": {"team": {"$gt": 2}}}),
    "items, rare range": (ITEMS, {"filter": {"number": {"$lt": RARE}}}),
    "namespaces, prefix": (NAMESPACES, {"prefix": ["users"]}),
    "namespaces, depth": (NAMESPACES, {"max_depth": 1}),
    "namespaces, rare suffix": (NAMESPACES, {"suffix": ["old"]}),
}


def fields(number: int) -> dict[str, Any]:
    return {"number": number, "team": number % 5, "shift": number % 3, "rare": number < RARE}


def add_thread(data: TenantStorage, number: int) -> Awaitable[object]:
    return data.threads.create(new_id(), fields(number))


def add_item(data: TenantStorage, number: int) -> Awaitable[object]:
    namespace = ["archive", str(number), "old"] if number < RARE else ["users", str(number // 4), "notes"]
    return data.store.put(namespace, str(number), fields(number))


async def fill(stack: Stack, size: int, add: Callable[[TenantStorage, int], Awaitable[object]]) -> None:
    async with Storage.open(stack.settings, patient=True) as storage:
        data = storage.tenant(Scope(DEFAULT_TENANT))
        for first in range(0, size, AT_ONCE):
            await asyncio.gather(*(add(data, number) for number in range(first, min(first + AT_ONCE, size))))


async def milliseconds(http: aiohttp.ClientSession, url: str, body: dict[str, Any]) -> float:
    began = time.perf_counter()
    async with http.post(url, json=body, raise_for_status=True) as response:
        await response.read()
    return (time.perf_counter() - began) * 1000


async def compare(stacks: dict[int, Stack], repeats: int) -> None:
    for size, stack in stacks.items():
        await fill(stack, size, add_thread)
        await fill(stack, size, add_item)
    few, many = stacks
    with redis.Redis.from_url(stacks[many].redis_url) as server:
        server.config_set("slowlog-log-slower-than", 1000)
        server.config_set("slowlog-max-len", 100_000)
        server.slowlog_reset()
        print(f"| Search | {few:,}: ms | {many:,}: ms | Ratio |\n|---|---|---|---|")
        async with aiohttp.ClientSession() as http:
            for name, (path, body) in SEARCHES.items():
                urls = [stack.url + path for stack in stacks.values()]
                rounds = [[await milliseconds(http, url, body) for url in urls] for _ in range(repeats)]
                small, large = map(statistics.median, zip(*rounds, strict=True))
                print(f"| {name} | {small:.1f} | {large:.1f} | {large / small:.1f} |", flush=True)
        slow = sorted(entry["duration"] / 1000 for entry in server.slowlog_get(100_000))
    print(f"\nRedis commands that took over 1 ms: {len(slow)}; the slowest took {max(slow, default=0):.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--few", type=int, default=1000)
    parser.add_argument("--many", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=15)
    options = parser.parse_args()
    if not RARE < options.few < options.many:
        parser.error(f"--few must be more than {RARE} and less than --many")
    # Nothing is written while the searches are timed, so the log on disk would only slow the filling.
    unlogged = {"workers": 0, "redis_options": ("--appendonly", "no")}
    with Stack(**unlogged) as small, Stack(**unlogged) as large:
        uvloop.run(compare({options.few: small, options.many: large}, options.repeats))


if __name__ == "__main__":
    main()
