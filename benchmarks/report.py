"""Turns samples into medians, and medians into Markdown."""

from collections import Counter
from statistics import median
from typing import Any

from benchmarks.scenarios import OURS, PEERS, SCENARIOS, TRANSPORTS, Sample, transport_of

Results = dict[str, Any]


class Figures:
    def __init__(self, samples: list[Sample]) -> None:
        self._samples = samples

    def of(self, server: str, scenario: str, transport: str, field: str = "figure") -> float | None:
        """The median of the sound runs. A peer gets that of all its runs, if it is better or there is no other."""
        case = server, scenario, transport_of(server, scenario, transport)
        runs = [got for got in self._samples if (got["server"], got["scenario"], got["transport"]) == case]
        groups = [[got for got in runs if "fault" not in got], runs if server in PEERS else []]
        found = [[got[field] for got in group if got.get(field) is not None] for group in groups]
        return _best(scenario, [median(figures) for figures in found if figures], field)

    def advantage(self, server: str, scenario: str, transport: str, field: str = "figure") -> float | None:
        """How many times better than the better peer."""
        ours = self.of(server, scenario, transport, field)
        theirs = _best(scenario, [got for peer in PEERS if (got := self.of(peer, scenario, transport, field))], field)
        if not (ours and theirs):
            return None
        return theirs / ours if SCENARIOS[scenario].lower_is_better else ours / theirs


def _best(scenario: str, figures: list[float], field: str) -> float | None:
    lower_is_better = SCENARIOS[scenario].lower_is_better or field.startswith("delay")
    return (min if lower_is_better else max)(figures, default=None)


def render(results: Results) -> str:
    figures = Figures(results["samples"])
    parts = [_ratios(figures), _medians(figures), _faults(results["samples"]), _idle(results), _conditions(results)]
    return "\n\n".join(filter(None, parts))


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def times(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 20 else f"{ratio:.1f}x"


def _ratios(figures: Figures) -> str:
    columns = [(server, transport) for server in ("graph", "native") for transport in TRANSPORTS]
    heads = [f"{OURS[server]}, {TRANSPORTS[transport]}" for server, transport in columns]
    rows = [
        [f"`{name}`: {scenario.measures}", *(_ratio(figures, server, name, transport) for server, transport in columns)]
        for name, scenario in SCENARIOS.items()
    ]
    return _table(["Against the better peer", *heads], [row for row in rows if any(row[1:])])


def _ratio(figures: Figures, server: str, name: str, transport: str) -> str:
    if transport not in SCENARIOS[name].transports:
        return ""
    if name == "long" and (growth := figures.of(server, name, transport)):
        return f"{times(growth)} as long"
    if not (advantage := figures.advantage(server, name, transport)):
        return ""
    if name == "fanout":
        return f"{times(1 / advantage)} Nchan's"
    return f"{times(advantage)} shorter" if SCENARIOS[name].lower_is_better else times(advantage)


def _medians(figures: Figures) -> str:
    further = {
        "chat": {"delay_ms_p99": "p99 delay at that many, ms"},
        "long": {"early_turn_ms": "turn 10, ms", "late_turn_ms": "turn 200, ms"},
        "model": {
            "threads": "streams for that",
            "delay_ms_p99": "p99 delay at that many, ms",
            "figure_at_20": "tokens/s at 20 streams, one run",
        },
    }
    rows = []
    for name, scenario in SCENARIOS.items():
        for field, unit in {"figure": scenario.unit, **further.get(name, {})}.items():
            for transport in scenario.transports:
                cells = [number(figures.of(server, name, transport, field)) for server in OURS | PEERS]
                if any(cells):
                    rows.append([f"`{name}`, {unit}", "" if name == "start" else TRANSPORTS[transport], *cells])
    return _table(["Medians", "Transport", *(OURS | PEERS).values()], rows)


def _faults(samples: list[Sample]) -> str:
    def case(got: Sample) -> str:
        return f"{(OURS | PEERS)[got['server']]}, `{got['scenario']}`, {TRANSPORTS[got['transport']]}"

    runs = Counter(map(case, samples))
    faulty: dict[str, list[Sample]] = {}
    for got in samples:
        if "fault" in got:
            faulty.setdefault(case(got), []).append(got)
    lines = [
        f"- {name}: {len(found)} of {runs[name]} runs, such as `{found[0]['fault'][:120].replace('`', '')}`"
        for name, found in faulty.items()
    ]
    return "\n".join(["Runs with faulty streams:", "", *lines]) if lines else "No run had a faulty stream."


def _idle(results: Results) -> str:
    if not (idle := results.get("idle")):
        return ""
    rows = [
        ["Gateway memory a socket", f"{idle['kb_per_socket']} kB"],
        ["Gateway CPU", f"{idle['idle_percent_of_core']}% of a core"],
        ["Redis connections", f"{idle['redis_connections']}, against {idle['redis_connections_for_ten']} for ten"],
        [
            "All reconnecting after `kill -9`",
            f"{idle['reconnect_seconds']} s, {idle['reconnects_with_loss']} with a loss",
        ],
    ]
    return _table([f"`idle`: {idle['sockets']:,} sockets on one gateway", "One run"], rows)


def _conditions(results: Results) -> str:
    machine = results["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    return (
        f"Measured on {results['date']}, {results['runs']} runs in {results['minutes']} minutes:"
        f" {machine['cores']} cores ({machine['cpu']}), {machine['memory_gb']} GB, {machine['system']},"
        f" with a load average of {machine['load_at_start']} beforehand.\n{versions}."
    )


def _table(heads: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]]) if rows else ""
