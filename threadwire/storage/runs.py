"""One tenant's runs, as a gateway sees them. Workers use `queue.py`."""

import contextlib
import hashlib
import logging
from collections.abc import AsyncIterator, Mapping
from typing import Any

import msgspec

from threadwire.protocol.codec import encode
from threadwire.protocol.errors import Conflict, NoSuchRun, ThreadwireError
from threadwire.protocol.ids import new_id, new_nonce
from threadwire.protocol.runs import CancelAction, RunRecord, RunSpec, has_messages
from threadwire.protocol.state import State
from threadwire.protocol.threads import ThreadRecord
from threadwire.storage.keys import new_id_beside
from threadwire.storage.partitions import TenantPartitions
from threadwire.storage.portions import in_portions
from threadwire.storage.refusals import Refusals
from threadwire.storage.scripts import Script
from threadwire.storage.search import Search, field_terms, owner_terms, term
from threadwire.storage.states import StateReader, decode_checkpoint
from threadwire.storage.threads import Threads
from threadwire.telemetry import tracing

logger = logging.getLogger(__name__)

IDEMPOTENCY_SECONDS = 24 * 3600

_START = Script("start_run")
_REMEMBER = Script("remember_request")
_READ = Script("read_run")
_CANCEL = Script("cancel_run")
_DELETE = Script("delete_run")

decode_run = msgspec.json.Decoder(RunRecord).decode


class Idempotency(msgspec.Struct):
    key: str
    request: Any
    """What the client sent. The key may be used again only for an equal request."""


class Runs:
    def __init__(self, partitions: TenantPartitions) -> None:
        self._partitions = partitions

    async def start(
        self,
        thread_id: str | None,
        spec: RunSpec,
        *,
        create_thread: bool,
        idempotency: Idempotency | None = None,
        awaited: bool = False,
        generation: str | None = None,
    ) -> RunRecord:
        """Accept a run, on a new thread if none is named. A thread of another `generation` counts as missing.

        `awaited` marks the run until `EventLog.mark_watched`.
        """
        thread_id, run_id = await self._choose_ids(thread_id, idempotency)
        if trace := tracing.carrier():
            spec = msgspec.structs.replace(spec, trace=trace)
        with Refusals(thread=thread_id, checkpoint=spec.checkpoint_id, interrupt=", ".join(spec.answers)):
            accepted = await self._partitions.accept(
                _START,
                self._partitions.shard_of(thread_id),
                thread_id=thread_id,
                create_thread=create_thread,
                generation=new_nonce(),
                owner_terms=" ".join(owner_terms(self._partitions.scope.user)),
                labels=encode(spec.labels),
                label_terms=" ".join(field_terms("m", spec.labels)),
                run_id=run_id,
                agent_id=spec.agent_id,
                spec=encode(spec),
                terms=" ".join([term("a", spec.agent_id), *field_terms("m", spec.metadata)]),
                strategy=spec.multitask_strategy,
                inject=spec.multitask_strategy == "inject" and _is_only_messages(spec),
                answers=list(spec.answers),
                checkpoint_id=spec.checkpoint_id,
                timeout_ms=spec.timeout and round(spec.timeout * 1000),
                delay_ms=spec.delay and round(spec.delay * 1000),
                ephemeral=spec.on_completion == "delete",
                webhook=spec.webhook is not None,
                quiet=spec.edit is not None,
                awaited=awaited,
                only_generation=generation,
                remember_seconds=IDEMPOTENCY_SECONDS if idempotency else None,
            )
        if accepted.startswith(b'{"unlabelled"'):
            # The run is accepted, whatever becomes of this. The thread's next run would try again.
            with contextlib.suppress(ThreadwireError):
                await Threads(self._partitions).patch(thread_id, spec.labels)
        logger.debug("accepted run %s", run_id, extra={"thread_id": thread_id, "run_id": run_id})
        run = decode_run(accepted)
        if not run.spec.agent_id:
            run.spec = spec
        return run.as_seen_by(self._partitions.scope.user)

    async def repeated(self, thread_id: str | None, idempotency: Idempotency) -> RunRecord | None:
        """The run that an earlier request with this key started, if there is one."""
        name = self._name_of(idempotency)
        shard = self._partitions.shard_of(name)
        record = await self._partitions.redis.call(shard, "GET", self._partitions.key(shard, "idempotency", name))
        return (
            await self.find(_ids_in(record.decode(), term("r", thread_id, idempotency.request))[1]) if record else None
        )

    async def get(self, run_id: str) -> RunRecord:
        (run,) = await self._run(_READ, run_id)
        return decode_run(run).as_seen_by(self._partitions.scope.user)

    async def find(self, run_id: str) -> RunRecord | None:
        try:
            return await self.get(run_id)
        except NoSuchRun:
            return None

    async def newest_spec(self, thread: ThreadRecord) -> RunSpec:
        """For a run to go on from, and never to be shown. If that run is gone, it has no settings."""
        if run_id := thread.run_id or thread.source_run_id:
            with contextlib.suppress(NoSuchRun):
                (run,) = await self._run(_READ, run_id)
                return decode_run(run).spec
        return RunSpec(agent_id="", user=thread.owner)

    def each(self, run_ids: list[str]) -> AsyncIterator[RunRecord]:
        """Those that exist, in order."""
        return in_portions(self.find, run_ids)

    async def result(self, run_id: str) -> State:
        """The state in which a finished run left its thread."""
        thread_id, generation, *checkpoint = await self._run(_READ, run_id, with_checkpoint=True)
        reader = StateReader(self._partitions, thread_id.decode(), generation.decode())
        return await reader.read(decode_checkpoint(checkpoint[0]) if any(checkpoint) else None)

    def search(
        self,
        metadata: Mapping[str, Any] | None = None,
        status: str | None = None,
        thread: ThreadRecord | None = None,
        agent_id: str | None = None,
    ) -> Search:
        """The status `pending` includes runs that are running."""
        terms = field_terms("m", metadata or {})
        if status:
            terms.append(f"status={status}")
        if agent_id is not None:
            terms.append(term("a", agent_id))
        if not thread:
            return Search(self._partitions, "runs", terms)
        terms += [f"thread={thread.id}.{thread.generation}", "all"]
        return Search(self._partitions, "runs", terms, [self._partitions.shard_of(thread.id)])

    async def cancel(self, run_id: str, action: CancelAction, reason: str) -> None:
        await self._run(_CANCEL, run_id, action=action, reason=reason)

    async def delete(self, run_id: str) -> None:
        await self._run(_DELETE, run_id, once=new_nonce())

    async def _choose_ids(self, thread_id: str | None, idempotency: Idempotency | None) -> tuple[str, str]:
        """New ids, or those that an earlier request with the same key was given."""
        chosen_thread = thread_id or new_id()
        run_id = new_id_beside(chosen_thread)
        if not idempotency:
            return chosen_thread, run_id
        name = self._name_of(idempotency)
        shard = self._partitions.shard_of(name)
        request = term("r", thread_id, idempotency.request)
        record = f"{request} {chosen_thread} {run_id}"
        earlier = await self._partitions.accept(_REMEMBER, shard, name=name, record=record, seconds=IDEMPOTENCY_SECONDS)
        return _ids_in(earlier.decode() if earlier else record, request)

    def _name_of(self, idempotency: Idempotency) -> str:
        return hashlib.sha256(encode([self._partitions.scope.user, idempotency.key])).hexdigest()[:32]

    async def _run(self, script: Script, run_id: str, **arguments: Any) -> Any:
        with Refusals(run=run_id):
            return await self._partitions.run(script, self._partitions.shard_of(run_id), run_id=run_id, **arguments)


def _ids_in(record: str, request: str) -> tuple[str, str]:
    """The thread and the run in what an idempotency key holds, provided that it was made for `request`."""
    first_request, thread_id, run_id = record.split()
    if first_request != request:
        raise Conflict("this idempotency key was already used for a different request")
    return thread_id, run_id


def _is_only_messages(spec: RunSpec) -> bool:
    """Whether an active run could take this one's input without anything else being lost."""
    return has_messages(spec.input) and len(spec.input) == 1 and not (spec.checkpoint_id or spec.delay or spec.timeout)
