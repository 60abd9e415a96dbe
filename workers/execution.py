"""Seeing one claimed run through to its end, whatever the agent does."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from threadwire.protocol.errors import NoSuchThread, OverQuota, ThreadwireError
from threadwire.storage import Storage
from threadwire.storage.keys import Shard
from threadwire.storage.queue import Claim, Fenced
from workers.allowance import Allowance
from workers.attempt import Attempt, HandBack, Stop
from workers.observer import Observation, Observer
from workers.runner import Pause, RunFailure, Runner

logger = logging.getLogger(__name__)

MAX_REASON_LENGTH = 2000

_ENDINGS = {
    Stop.CANCELLED: ("interrupted", "cancelled"),
    Stop.TIMED_OUT: ("timeout", "the run passed its deadline"),
    Stop.HANDED_BACK: ("released", "its worker shut down"),
    Stop.FENCED: ("released", "its worker lost the lease"),
}


class Execution:
    def __init__(
        self,
        storage: Storage,
        shard: Shard,
        claim: Claim,
        runner: Runner,
        on_acquitted: Callable[[Claim], None],
        observer: Observer,
    ) -> None:
        self.shard = shard
        self.claim = claim
        self._storage = storage
        self._runner = runner
        self._on_acquitted = on_acquitted
        self._attempt: Attempt | None = None
        self._stop: Stop | None = None
        self._refusal: OverQuota | None = None
        self._draining = False
        self._agent_is_running = False
        self.task = asyncio.create_task(self._observe(observer))

    def stop(self, why: Stop) -> None:
        if self._stop:
            return
        self._stop = why
        if self._attempt and self._agent_is_running:
            self._attempt.stop = why
            self.task.cancel()

    def drain(self) -> None:
        self._draining = True
        if self._attempt:
            self._attempt.draining = True

    async def _observe(self, observer: Observer) -> None:
        with observer.observing(self.claim) as observation:
            await self._execute(observation)

    async def _execute(self, observation: Observation) -> None:
        claim = self.claim
        storage = self._storage.tenant(claim.scope)
        try:
            state = await storage.threads.state(claim.thread)
        except NoSuchThread:
            return
        allowance = Allowance(self._storage, storage.scope.tenant, self._refuse)
        writer = self._storage.queue.writer(self.shard, claim, allowance.count)
        attempt = self._attempt = Attempt(claim, storage, writer, state, allowance)
        attempt.draining = self._draining
        attempt.on_first_token = observation.note_first_token
        attempt.outbox.stopped.add_done_callback(self._on_outbox_stopped)
        deadline = asyncio.get_running_loop().call_later(claim.remaining_ms / 1000, self.stop, Stop.TIMED_OUT)
        trial = asyncio.create_task(self._stand_trial(attempt, claim.trial_ms)) if claim.trial_ms else None
        earliest_end = time.monotonic() + attempt.spec.min_seconds - claim.waited_ms / 1000
        try:
            status, reason, pause = await self._run_agent(attempt)
            attempt.outbox.hold(earliest_end - time.monotonic())
            await attempt.finish(status, reason, pause.interrupts if pause else None)
            observation.outcome = status
        except Fenced:
            logger.info("Left a run that is no longer this worker's")
        finally:
            deadline.cancel()
            if trial:
                trial.cancel()
            attempt.outbox.stopped.cancel()

    async def _stand_trial(self, attempt: Attempt, milliseconds: int) -> None:
        """Strike the crashes off a run that outlives them, so that a long one is not failed for its neighbours'."""
        await asyncio.sleep(milliseconds / 1000)
        attempt.outbox.set(acquitted=True)
        with contextlib.suppress(Fenced):
            await attempt.flush()
            self._on_acquitted(self.claim)

    async def _run_agent(self, attempt: Attempt) -> tuple[str, str | None, Pause | None]:
        if attempt.spec.answers and not any(asked.id in attempt.spec.answers for asked in attempt.interrupts):
            return "interrupted", "a later message replaced the question that this run answers", None
        if self._stop:
            return *self._ending(self._stop), None
        self._agent_is_running = True
        try:
            pause = await self._runner.run(attempt)
            if pause:
                # Fail here, as the agent's fault, if a payload is not JSON.
                [interrupt.request() for interrupt in pause.interrupts]
        except HandBack:
            return *_ENDINGS[Stop.HANDED_BACK], None
        except Fenced:
            raise
        except BaseException as error:  # Agent code may raise anything, SystemExit and CancelledError included.
            if self._stop:
                self.task.uncancel()
                return *self._ending(self._stop), None
            logger.exception("An agent failed")
            return "error", self._explain(error), None
        finally:
            self._agent_is_running = False
        if self._stop:
            # The agent swallowed its cancellation, so its output may be cut short.
            return *self._ending(self._stop), None
        return "interrupted" if pause else "success", None, pause

    def _refuse(self, refusal: OverQuota) -> None:
        """The agent is stopped as by a cancel, so what it has said is kept."""
        if not self._stop:
            self._refusal = refusal
            self.stop(Stop.CANCELLED)

    def _ending(self, why: Stop) -> tuple[str, str]:
        return ("error", str(self._refusal)) if self._refusal else _ENDINGS[why]

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, RunFailure | ThreadwireError):
            return str(error)[:MAX_REASON_LENGTH].encode(errors="replace").decode()
        return (
            f"the agent raised {type(error).__name__}; the worker's log has the details under run {self.claim.run.id}"
        )

    def _on_outbox_stopped(self, sender: asyncio.Future[None]) -> None:
        if not sender.cancelled() and sender.exception():
            self.stop(Stop.FENCED)
