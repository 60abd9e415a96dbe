"""python -m tests.chaos --seed 1 --faults 100"""

import argparse
import asyncio
import time

from tests.chaos.run import Chaos
from tests.faults.errands import AGENTS


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=Chaos.__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--clients", type=int, default=Chaos.clients)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=Chaos.agents)
    parser.add_argument("--lease", type=float, default=Chaos.lease, help="seconds; most faults last up to two leases")
    chaos, began = Chaos(**vars(parser.parse_args())), time.monotonic()

    asyncio.run(chaos.run(lambda line: print(line, flush=True)))

    print(f"\n{chaos.injected.total()} faults in {time.monotonic() - began:.0f} s, and nothing was lost or doubled:")
    for name, count in chaos.checked.most_common():
        print(f"{count:8} {name}")


if __name__ == "__main__":
    main()
