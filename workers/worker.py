"""The worker process: announce agents, claim their runs, and hand the runs back on the way out."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import Sequence

from threadwire.protocol.agents import WorkerInfo
from threadwire.protocol.errors import Unavailable
from threadwire.protocol.ids import new_nonce
from threadwire.settings import Settings
from threadwire.storage import Storage
from threadwire.storage.keys import Shard
from threadwire.storage.queue import Claim, Tick
from threadwire.storage.storage import until_available
from threadwire.telemetry import tracing
from workers.attempt import Stop
from workers.claims import Claimer
from workers.crons import keep_firing_crons
from workers.execution import Execution
from workers.heartbeat import heartbeat
from workers.observer import Observer
from workers.retention import keep_retention
from workers.runner import Runner
from workers.shutdown import stop_signal
from workers.store import keep_sweeping
from workers.webhooks import Courier

logger = logging.getLogger(__name__)

HAND_BACK_SECONDS = 3


async def serve(settings: Settings, runners: Sequence[Runner]) -> None:
    """Run until SIGTERM or SIGINT. The runners are prepared already, and the first is the default agent."""
    # A run's writes wait out any outage. A claim gives up, so that one lost shard does not tie up the slots.
    async with (
        Storage.open(settings, waits=True) as storage,
        Storage.open(settings, patient=True, waits=True) as run_storage,
    ):
        with (
            stop_signal(settings.drain_seconds + HAND_BACK_SECONDS) as stopping,
            tracing.exporting("threadwire-worker") as tracer,
        ):
            observer = Observer(settings, tracer)
            worker = Worker(settings, storage, run_storage, runners, observer)
            with observer.serving(worker.check_ready):
                await worker.work_until(stopping)


class Worker:
    def __init__(
        self, settings: Settings, storage: Storage, run_storage: Storage, runners: Sequence[Runner], observer: Observer
    ) -> None:
        self._settings = settings
        self._observer = observer
        self._storage = storage
        self._run_storage = run_storage
        self._runners = {runner.info.id: runner for runner in runners}
        self._id = new_nonce()
        self._executions: dict[tuple[str, str], Execution] = {}
        self._claimer = Claimer(storage.queue, list(self._runners), settings.concurrency, self._start)
        self._courier = Courier(settings, storage)
        self._announced = False
        self._draining = False

    async def work_until(self, stopping: asyncio.Event) -> None:
        with heartbeat(self._settings, self._leases, self._on_tick):
            async with asyncio.TaskGroup() as tasks:
                duties = [tasks.create_task(self._join()), tasks.create_task(keep_sweeping(self._storage))]
                duties.append(tasks.create_task(keep_firing_crons(self._storage, self._settings.lease_seconds)))
                duties.append(tasks.create_task(keep_retention(self._storage, self._settings.lease_seconds)))
                duties.append(tasks.create_task(self._courier.keep_delivering()))
                await stopping.wait()
                for duty in duties:
                    duty.cancel()
            await asyncio.gather(self._drain(), self._courier.aclose(HAND_BACK_SECONDS))

    async def check_ready(self) -> None:
        if self._draining or not self._announced:
            raise Unavailable("draining" if self._draining else "starting")
        await self._storage.ping()

    def hear(self, shard: Shard, message: str) -> None:
        kind, _, name = message.partition(" ")
        if kind == "webhook":
            self._courier.wake(shard)
            return
        if kind == "ready":
            tenant, _, lane = name.partition(" ")
            self._claimer.wake(shard, lane, tenant)
            return
        for execution in self._executions.values():
            if execution.claim.run.id == name:
                execution.stop(Stop.CANCELLED)

    def _start(self, shard: Shard, claim: Claim) -> None:
        runner = self._runners[claim.run.spec.agent_id]
        execution = Execution(self._run_storage, shard, claim, runner, self._claimer.acquit, self._observer)
        self._executions[claim.lease] = execution
        execution.task.add_done_callback(lambda _: self._forget(execution))
        if self._draining:
            execution.stop(Stop.HANDED_BACK)

    def _forget(self, execution: Execution) -> None:
        del self._executions[execution.claim.lease]
        self._claimer.release(execution.claim)
        if not execution.task.cancelled() and (error := execution.task.exception()):
            logger.error("Could not end run %s; its lease will lapse", execution.claim.run.id, exc_info=error)

    def _leases(self, shard: Shard) -> list[tuple[str, str]]:
        # Another thread calls this, and copying is the one step that cannot see the dictionary change.
        return [lease for lease, execution in self._executions.copy().items() if execution.shard == shard]

    def _on_tick(self, shard: Shard, tick: Tick) -> None:
        for leases, why in ((tick.lost, Stop.FENCED), (tick.cancelled, Stop.CANCELLED)):
            for lease in leases:
                if execution := self._executions.get(lease):
                    execution.stop(why)
        if tick.takeovers:
            self._observer.count_takeovers(tick.takeovers)
            logger.warning("Reclaimed %d runs from a worker that stopped answering", tick.takeovers)
        self._claimer.reached(shard)
        if tick.webhooks:
            self._courier.wake(shard)
        for lane, tenant in tick.waiting:
            self._claimer.wake(shard, lane, tenant)

    async def _join(self) -> None:
        """Listen for work, and keep this worker and its agents listed."""
        queue = self._storage.queue
        await asyncio.gather(*(queue.listen(shard, _Wakes(self, shard)) for shard in queue.shards))
        await until_available(lambda: self._announce(first=True))
        self._announced = True
        logger.info("worker ready, hosting %s", ", ".join(self._runners))
        while True:
            await asyncio.sleep(self._settings.lease_seconds)
            with contextlib.suppress(Unavailable):
                await self._announce(first=False)

    async def _announce(self, *, first: bool) -> None:
        worker = WorkerInfo(
            id=self._id,
            host=socket.gethostname(),
            pid=os.getpid(),
            agents=list(self._runners),
            concurrency=self._settings.concurrency,
            running=len(self._executions),
        )
        agents = [runner.info for runner in self._runners.values()]
        await self._storage.agents.announce(worker, agents, self._settings.lease_seconds * 2, first=first)

    async def _drain(self) -> None:
        self._draining = True
        for execution in self._executions.values():
            execution.drain()
        claiming = self._claimer.close()
        logger.info("draining %d runs", len(self._executions))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._settings.drain_seconds):
                await _all_done(claiming)
                await self._runs_done()
        for execution in self._executions.values():
            execution.stop(Stop.HANDED_BACK)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(HAND_BACK_SECONDS):
                await self._runs_done()

    async def _runs_done(self) -> None:
        await _all_done([execution.task for execution in self._executions.values()])


async def _all_done(tasks: list[asyncio.Task[None]]) -> None:
    """Unlike `gather`, this leaves the tasks running if it is cancelled."""
    if tasks:
        await asyncio.wait(tasks)


class _Wakes:
    def __init__(self, worker: Worker, shard: Shard) -> None:
        self._worker = worker
        self._shard = shard

    def on_message(self, payload: bytes) -> None:
        self._worker.hear(self._shard, payload.decode())

    def on_resubscribed(self) -> None:
        """Nothing to do: the next heartbeat reports what is waiting and what was cancelled."""
