"""Agents that take their worker down with them."""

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

            assert (run["status"], run["attempts"]) == ("error", 5)
            assert run["reason"] == "gave up after 5 attempts: its worker stopped answering"
            assert (await client.ending(await client.start(Errand())))["status"] == "success"
            for neighbour, errand in zip(neighbours, errands, strict=True):
                errand.release(stack)
                await neighbour.verify()
                assert len(neighbour.notices("retry")) >= 3
        restarting.cancel()


async def test_a_worker_whose_loop_is_blocked_still_exits_on_sigterm():
    with Stack({"native": AGENTS["native"]}, lease_seconds=0.75, drain_seconds=0.1) as stack:
        async with Client(stack.url) as client:
            errand = Errand(tools=["freeze"])
            await client.start(errand)
            await client.until(lambda: "call 0" in errand.traces(stack))
            stack.add_worker(wait=False)

            assert await asyncio.to_thread(stack.worker.terminate) == 1

            errand.release(stack)
            await client.verify()
