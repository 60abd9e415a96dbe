"""Two gateways behind nginx, two workers and Redis, broken again and again while clients check all that they hear."""

import asyncio
import itertools
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.chaos.faults import catalogue
from tests.faults.client import Client, metered_key
from tests.faults.errands import AGENTS, Errand
from tests.faults.nginx import nginx
from tests.faults.proxy import proxied_stack
from tests.support.wire import is_token

FAULTS_AT_ONCE = 2
PATIENCE_SECONDS = 180


@dataclass
class Chaos:
    """The seed fixes the faults, their order and the clients' errands. How they meet is up to the scheduler."""

    seed: int
    faults: int
    clients: int = 16
    agents: tuple[str, ...] = tuple(AGENTS)
    lease: float = 1
    injected: Counter = field(default_factory=Counter)
    checked: Counter = field(default_factory=Counter)

    async def run(self, report=lambda line: None):
        """Raises as soon as a client finds something lost or doubled, or waits too long."""
        agents = {name: AGENTS[name] for name in self.agents}
        # Faults come so thick that an innocent run may meet five in a row.
        settings = {"lease_seconds": self.lease, "drain_seconds": self.lease, "max_attempts": 1000, "no_auth": False}
        with proxied_stack(agents, gateways=2, workers=2, **settings) as stack, nginx(stack) as url:
            calm, key = asyncio.Event(), metered_key(stack)
            async with asyncio.TaskGroup() as tasks:
                for number in range(self.clients):
                    tasks.create_task(self._converse(stack, url, key, number, calm))
                await self._inject(stack, report)
                calm.set()
            for process in (*stack.gateways, *stack.workers):
                assert process.running, f"{process.log_path.stem} exited by itself"
                assert "Traceback" not in process.log, process.log[process.log.find("Traceback") :][:4000]

    async def _inject(self, stack, report):
        rng, kinds = random.Random(self.seed), catalogue(stack)
        slots, busy = asyncio.Semaphore(FAULTS_AT_ONCE), defaultdict(asyncio.Lock)

        async def inject(name, victim, dice):
            async with busy[victim]:
                self.injected[name] += 1
                report(f"{self.injected.total():4} {name}")
                await kinds[name][0](victim, dice, self.lease)
            await asyncio.sleep(dice.uniform(0, 0.5))
            slots.release()

        # Every kind comes once before any comes again.
        order = itertools.chain.from_iterable(rng.sample(list(kinds), len(kinds)) for _ in itertools.count())
        async with asyncio.TaskGroup() as tasks:
            for name in itertools.islice(order, self.faults):
                await slots.acquire()
                tasks.create_task(inject(name, rng.choice(kinds[name][1]), random.Random(rng.random())))

    async def _converse(self, stack, url, key, number, calm):
        rng = random.Random(f"{self.seed} {number}")
        agent, transport = self.agents[number // 2 % len(self.agents)], ("ws", "sse")[number % 2]
        while not calm.is_set():
            async with Client(url, agent, transport, key=key, patience=PATIENCE_SECONDS) as client:
                for _ in range(rng.randint(1, 3)):
                    tools = [f"nap {rng.uniform(0, 0.2):.2f}" for _ in range(rng.randint(0, 3))]
                    run_id = await client.start(Errand(tools=tools, tokens=rng.randint(1, 40), pace=0.02))
                    # Otherwise the next run waits in the thread's queue.
                    if rng.random() < 0.7:
                        await client.ending(run_id)
                await client.verify()
            self._count(stack, client)

    def _count(self, stack, client):
        self.checked.update(notice["reason"] for notice in client.notices("retry"))
        self.checked["threads"] += 1
        self.checked["runs"] += len(client.runs)
        self.checked["events"] += len(client.events)
        self.checked["tokens"] += sum(map(is_token, client.events))
        self.checked["reconnections"] += client.connections - 1
        for errand in client.runs.values():
            calls = [trace for trace in errand.traces(stack) if trace.startswith("call")]
            self.checked["tool calls"] += len(errand.tools)
            self.checked["tool calls cut off and run again"] += len(calls) - len(errand.tools)
