"""What each scenario measures, and how one sample of it is taken."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import uvloop

from benchmarks.load import SHAPES, measure
from benchmarks.servers import Server, confined_to_one_core

OURS = {"graph": "Same graph", "native": "Native agent", "litellm": "LiteLLM agent"}
PEERS = {"aegra": "Aegra", "langgraph": "langgraph dev", "nchan": "Nchan"}
TRANSPORTS = {"ws": "WebSocket", "sse": "SSE"}
AGENT_SERVERS = ("aegra", "langgraph", "graph", "native")

STREAM_COUNTS = (20, 30, 50, 75, 100, 150, 200, 300, 400, 600, 800, 1000)
# A token's delay counts from when it was made, so a server that starves its agents would show none.
LEAST_SHARE_OF_PACE = 0.9

Sample = dict[str, Any]
"""One measurement: its `server`, `scenario` and `transport`, a `figure`, and a `fault` if it does not count."""


@dataclass(frozen=True)
class Scenario:
    measures: str
    unit: str
    figure: Callable[[Sample], float]
    servers: tuple[str, ...] = AGENT_SERVERS
    transports: tuple[str, ...] = tuple(TRANSPORTS)
    lower_is_better: bool = False
    agent: str = "tokens"


SCENARIOS = {
    "first": Scenario("time to first token", "ms", lambda got: got["first_token_ms_p50"], lower_is_better=True),
    "turns": Scenario("runs a second", "runs/s", lambda got: got["runs_per_s"]),
    "burst": Scenario("tokens a second", "tokens/s", lambda got: got["deliveries_per_s"]),
    "chat": Scenario("streams held at 50 tokens/s", "streams", lambda got: got["threads"]),
    "long": Scenario(
        "turn 200 against turn 10",
        "times",
        lambda got: got["late_turn_ms"] / got["early_turn_ms"],
        servers=("graph", "native"),
        lower_is_better=True,
    ),
    "model": Scenario(
        "a provider's tokens per core",
        "tokens/s",
        lambda got: 1e6 / got["cpu_us_per_delivery"],
        servers=(*AGENT_SERVERS, "litellm"),
        transports=("sse",),
        agent="model",
    ),
    "fanout": Scenario(
        "CPU a delivery to 1,000 watchers",
        "µs",
        lambda got: got["cpu_us_per_delivery"],
        servers=("nchan", "native"),
        lower_is_better=True,
    ),
    "waiting": Scenario(
        "runs that one worker holds on a model",
        "runs",
        lambda got: got["runs"],
        servers=("native",),
        transports=("sse",),
        agent="model",
    ),
    "start": Scenario(
        "time until ready",
        "s",
        lambda got: got["seconds"],
        servers=("aegra", "graph", "native"),
        transports=("sse",),
        lower_is_better=True,
    ),
}


def transport_of(server: str, scenario: str, wanted: str) -> str:
    """SSE stands in where there is no WebSocket figure: Aegra has none, and some scenarios are run only once."""
    return wanted if server != "aegra" and wanted in SCENARIOS[scenario].transports else "sse"


def sample(server: Server, name: str, transport: str, **sizes: int) -> Sample:
    scenario = SCENARIOS[name]
    if name == "start":
        assert server.time_start
        result = {"seconds": server.time_start()}
        return result | {"figure": scenario.figure(result)}
    target = replace(server.target, agent=scenario.agent)
    got = uvloop.run(measure(target, transport, replace(SHAPES[name], **sizes)))
    if got["faulty_streams"]:
        got["fault"] = "; ".join(f"{count} x {fault}" for fault, count in got["faults"].items())
    if got["runs"] >= got["turns"] and got["first_token_ms_p50"]:
        got["figure"] = scenario.figure(got)
    return got


@dataclass(frozen=True)
class Search:
    """For the most streams that a server holds. To save time, only a first round looks above its `start`."""

    start: int
    first_round: bool

    def run(self, take: Callable[[int], Sample], holds: Callable[[Sample], bool]) -> list[Sample | None]:
        """The step with the most streams that holds, and the one above it that does not."""
        held = not_held = None
        index = STREAM_COUNTS.index(self.start)
        while 0 <= index < len(STREAM_COUNTS) and not (held and (not_held or not self.first_round)):
            if holds(step := take(STREAM_COUNTS[index])):
                held, index = step, index + 1
            elif "fault" in step:
                return [held, step]
            else:
                not_held, index = step, index - 1
        return [held, not_held]


def most_streams(server: Server, transport: str, delay_ms: float, search: Search) -> Sample:
    """`chat` with the most streams that keep their pace within `delay_ms`."""
    held, not_held = search.run(
        lambda streams: sample(server, "chat", transport, threads=streams),
        lambda got: keeps_pace(got) and got["delay_ms_p99"] <= delay_ms,
    )
    if not_held and "fault" in not_held:
        return not_held
    return (held or {"figure": 0}) | {"delay_ms_allowed": delay_ms, "not_held": not_held}


def on_one_core(server: Server, transport: str, search: Search, *, is_peer: bool) -> Sample:
    """`model` with the most streams that keep their pace when all the server's processes share one core."""
    take = functools.cache(lambda streams: sample(server, "model", transport, threads=streams))
    with confined_to_one_core(server.target.pids):
        light = take(STREAM_COUNTS[0]) if search.first_round else {}
        held, not_held = search.run(take, keeps_pace)
    # A peer is credited with its best step, even one in which it fell behind.
    steps = [got for got in (held, not_held if is_peer or not held else None) if got]
    best = max(steps, key=lambda got: got.get("figure", 0))
    if not_held and "fault" in not_held:
        best = best | {"fault": not_held["fault"]}
    return best | {"figure_at_20": light.get("figure")}


def keeps_pace(got: Sample) -> bool:
    """Whether all the streams ran at once, each at about its pace."""
    if "fault" in got or got["most_streaming"] < got["threads"]:
        return False
    return bool(got["stream_tokens_per_s_p1"] >= LEAST_SHARE_OF_PACE * got["rate"])
