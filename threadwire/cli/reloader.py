"""Keeps one worker process running the project's latest code that loads."""

import asyncio
import json
import logging
import socket
import subprocess
import sys
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from threadwire.cli import tether
from threadwire.cli.project import Project
from threadwire.protocol.errors import SetupError
from threadwire.settings import PREFIX

if TYPE_CHECKING:
    from threadwire.storage import Storage

logger = logging.getLogger("threadwire.dev")

# A run that needs longer is taken over by the next worker, after a reload or at the next start.
DRAIN_SECONDS = 2
# Time to hand its runs back, after which a worker that agent code has blocked is killed.
EXIT_SECONDS = 3
RESTART_PAUSE_SECONDS = 0.5
POLL_SECONDS = 0.02


class WorkerProcess:
    """Starts importing the agents at once. See `dev_worker` for its side of the exchange."""

    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = {PREFIX + "DRAIN_SECONDS": str(DRAIN_SECONDS), "PYTHONUNBUFFERED": "1"} | environment
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(False)
        with theirs:
            self.process: subprocess.Popen[bytes] = tether.spawn(
                [sys.executable, "-P", "-m", "threadwire.cli.dev_worker", str(theirs.fileno())],
                env=self._environment,
                pass_fds=[theirs.fileno()],
            )

    async def loaded(self) -> list[str] | None:
        """The agents' ids, or None if loading failed, in which case the process has said why."""
        # The channel does not close as the process exits, because its tether holds a copy.
        agents: list[str] | None = await race(self._read_report(), self.exited())
        return agents

    async def _read_report(self) -> Any:
        report = b""
        while part := await asyncio.get_running_loop().sock_recv(self._channel, 1 << 16):
            if (report := report + part).endswith(b"\n"):
                return json.loads(report)
        return None

    def begin(self) -> None:
        self._channel.send(b"!")

    async def exited(self) -> None:
        while self.process.poll() is None:
            await asyncio.sleep(POLL_SECONDS)

    async def drain(self) -> None:
        seconds = float(self._environment[PREFIX + "DRAIN_SECONDS"].strip() or DRAIN_SECONDS)
        self.process.terminate()
        try:
            await race(self.exited(), asyncio.sleep(seconds + EXIT_SECONDS))
        finally:
            self.close()

    def close(self) -> None:
        # In the other order, a worker that is about to report would fail aloud.
        tether.stop(self.process)
        self._channel.close()


class Reloader:
    """Starts the first worker at once, so that it loads while everything else starts."""

    def __init__(self, project: Project, overrides: dict[str, str]) -> None:
        self._project = project
        self._overrides = overrides
        self._changed = asyncio.Event()
        self._serving: WorkerProcess | None = None
        self._agents: list[str] = []
        self._next = self._spawn()

    async def run(self, storage: "Storage", announce: Callable[[list[str]], None]) -> None:
        """Call `announce` with the agents' ids once they can be reached, then reload them until cancelled."""
        await race(self._project.watch(self._changed), self._keep_current(storage, announce))

    async def close(self) -> None:
        if self._next is not self._serving:
            self._next.close()
        if self._serving:
            await self._serving.drain()

    async def _keep_current(self, storage: "Storage", announce: Callable[[list[str]], None]) -> None:
        agents = await self._next.loaded()
        if not agents or not await self._hand_over(storage, agents):
            raise SetupError("the worker could not start, for the reason above")
        announce(agents)
        while True:
            await self._wait_for_change_or_crash()
            if agents := await self._load_next():
                if await self._hand_over(storage, agents):
                    logger.info("reloaded: %s", ", ".join(agents))
                else:
                    logger.error("the worker could not start; save a file to try again")
                    self._serving = None

    async def _wait_for_change_or_crash(self) -> None:
        await race(self._changed.wait(), *([self._serving.exited()] if self._serving else []))
        if self._serving and (status := self._serving.process.poll()) is not None:
            logger.error("the worker exited with status %d; starting another", status)
            self._serving.close()
            self._serving = None
            await asyncio.sleep(RESTART_PAUSE_SECONDS)
        self._changed.clear()

    async def _load_next(self) -> list[str] | None:
        try:
            self._next = self._spawn()
        except SetupError as error:
            logger.error("%s", error)
        else:
            # A further edit ends the wait, as it may be the cure for an import that hangs.
            agents = await race(self._next.loaded(), self._changed.wait())
            if isinstance(agents, list):
                return agents
            self._next.close()
        if not self._changed.is_set():
            meanwhile = "the previous code is still serving" if self._serving else "runs will wait"
            logger.error("not reloaded: %s until you save a fix", meanwhile)
        return None

    async def _hand_over(self, storage: "Storage", agents: list[str]) -> bool:
        if self._serving:
            await self._serving.drain()
        # Clearing briefly hides every agent, so a reload does it only if one has left or the default has changed.
        if not self._serving or agents != self._agents:
            await storage.agents.clear()
        self._serving, self._agents = self._next, agents
        self._serving.begin()
        while all(worker.pid != self._serving.process.pid for worker in await storage.agents.workers()):
            if self._serving.process.poll() is not None:
                self._serving.close()
                return False
            await asyncio.sleep(POLL_SECONDS)
        return True

    def _spawn(self) -> WorkerProcess:
        return WorkerProcess(self._project.read() | self._overrides)


async def race(*coroutines: Coroutine[Any, Any, Any]) -> Any:
    """The outcome of whichever ends first. The others are cancelled, and have ended on return."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task in done).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
