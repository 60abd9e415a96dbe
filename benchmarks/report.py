"""Turns samples into medians, and medians into Markdown tables."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median
from typing import Any

OURS = {"graph": "Same LangGraph graph", "native": "Native agent"}
PEERS = {"aegra": "Aegra", "langgraph": "`langgraph dev`", "nchan": "Nchan"}
TRANSPORTS = {"ws": "WebSocket", "sse": "SSE"}

Sample = dict[str, Any]
"""One measurement: its `server`, `scenario` and `transport`, and a `figure` unless it was faulty."""
Medians = dict[tuple[str, str, str], float]


@dataclass(frozen=True)
class Scenario:
    measures: str
    unit: str
    lower_is_better: bool = False
    rivals: tuple[str, ...] = ("aegra", "langgraph")


SCENARIOS = {
    "first": Scenario("time to first token", "ms", lower_is_better=True),
    "turns": Scenario("runs a second", "runs/s"),
    "burst": Scenario("tokens a second", "tokens/s"),
    "chat": Scenario("streams held at 50 tokens/s, with p99 delay no worse than the peer's at 20", "streams"),
    "long": Scenario("turn 200 against turn 10", "times", lower_is_better=True),
    "fanout": Scenario("CPU a delivery to 1,000 watchers", "µs", lower_is_better=True, rivals=("nchan",)),
    "start": Scenario("time until ready", "s", lower_is_better=True, rivals=("aegra",)),
}


def transport_of(server: str, scenario: str, wanted: str) -> str:
    """Aegra has no WebSocket, so its SSE figures stand in both columns. Starting involves no transport."""
    return "none" if scenario == "start" else "sse" if server == "aegra" else wanted


def medians(samples: list[Sample]) -> Medians:
    figures = defaultdict(list)
    for sample in samples:
        if "figure" in sample:
            figures[sample["server"], sample["scenario"], sample["transport"]].append(sample["figure"])
    return {key: median(values) for key, values in figures.items()}


def render(samples: list[Sample], transports: list[str]) -> str:
    found = medians(samples)
    scenarios = [name for name in SCENARIOS if any(sample["scenario"] == name for sample in samples)]
    servers = [name for name in OURS | PEERS if any(sample["server"] == name for sample in samples)]

    columns = [(server, transport) for server in servers if server in OURS for transport in transports]
    ratios = [["Scenario", *(f"{OURS[server]}, {TRANSPORTS[transport]}" for server, transport in columns)]]
    figures = [["Scenario", "Transport", *((OURS | PEERS)[server] for server in servers)]]
    for name in scenarios:
        ratios.append([f"`{name}`: {SCENARIOS[name].measures}", *(_ratio(found, name, *column) for column in columns)])
        for transport in transports[:1] if name == "start" else transports:
            row = [_number(_figure(found, server, name, transport)) for server in servers]
            figures.append(
                [f"`{name}`, {SCENARIOS[name].unit}", "" if name == "start" else TRANSPORTS[transport], *row]
            )

    discarded = [
        f"Discarded: {sample['server']}, {sample['scenario']}, {sample['transport']}: {sample['fault']}"
        for sample in samples
        if "fault" in sample
    ]
    return "\n\n".join([_table(ratios), _table(figures), *discarded])


def _figure(found: Medians, server: str, scenario: str, transport: str) -> float | None:
    return found.get((server, scenario, transport_of(server, scenario, transport)))


def _ratio(found: Medians, name: str, server: str, transport: str) -> str:
    scenario, ours = SCENARIOS[name], _figure(found, server, name, transport)
    if name == "long" and ours:
        return f"{ours:.1f}x"
    theirs = [figure for rival in scenario.rivals if (figure := _figure(found, rival, name, transport))]
    if not ours or not theirs:
        return "-"
    if name == "fanout":
        return f"{ours / min(theirs):.1f}x Nchan's"
    return f"{min(theirs) / ours:.1f}x shorter" if scenario.lower_is_better else f"{ours / max(theirs):.1f}x"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])
