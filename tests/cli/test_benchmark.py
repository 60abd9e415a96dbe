import pytest

from benchmarks.load import Shape, Target, measure
from benchmarks.report import render
from benchmarks.servers import AGENTS
from tests.support.stack import stack_fixture
from threadwire import BaseAgent, TextDelta


class Lossy(BaseAgent):
    async def stream(self, messages, ctx=None):
        yield TextDelta("0:1.0 2:1.0 ")


lossy = Lossy()
stack = stack_fixture({"tokens": AGENTS["native"], "lossy": "tests.cli.test_benchmark:lossy"})


@pytest.mark.parametrize("transport", ["ws", "sse"])
@pytest.mark.parametrize(("agent", "faulty"), [("tokens", 0), ("lossy", 4)])
async def test_the_driver_counts_streams_that_lose_a_token(stack, transport, agent, faulty):
    result = await measure(Target(stack.url, agent), transport, Shape(threads=2, watchers=2, tokens=3))
    assert result["faulty_streams"] == faulty


def test_ratios_compare_medians_with_the_better_peer_and_leave_out_faulty_runs():
    def burst(server, transport, **result):
        return {"server": server, "scenario": "burst", "transport": transport} | result

    samples = [burst("native", "ws", figure=figure) for figure in (100, 400, 9000)]
    samples += [burst("native", "ws", fault="1 faulty streams"), burst("aegra", "sse", figure=20)]
    samples += [burst("langgraph", "ws", figure=10)]
    report = render(samples, ["ws"])
    assert "| `burst`: tokens a second | 20.0x |" in report
    assert "Discarded: native, burst, ws: 1 faulty streams" in report
