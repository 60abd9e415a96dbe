"""`threadwire status`"""

import argparse
import asyncio
import json
import time
from collections import Counter
from typing import Any

import msgspec

from threadwire.cli.options import add_settings, read_operator_settings
from threadwire.cli.output import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "redis_url", "data_dir")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


async def run(args: argparse.Namespace) -> None:
    from threadwire.storage import Storage
    from threadwire.storage.transport.topology import Topology

    settings = read_operator_settings(args)
    async with Storage.open(settings) as storage:
        began = time.perf_counter()
        await storage.ping()
        redis = {
            "address": str(Topology(settings.redis_url)),
            "ping_ms": round((time.perf_counter() - began) * 1000, 1),
            "partitions": len(storage.queue.shards),
        }
        known, workers, depths = await asyncio.gather(
            storage.agents.all(), storage.agents.workers(), storage.queue.depths()
        )

    hosts = Counter(agent_id for worker in workers for agent_id in worker.agents)
    # Runs may be waiting for an agent that no worker lists any more.
    agent_ids = dict.fromkeys([*(agent.id for agent in known), *(name for name, depth in depths.items() if depth)])
    agents = [{"id": name, "workers": hosts[name], "queued": depths.get(name, 0)} for name in agent_ids]
    if args.json:
        print(json.dumps({"redis": redis, "agents": agents, "workers": msgspec.to_builtins(workers)}))
        return

    print("Redis at {address} answers in {ping_ms} ms and holds {partitions} partitions.".format(**redis))
    _print_table(["Agent", "Workers", "Queued"], [list(agent.values()) for agent in agents])
    _print_table(
        ["Worker host", "Pid", "Running", "Agents"],
        [[one.host, one.pid, f"{one.running} of {one.concurrency}", ", ".join(one.agents)] for one in workers],
    )
    if not workers:
        print("\nNo worker is running, so runs will wait. Start one with `threadwire worker`.")


def _print_table(headings: list[str], rows: list[list[Any]]) -> None:
    if rows:
        print()
        print_table(headings, rows)
