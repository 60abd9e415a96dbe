"""The figures in docs/guarantees.md, at default settings: python -m tests.faults takeover|outage|storage"""

import argparse
import asyncio
import random
import statistics
import time
from contextlib import closing

import redis

from tests.faults import growth
from tests.faults.client import Client
from tests.faults.errands import AGENTS, Errand
from tests.faults.load import progress, streaming
from tests.faults.proxy import proxied_stack
from tests.support.stack import Stack

TRIALS = 8
OUTAGE_SECONDS = 30


async def takeover(agent):
    """From a signal to the worker until its client hears the next worker's first token."""
    with Stack({agent: AGENTS[agent]}, workers=2) as stack:
        for signal in ("kill -9", "SIGTERM"):
            times = [await _time_takeover(stack, agent, signal) for _ in range(TRIALS)]
            print(f"{agent}, {signal}: {min(times):.2f} to {max(times):.2f} s, median {statistics.median(times):.2f}")


async def _time_takeover(stack, agent, signal):
    async with Client(stack.url, agent) as client:
        errand = Errand(tools=["wait"])
        await client.start(errand)
        await client.until(lambda: "call 0" in errand.traces(stack))
        # Anywhere between two heartbeats.
        await asyncio.sleep(random.random())
        worker, began = errand.worker(stack), time.monotonic()
        if signal == "SIGTERM":
            worker.terminate(wait=False)
            worker.wait_for_log("draining")
        else:
            worker.kill()
        errand.release(stack)
        await client.hear(errand, 1)
        took = time.monotonic() - began
        await client.verify()
    worker.restart()
    return took


async def outage(agent):
    """From the end of a long outage until each of 50 streaming clients has heard more."""
    with proxied_stack({agent: AGENTS[agent]}, workers=2) as stack:
        for fault in ("killed", "unreachable"):
            async with streaming(stack, 50, agent=agent) as clients:
                stack.redis.kill() if fault == "killed" else [proxy.silence() for proxy in stack.proxies]
                await asyncio.sleep(OUTAGE_SECONDS)
                stack.redis.restart() if fault == "killed" else [proxy.heal() for proxy in stack.proxies]
                began = time.monotonic()
                await progress(clients, 1)
                took = time.monotonic() - began
            retries = sum(len(client.notices("retry")) for client in clients)
            drops = sum(client.connections - 1 for client in clients)
            print(f"{agent}, Redis {fault}: resumed in {took:.2f} s; {retries} takeovers, {drops} streams dropped")


async def storage(agent):
    """Redis's MEMORY USAGE over all of the tenant's keys, once the replay buffer has expired."""
    with (
        Stack({agent: growth.AGENTS[agent]}, replay_seconds=0.1) as stack,
        closing(redis.Redis.from_url(stack.redis.url)) as server,
    ):
        conversation, turns = growth.Conversation(stack, server, agent), 0
        for more in (100, 300):
            await conversation.talk(more)
            await conversation.expire()
            turns, text, used = turns + more, conversation.text_bytes, sum(conversation.usage().values())
            print(f"{agent}, {turns} turns: {text / 1000:.0f} kB of text in {used / 1000:.0f} kB, {used / text:.1f}x")


def main():
    measures = {measure.__name__: measure for measure in (takeover, outage, storage)}
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    args = parser.parse_args()
    for agent in args.agents:
        asyncio.run(measures[args.measure](agent))


if __name__ == "__main__":
    main()
