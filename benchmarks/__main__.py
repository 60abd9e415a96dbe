"""Run Threadwire and its peers side by side, and print how they compare.

Each round starts every server afresh, one at a time, so that a slow spell of the machine falls on all of them.
"""

import argparse
import json
import os
import platform
import sys
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import aiohttp
import psutil
import uvloop

from benchmarks import peers
from benchmarks.load import SHAPES, Refused, measure
from benchmarks.report import OURS, PEERS, SCENARIOS, TRANSPORTS, Sample, render, transport_of
from benchmarks.servers import Server, threadwire
from threadwire.protocol.errors import SetupError

FIGURES = {
    "first": lambda result: result["first_token_ms_p50"],
    "turns": lambda result: result["runs_per_s"],
    "burst": lambda result: result["deliveries_per_s"],
    "chat": lambda result: result["threads"],
    "long": lambda result: result["late_turn_ms"] / result["early_turn_ms"],
    "fanout": lambda result: result["cpu_us_per_delivery"],
}
CHAT_STREAMS = (20, 50, 100, 200, 400, 600, 800, 1000)
# A token's delay counts from when it was made, so a server that starves its agents would show none.
LEAST_SHARE_OF_PACE = 0.9


def start(name: str, args: argparse.Namespace) -> AbstractContextManager[Server]:
    if name in OURS:
        return threadwire(name, args.no_auth)
    if name == "nchan":
        return peers.nchan()
    return {"aegra": peers.aegra, "langgraph": peers.langgraph_dev}[name](args.peers_dir.absolute())


def takes_part(name: str, scenario: str) -> bool:
    return name in OURS or name in SCENARIOS[scenario].rivals


def sample(server: Server, scenario: str, transport: str, **sizes: int) -> Sample:
    if scenario == "start":
        assert server.time_start
        return {"figure": server.time_start()}
    try:
        result = uvloop.run(measure(server.target, transport, replace(SHAPES[scenario], **sizes)))
    except (aiohttp.ClientError, OSError, Refused) as error:
        return {"fault": f"{type(error).__name__}: {error}"}
    if result["faulty_streams"]:
        return result | {"fault": f"{result['faulty_streams']} faulty streams: {result['faults']}"}
    return result | {"figure": FIGURES[scenario](result)}


def most_streams(server: Server, transport: str, delay_ms: float) -> Sample:
    """Add streams until the delay passes `delay_ms` or they fall behind their pace."""
    held: Sample = {"figure": 0}
    for streams in CHAT_STREAMS:
        step = sample(server, "chat", transport, threads=streams)
        if "fault" in step:
            return step
        if step["delay_ms_p99"] > delay_ms or step["stream_tokens_per_s_p1"] < LEAST_SHARE_OF_PACE * step["rate"]:
            return held | {"delay_ms_allowed": delay_ms, "not_held": step}
        held = step
    return held | {"delay_ms_allowed": delay_ms}


def run_round(args: argparse.Namespace, samples: list[Sample]) -> None:
    peer_delays: dict[str, list[float]] = {transport: [] for transport in args.transports}
    # Peers go first, as their delay is the bar for our `chat`.
    for name in (name for name in PEERS | OURS if name in args.servers):
        if not (scenarios := [scenario for scenario in args.scenarios if takes_part(name, scenario)]):
            continue
        with start(name, args) as server:
            for scenario in scenarios:
                for transport in dict.fromkeys(transport_of(name, scenario, wanted) for wanted in args.transports):
                    if scenario == "chat" and name in OURS:
                        result = most_streams(server, transport, min(peer_delays[transport], default=args.delay_ms))
                    else:
                        result = sample(server, scenario, transport)
                    if scenario == "chat" and name in PEERS and "figure" in result:
                        for wanted, delays in peer_delays.items():
                            if transport_of(name, scenario, wanted) == transport:
                                delays.append(result["delay_ms_p99"])
                    print(name, scenario, transport, result.get("fault") or f"{result['figure']:g}", file=sys.stderr)
                    samples.append({"server": name, "scenario": scenario, "transport": transport} | result)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    for flag, choices in {"scenarios": SCENARIOS, "transports": TRANSPORTS, "servers": OURS | PEERS}.items():
        parser.add_argument(f"--{flag}", nargs="+", choices=list(choices), default=list(choices), help="default: all")
    parser.add_argument("--runs", type=int, default=3, help="rounds to take the median of (default: 3)")
    parser.add_argument("--peers-dir", type=Path, default=Path.home() / ".cache/threadwire-peers", metavar="DIR")
    parser.add_argument("--no-auth", action="store_true", help="run Threadwire without keys")
    parser.add_argument("--delay-ms", type=float, default=100, help="the p99 that `chat` allows if no peer sets it")
    parser.add_argument("--output", type=Path, default=Path("benchmark.json"), metavar="FILE", help="every sample")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    machine = {
        "platform": platform.platform(),
        "python": platform.python_version(),
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
    }
    samples: list[Sample] = []
    try:
        for _ in range(args.runs):
            run_round(args, samples)
    except SetupError as error:
        sys.exit(str(error))
    finally:
        if samples:
            record = {"machine": machine, "peers": peers.PACKAGES, "auth": not args.no_auth, "samples": samples}
            args.output.write_text(json.dumps(record, indent=1))
            print(render(samples, args.transports))


if __name__ == "__main__":
    main()
