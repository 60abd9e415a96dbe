"""What an operation costs each process, and what it costs the neighbours. Linux only.

Times are CPU times, which hold on a busy machine. A stall is what a process spent while a neighbour waited.
"""

import contextlib
import re
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import redis
from websockets.sync.client import connect

from tests.support.stack import Stack
from threadwire.client import Client
from threadwire.protocol.ids import new_id


class Cost(NamedTuple):
    answer_mb: float
    gateway_ms: float
    worker_ms: float
    redis_ms: float
    client_ms: float
    socket_stall_ms: float
    run_stall_ms: float
    slowest_command_ms: float
    gateway_growth_mb: float


def cpu_ms(pid: int) -> float:
    """By the clock that clock_getcpuclockid(3) names. psutil's ticks are 10 ms long."""
    return time.clock_gettime(~pid << 3 | 2) * 1000


def memory_mb(pid: int, field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000


class Meter:
    def __init__(self, stack: Stack, client: Client) -> None:
        self._stack = stack
        self._client = client
        self._redis = redis.Redis.from_url(stack.redis_url)
        self._redis.config_set("slowlog-log-slower-than", 1000)
        self._redis.config_set("slowlog-max-len", 10_000)

    async def measure(self, operation: Callable[[], Awaitable[int]]) -> Cost:
        """`operation` returns how many bytes it was answered with."""
        gateway = self._stack.gateway.pid
        pids = (gateway, self._stack.worker.pid, self._stack.redis.pid)
        await self._run_stall()
        with self._pinging() as stalls:
            self._redis.slowlog_reset()
            Path(f"/proc/{gateway}/clear_refs").write_text("5")  # Resets the peak.
            resident, before = memory_mb(gateway, "VmRSS"), [*map(cpu_ms, pids), time.thread_time() * 1000]
            size = await operation()
            after = [*map(cpu_ms, pids), time.thread_time() * 1000]
        spent = [end - start for start, end in zip(before, after, strict=True)]
        slowest = max((entry["duration"] / 1000 for entry in self._redis.slowlog_get(10_000)), default=0)
        growth = max(memory_mb(gateway, "VmHWM") - resident, 0)
        return Cost._make([size / 1e6, *spent, max(stalls), await self._run_stall(), min(slowest, spent[2]), growth])

    async def _run_stall(self) -> float:
        return float((await (await self._client.chat(agent="neighbour").send("how long?")).wait()).text)

    @contextlib.contextmanager
    def _pinging(self) -> Iterator[list[float]]:
        stalls, done, gateway = [0.0], threading.Event(), self._stack.gateway.pid

        def ping() -> None:
            while not done.wait(0.005):
                began, before = time.monotonic(), cpu_ms(gateway)
                socket.ping().wait(60)
                stalls.append(min((time.monotonic() - began) * 1000, cpu_ms(gateway) - before))

        with connect(f"{self._stack.ws_url}/threads/{new_id()}/stream", proxy=None) as socket:
            pinger = threading.Thread(target=ping)
            pinger.start()
            try:
                yield stalls
            finally:
                done.set()
                pinger.join()
