"""Time every operation at a usual size and at ten times that: python -m benchmarks.wide

Each row has the larger size's figures. `growth` is the servers' CPU time against that at the size before.
"""

import argparse
import asyncio
import re
import traceback

import aiohttp
import uvloop

from benchmarks import search
from benchmarks.wide.bench import Bench
from benchmarks.wide.cases import CASES
from benchmarks.wide.meter import Cost, Meter
from tests.support.stack import Stack
from threadwire.client import Client

AGENTS = {
    "native": "benchmarks.wide.agents:talker",
    "neighbour": "benchmarks.wide.agents:neighbour",
    "graph": "benchmarks.wide.graphs:graph",
}
CASE_SECONDS = 900


class Table:
    def __init__(self) -> None:
        self.printing = False
        self._earlier: dict[str, float] = {}
        print("| operation |", " | ".join(Cost._fields).replace("_", " "), "| growth |")
        print("|---" * (len(Cost._fields) + 2) + "|")

    def add(self, name: str, cost: Cost) -> None:
        spent, key = cost.gateway_ms + cost.worker_ms + cost.redis_ms, re.sub(r"limit=\d+", "", name)
        growth = f"{spent / self._earlier[key]:.1f}" if key in self._earlier else ""
        self._earlier[key] = spent
        if self.printing:
            print(f"| {name} |", " | ".join(f"{figure:.0f}" for figure in cost), f"| {growth} |", flush=True)


async def run(stack: Stack, options: argparse.Namespace) -> list[str]:
    """Returns the cases that failed."""
    failed = []
    for add in (search.add_thread, search.add_item):
        await search.fill(stack, options.crowd, add)
    unhurried = aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(stack.url, timeout=unhurried) as http, Client(stack.url) as client:
        await client.runs.create("tick", agent="neighbour")
        table = Table()
        bench = Bench(http, client, Meter(stack, client), table.add, options.only)
        for bench.subject in options.cases:
            try:
                for scale in options.scales:
                    table.printing = scale == options.scales[-1]
                    async with asyncio.timeout(CASE_SECONDS):
                        await CASES[bench.subject](bench=bench, scale=scale)
            except Exception:  # The other cases are still worth timing.
                traceback.print_exc()
                failed.append(bench.subject)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--only", default="", help="a regular expression for the operations to time")
    parser.add_argument("--scales", nargs="+", type=float, default=[0.1, 1], help="1 is ten times the usual sizes")
    parser.add_argument("--crowd", type=int, default=0, help="how many other threads, and items, to store first")
    options = parser.parse_args()
    with Stack(AGENTS) as stack:
        if failed := uvloop.run(run(stack, options)):
            raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
