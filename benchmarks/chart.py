"""The bar chart of docs/performance.md. It brings its own background, so it is legible on any page."""

from collections.abc import Iterator

from benchmarks.report import Figures, number, times
from benchmarks.scenarios import OURS, PEERS, SCENARIOS

PANELS = ("first", "turns", "burst", "chat", "model", "start")
SERVERS = ("native", "graph", "litellm", "langgraph", "aegra")
TRANSPORT = "sse"
WIDTH, HEIGHT, MARGIN, TOP, ROW, LABEL, BAR = 430, 150, 20, 68, 23, 104, 185
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 } .title { font-weight: 600 } .quiet { fill: #59636e }
.page { fill: #fff } .ours { fill: #0969da } .peer { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .quiet { fill: #9198a1 }
  .page { fill: #0d1117 } .ours { fill: #4493f8 } .peer { fill: #656c76 }
}
"""


def draw(figures: Figures) -> str:
    width, height = 2 * WIDTH + MARGIN, TOP + len(PANELS) // 2 * HEIGHT
    caption = "Threadwire (blue) and its peers over SSE. Ratios are against the better peer."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img">',
        f"<title>{caption}</title><style>{STYLE}</style>",
        '<rect class="page" width="100%" height="100%" rx="8"/>',
        f'<text class="quiet" x="{MARGIN}" y="30">{caption}</text>',
    ]
    for index, name in enumerate(PANELS):
        place = f"translate({MARGIN + index % 2 * WIDTH} {TOP + index // 2 * HEIGHT})"
        parts += [f'<g transform="{place}">', *_panel(figures, name), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _panel(figures: Figures, name: str) -> Iterator[str]:
    scenario = SCENARIOS[name]
    bars = {server: figure for server in SERVERS if (figure := figures.of(server, name, TRANSPORT))}
    note = f" ({scenario.unit}, less is better)" if scenario.lower_is_better else ""
    yield f'<text class="title">{scenario.measures.capitalize()}<tspan class="quiet">{note}</tspan></text>'
    for row, (server, figure) in enumerate(bars.items()):
        top, length = 12 + row * ROW, max(1.5, BAR * figure / max(bars.values()))
        advantage = figures.advantage(server, name, TRANSPORT) if server in OURS else None
        ratio = f'<tspan class="title" dx="8">{times(advantage)}</tspan>' if advantage else ""
        yield f'<text y="{top + 13}">{(OURS | PEERS)[server]}</text>'
        kind = "ours" if server in OURS else "peer"
        yield f'<rect class="{kind}" x="{LABEL}" y="{top}" width="{length:.1f}" height="17" rx="2"/>'
        yield f'<text x="{LABEL + length + 6:.1f}" y="{top + 13}">{number(figure)}{ratio}</text>'
