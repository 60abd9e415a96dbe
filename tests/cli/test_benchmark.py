from xml.etree import ElementTree

import pytest

from benchmarks.chart import draw
from benchmarks.load import Shape, Target, measure
from benchmarks.report import Figures
from benchmarks.servers import AGENTS
from tests.support.stack import stack_fixture
from threadwire import BaseAgent, TextDelta


class Lossy(BaseAgent):
    async def stream(self, messages, ctx=None):
        yield TextDelta("0:1.0 2:1.0 ")


lossy = Lossy()
stack = stack_fixture({"tokens": AGENTS["native"]["tokens"], "lossy": "tests.cli.test_benchmark:lossy"})


@pytest.mark.parametrize("transport", ["ws", "sse"])
@pytest.mark.parametrize(("agent", "faulty"), [("tokens", 0), ("lossy", 4)])
async def test_the_driver_counts_streams_that_lose_a_token(stack, transport, agent, faulty):
    result = await measure(Target(stack.url, agent), transport, Shape(threads=2, watchers=2, tokens=3))
    assert result["faulty_streams"] == faulty


def burst(server, transport, figure, **result):
    return {"server": server, "scenario": "burst", "transport": transport, "figure": figure} | result


def test_ratios_compare_medians_with_the_better_peer_and_leave_out_our_faulty_runs():
    samples = [burst("native", "ws", figure) for figure in (100, 400, 9000)]
    samples += [burst("native", "ws", 9000, fault="stalled"), burst("aegra", "sse", 20), burst("langgraph", "ws", 10)]
    assert Figures(samples).advantage("native", "burst", "ws") == 20


@pytest.mark.parametrize(("sound", "faulty"), [([], [20]), ([10], [20, 20]), ([20], [1, 1])])
def test_a_peers_faults_never_raise_a_ratio(sound, faulty):
    samples = [burst("native", "sse", 400), burst("langgraph", "sse", 5)]
    samples += [burst("aegra", "sse", figure) for figure in sound]
    samples += [burst("aegra", "sse", figure, fault="stalled") for figure in faulty]
    assert Figures(samples).advantage("native", "burst", "sse") == 20


def test_the_chart_labels_each_bar():
    chart = ElementTree.fromstring(draw(Figures([burst("native", "sse", 4000), burst("aegra", "sse", 100)])))
    assert {"Native agent", "4,000", "40x", "Aegra", "100"} <= set(chart.itertext())
