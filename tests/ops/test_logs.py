import asyncio
import json
import re

import psutil
import pytest

from tests.support.provider import Provider, calls, says
from tests.support.stack import Stack
from tests.support.wire import api, say

AGENTS = {name: f"tests.ops.agents:{name}" for name in ("chatty", "forecaster")}
FORGERY = 'x\n2030-01-01 00:00:00,000 ERROR   forged: a\r{"level": "forged"}\u2028b\x85c\x1b[2Jd'


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def stack(provider):
    with Stack(AGENTS, log_format="json", log_level="debug", env={"PROVIDER_URL": provider.url}) as stack:
        yield stack


async def run(stack, agent, text, headers=None):
    async with api(stack.gateway, headers) as http:
        started = (await http.post("/runs", json={"agent_id": agent, "input": say(text)})).json()
        await http.get(f"/runs/{started['run_id']}/wait")
    return {"tenant": "default", "thread_id": started["thread_id"], "run_id": started["run_id"]}


def lines(process, **fields):
    return [line for line in map(json.loads, process.log.splitlines()) if fields.items() <= line.items()]


async def test_what_an_agent_logs_carries_the_ids_of_its_own_run(stack):
    runs = await asyncio.gather(*(run(stack, "chatty", f"order {number}") for number in range(5)))
    for number, ids in enumerate(runs):
        [heard] = lines(stack.worker, logger="shop", **ids)
        assert (heard["message"], heard["order"], heard["ratio"]) == (f"heard order {number}", 7, "nan")
        [warned] = lines(stack.worker, logger="py.warnings", **ids)
        assert ids["run_id"] in warned["message"]
        [failed] = lines(stack.worker, level="error", **ids)
        assert failed["exception"].endswith(f"ValueError: order {number}")


async def test_a_tool_in_a_thread_logs_with_its_run(stack, provider):
    provider.script(calls(weather={"city": "Oslo"}), says("Rain."))
    ids = await run(stack, "forecaster", "Oslo?")
    assert lines(stack.worker, message="looking up Oslo", **ids)


async def test_a_request_id_leads_to_its_run(stack):
    ids = await run(stack, "chatty", "hello", {"x-request-id": "order-17"})
    assert lines(stack.gateway, request_id="order-17", **ids)


async def test_text_cannot_forge_a_json_line(stack):
    ids = await run(stack, "chatty", FORGERY)
    assert lines(stack.worker, message=f"heard {FORGERY}", **ids)
    assert not lines(stack.worker, level="forged")


def test_no_metrics_port_is_open_by_default(stack):
    for process, ports in ((stack.gateway, [stack.gateway.port]), (stack.worker, [])):
        connections = psutil.Process(process.pid).net_connections()
        assert [one.laddr.port for one in connections if one.status == "LISTEN"] == ports


async def test_text_cannot_forge_a_plain_line(stack):
    stack.worker.kill()
    worker = stack.add_worker(log_format="text")
    ids = await run(stack, "chatty", FORGERY)
    log = worker.log_path.read_bytes().decode()
    assert f"shop [tenant=default thread_id={ids['thread_id']} run_id={ids['run_id']}]: heard x\n" in log
    assert "\x1b" not in log
    assert all(re.match(r"\d{4}-|  \| ", line) for line in log.splitlines())
    assert {line[:4] for line in log.splitlines() if "forged" in line} == {"  | "}
