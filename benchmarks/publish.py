"""Rewrite the figures and the chart in the docs from a file of results: `python -m benchmarks.publish FILE`."""

import json
import re
import sys
from pathlib import Path

from benchmarks.chart import draw
from benchmarks.report import Figures, Results, render, times
from benchmarks.scenarios import TRANSPORTS

ROOT = Path(__file__).parents[1]
MARKED = re.compile(r"(?<=<!-- benchmark -->\n).*?(?=<!-- /benchmark -->)", re.DOTALL)


def publish(results: Results) -> None:
    figures = Figures(results["samples"])
    ratios = headline(figures)
    (ROOT / "benchmarks/results.json").write_text(json.dumps(results, indent=1) + "\n")
    (ROOT / "docs/performance.svg").write_text(draw(figures))
    _fill("docs/performance.md", render(results))
    _fill("README.md", ratios)


def _fill(page: str, text: str) -> None:
    parts = MARKED.split((ROOT / page).read_text())
    if len(parts) != 2:
        sys.exit(f"{page} needs one line `<!-- benchmark -->` and, after it, one `<!-- /benchmark -->`")
    (ROOT / page).write_text(f"{text}\n".join(parts))


def headline(figures: Figures) -> str:
    """Three ratios, each on whichever transport it is lower."""

    def lower(server: str, scenario: str) -> str:
        ratios = [ratio for transport in TRANSPORTS if (ratio := figures.advantage(server, scenario, transport))]
        if not ratios:
            sys.exit(f"these results cannot be published: they have no ratio for {server} in `{scenario}`")
        return times(min(ratios))

    rows = {"first": "Time to first token, shorter by", "turns": "Runs a second", "burst": "Tokens a second"}
    lines = [f"| {label} | {lower('graph', name)} | {lower('native', name)} |" for name, label in rows.items()]
    heads = "| Against the better of Aegra and `langgraph dev` | The same LangGraph graph | A native agent |"
    return "\n".join([heads, "|---|---|---|", *lines])


if __name__ == "__main__":
    publish(json.loads(Path(sys.argv[1]).read_text()))
