"""Run Threadwire and its peers side by side, and print how they compare.

Each round starts every server afresh, one at a time, so that a slow spell of the machine falls on all of them.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import machine, peers
from benchmarks.publish import publish
from benchmarks.report import render
from benchmarks.scenarios import (
    OURS,
    PEERS,
    SCENARIOS,
    STREAM_COUNTS,
    TRANSPORTS,
    Sample,
    Search,
    most_streams,
    on_one_core,
    sample,
    transport_of,
)
from benchmarks.servers import Server, model_provider, threadwire
from tests.support.stack import environment
from threadwire.protocol.errors import SetupError

# Where the search for the most streams begins in the first round, if not at 20. It only saves time.
FIRST_GUESSES = {("graph", "chat"): 100, ("native", "chat"): 400, ("native", "model"): 300, ("litellm", "model"): 30}


class Benchmark:
    def __init__(self, args: argparse.Namespace, provider: dict[str, str], samples: list[Sample]) -> None:
        self._args = args
        self._provider = provider
        self._samples = samples

    def run_round(self) -> None:
        args = self._args
        # Peers go first, as their delay is the bar for our `chat`.
        for name in (name for name in PEERS | OURS if name in args.servers):
            cases = {
                (scenario, transport_of(name, scenario, wanted)): None
                for scenario in SCENARIOS
                for wanted in args.transports
                if scenario in args.scenarios and name in SCENARIOS[scenario].servers
            }
            if not cases:
                continue
            with self._start(name) as server:
                for scenario, transport in cases:
                    result = self._sample(name, server, scenario, transport)
                    self._samples.append({"server": name, "scenario": scenario, "transport": transport} | result)
                    outcome = f"{result.get('figure', 0):g} {SCENARIOS[scenario].unit} {result.get('fault', '')}"
                    print(time.strftime("%X"), name, scenario, transport, outcome, file=sys.stderr)

    def _start(self, name: str) -> AbstractContextManager[Server]:
        if name in OURS:
            return threadwire(name, self._provider)
        if name == "nchan":
            return peers.nchan()
        launch = {"aegra": peers.aegra, "langgraph": peers.langgraph_dev}[name]
        return launch(self._args.peers_dir.absolute(), self._provider)

    def _sample(self, name: str, server: Server, scenario: str, transport: str) -> Sample:
        earlier = [got for got in self._so_far(name, scenario) if "threads" in got and "fault" not in got]
        alike = [got["threads"] for got in earlier if got["transport"] == transport]
        guess = earlier[-1]["threads"] if earlier else FIRST_GUESSES.get((name, scenario), STREAM_COUNTS[0])
        search = Search(max(alike, default=guess), first_round=not alike)
        if scenario == "model":
            return on_one_core(server, transport, search, is_peer=name in PEERS)
        if scenario == "chat" and name in OURS:
            return most_streams(server, transport, self._delay_allowed(transport), search)
        return sample(server, scenario, transport)

    def _delay_allowed(self, transport: str) -> float:
        """The better peer's median so far. Its faulty runs count here, as leaving them out could only flatter us."""
        medians = []
        for peer in PEERS:
            runs = [
                got for got in self._so_far(peer, "chat") if got["transport"] == transport_of(peer, "chat", transport)
            ]
            if delays := [got["delay_ms_p99"] for got in runs if got["delay_ms_p99"]]:
                medians.append(median(delays))
        return float(min(medians, default=self._args.delay_ms))

    def _so_far(self, name: str, scenario: str) -> list[Sample]:
        return [got for got in self._samples if (got["server"], got["scenario"]) == (name, scenario)]


def measure_idle_sockets() -> Any:
    done = subprocess.run([sys.executable, "-m", "benchmarks.idle"], env=environment(), stdout=subprocess.PIPE)
    if not done.stdout:
        raise SetupError("benchmarks.idle failed")
    return json.loads(done.stdout)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    choosable = {"scenarios": [*SCENARIOS, "idle"], "transports": [*TRANSPORTS], "servers": [*OURS, *PEERS]}
    for flag, choices in choosable.items():
        parser.add_argument(f"--{flag}", nargs="+", choices=choices, default=choices, help="default: all")
    parser.add_argument("--runs", type=int, default=3, help="rounds to take the median of (default: 3)")
    parser.add_argument("--peers-dir", type=Path, default=Path.home() / ".cache/threadwire-peers", metavar="DIR")
    parser.add_argument("--delay-ms", type=float, default=100, help="the p99 that `chat` allows if no peer sets it")
    parser.add_argument("--output", type=Path, default=Path("benchmark.json"), metavar="FILE", help="every sample")
    parser.add_argument("--publish", action="store_true", help="rewrite the figures and the chart in the docs")
    return parser.parse_args()


def main() -> None:
    args, began = parse_arguments(), time.monotonic()
    samples: list[Sample] = []
    results = machine.describe() | {"runs": args.runs, "samples": samples}

    def save() -> None:
        results["minutes"] = round((time.monotonic() - began) / 60, 1)
        args.output.write_text(json.dumps(results, indent=1) + "\n")

    try:
        with model_provider() as provider:
            for _ in range(args.runs):
                Benchmark(args, provider, samples).run_round()
                save()
        if "idle" in args.scenarios:
            results["idle"] = measure_idle_sockets()
    except SetupError as error:
        sys.exit(str(error))
    finally:
        save()
        print(render(results))
    if args.publish:
        publish(results)


if __name__ == "__main__":
    main()
