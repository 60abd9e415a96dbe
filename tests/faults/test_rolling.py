"""Stopping gateways, and replacing every process under load."""

import asyncio

import httpx
import pytest
from websockets import ConnectionClosed

from tests.faults.client import crowd
from tests.faults.errands import AGENTS, Errand
from tests.faults.load import progress
from tests.faults.nginx import nginx
from tests.support.stack import Stack
from tests.support.wire import api, is_token, new_thread, open_socket, open_sse, say


async def test_a_gateway_lets_go_of_its_clients_on_sigterm_and_their_runs_go_on():
    with Stack({"native": AGENTS["native"]}, gateways=2) as stack:
        leaving, staying = stack.gateways
        thread, errand = new_thread(), Errand(hold=0)
        async with open_socket(leaving, thread) as socket, open_sse(leaving, thread) as sse, api(leaving) as http:
            body = {"input": say(errand.text), "if_not_exists": "create", "on_disconnect": "cancel"}
            waiting = asyncio.create_task(http.post(f"/threads/{thread}/runs/wait", json=body))
            await sse.until(is_token)

            assert await asyncio.to_thread(leaving.terminate) == 0

            with pytest.raises(ConnectionClosed) as closing:
                await socket.event()
            assert closing.value.rcvd.code == 1012
            with pytest.raises(httpx.TransportError):
                await sse.until()
            assert (await waiting).status_code == 503
            assert "timeout" not in leaving.log

        errand.release(stack)
        async with api(staying) as http:
            (run,) = (await http.get(f"/threads/{thread}/runs")).json()
            assert (await http.get(f"/runs/{run['run_id']}/wait")).json()["status"] == "success"


async def test_rolling_every_process_under_fifty_long_runs_fails_none():
    # With one attempt allowed, a hand-back that used one up would fail its run.
    with (
        Stack(AGENTS, gateways=2, workers=2, max_attempts=1, drain_seconds=0.5) as stack,
        nginx(stack) as url,
    ):
        async with crowd(40, url, "native") as natives, crowd(10, url, "graph") as graphs:
            clients = natives + graphs
            errands = [Errand(tools=["nap 0.1", "nap 0.1", "wait"], tokens=10, pace=0.05) for _ in clients]
            await asyncio.gather(*(client.start(errand) for client, errand in zip(clients, errands, strict=True)))
            await progress(clients, 1)

            for process in (stack.workers[0], *stack.gateways, stack.workers[1]):
                assert await asyncio.to_thread(process.terminate) == 0
                await asyncio.to_thread(process.restart)
            await asyncio.to_thread(stack.redis.terminate)
            await asyncio.to_thread(stack.redis.restart)
            for errand in errands:
                errand.release(stack)

            for client in clients:
                await client.verify()
                assert client.connections > 1
                assert {notice["reason"] for notice in client.notices("retry")} == {"its worker shut down"}
            assert {code for client in clients for code in client.close_codes} == {1012}
