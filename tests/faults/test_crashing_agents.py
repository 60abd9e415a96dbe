"""Agents that take their worker down with them, or will not let it go."""

import asyncio

from tests.faults.client import Client, crowd
from tests.faults.errands import AGENTS, Errand
from tests.support.stack import Stack


async def keep_restarting(worker):
    """As a container runtime would."""
    while True:
        if not worker.running:
            worker.kill()
            worker.start()
        await asyncio.sleep(0.02)


async def test_a_run_that_always_kills_its_worker_fails_alone():
    with Stack({"native": AGENTS["native"]}, lease_seconds=0.75) as stack:
        restarting = asyncio.create_task(keep_restarting(stack.worker))
        async with crowd(3, stack.url) as neighbours, Client(stack.url) as client:
            errands = [Errand(tools=["wait"]) for _ in neighbours]
            for neighbour, errand in zip(neighbours, errands, strict=True):
                await neighbour.start(errand)
                await neighbour.hear(errand, 0)

            run = await client.ending(await client.start(Errand(tools=["die"])))

            assert run["status"] == "error"
            assert run["reason"] == "gave up after 5 attempts: its worker stopped answering"
            assert (await client.ending(await client.start(Errand())))["status"] == "success"
            for neighbour, errand in zip(neighbours, errands, strict=True):
                errand.release(stack)
                await neighbour.verify()
                assert neighbour.notices("retry")
        restarting.cancel()


async def test_workers_exit_on_sigterm_though_a_tool_holds_a_thread_or_the_loop():
    agents = {"hang": AGENTS["native"], "freeze": AGENTS["native"]}
    with Stack(workers=0, lease_seconds=1, drain_seconds=0.1) as stack:
        stuck = [stack.add_worker({name: target}) for name, target in agents.items()]
        async with Client(stack.url, "hang") as first, Client(stack.url, "freeze") as second:
            errands = {first: Errand(tools=["hang"]), second: Errand(tools=["freeze"])}
            for client, errand in errands.items():
                await client.start(errand)
                await client.until(lambda errand=errand: "call 0" in errand.traces(stack))
            stack.add_worker(agents, wait=False)

            assert await asyncio.gather(*(asyncio.to_thread(worker.terminate) for worker in stuck)) == [0, 1]

            for client, errand in errands.items():
                errand.release(stack)
                await client.verify()
            assert [notice["reason"] for notice in first.notices("retry")] == ["its worker shut down"]
