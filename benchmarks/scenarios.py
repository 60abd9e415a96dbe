"""What each scenario measures, and how one sample of it is taken."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import uvloop

from benchmarks.load import SHAPES, measure
from benchmarks.servers import Server

OURS = {"graph": "Same graph", "native": "Native agent", "litellm": "LiteLLM agent"}
PEERS = {"aegra": "Aegra", "langgraph": "langgraph dev", "nchan": "Nchan"}
TRANSPORTS = {"ws": "WebSocket", "sse": "SSE"}
AGENT_SERVERS = ("aegra", "langgraph", "graph", "native")

STREAM_COUNTS = (20, 50, 75, 100, 150, 200, 300, 400, 500, 600, 800, 1000)
# A token's delay counts from when it was made, so a server that starves its agents would show none.
LEAST_SHARE_OF_PACE = 0.9
BUSY_CORES = 0.75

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


def most_streams(server: Server, transport: str, delay_ms: float, guess: int) -> Sample:
    """The most streams that run at once, at their pace and within `delay_ms`. The search starts from `guess`."""
    held: Sample = {"figure": 0}
    not_held = None
    index = STREAM_COUNTS.index(guess or STREAM_COUNTS[0])
    while 0 <= index < len(STREAM_COUNTS) and not (held["figure"] and not_held):
        step = sample(server, "chat", transport, threads=STREAM_COUNTS[index])
        if "fault" in step:
            return step
        if keeps_pace(step) and step["delay_ms_p99"] <= delay_ms:
            held, index = step, index + 1
        else:
            not_held, index = step, index - 1
    return held | {"delay_ms_allowed": delay_ms, "not_held": not_held}


def at_one_core(server: Server, transport: str, guess: int) -> Sample:
    """The `model` scenario with the streams that keep about one core busy, tried after 20 and then from `guess`."""
    step = light = sample(server, "model", transport)
    while keeps_pace(step) and step["cores"] < BUSY_CORES and step["threads"] < STREAM_COUNTS[-1]:
        streams = max(guess, round(step["threads"] / step["cores"]))
        step = sample(server, "model", transport, threads=min(streams, STREAM_COUNTS[-1]))
    # No server is marked down for doing better under the lighter load.
    best = max(step, light, key=lambda got: got.get("figure", 0))
    return best | {"figure_at_20": light.get("figure")} | ({"fault": step["fault"]} if "fault" in step else {})


def keeps_pace(got: Sample) -> bool:
    """Whether all the streams ran at once, each at about its pace."""
    if "fault" in got or got["most_streaming"] < got["threads"]:
        return False
    return bool(got["stream_tokens_per_s_p1"] >= LEAST_SHARE_OF_PACE * got["rate"])
