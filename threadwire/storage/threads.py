"""One tenant's threads, their states and their history."""

from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import msgspec

from threadwire.protocol.codec import decode, encode
from threadwire.protocol.errors import NoSuchThread
from threadwire.protocol.ids import new_id, new_nonce
from threadwire.protocol.state import Checkpoint, State
from threadwire.protocol.threads import ThreadRecord, ThreadStatus
from threadwire.storage.keys import new_id_beside
from threadwire.storage.partitions import TenantPartitions
from threadwire.storage.portions import in_portions
from threadwire.storage.refusals import Refusals
from threadwire.storage.scripts import Refused, Script
from threadwire.storage.search import Search, field_terms, owner_terms
from threadwire.storage.states import StateChanges, StateReader, decode_checkpoint, value_term

_CREATE = Script("create_thread")
_READ = Script("read_thread")
_PATCH = Script("patch_thread")
_COPY = Script("copy_thread")
_DELETE = Script("delete_thread")
_HISTORY = Script("read_history")

_decode_thread = msgspec.json.Decoder(ThreadRecord).decode

StateUpdate = Callable[[State], tuple[list[bytes] | None, dict[str, bytes]]]
"""From a state, the next one's messages and values."""


class Threads:
    def __init__(self, partitions: TenantPartitions) -> None:
        self._partitions = partitions

    async def create(self, thread_id: str, metadata: dict[str, Any], *, may_exist: bool = False) -> ThreadRecord:
        stored = _stored_metadata(metadata, self._partitions.scope.user)
        return _decode_thread(
            await self._run(_CREATE, thread_id, generation=new_nonce(), may_exist=may_exist, **stored)
        )

    async def get(self, thread_id: str) -> ThreadRecord:
        return _decode_thread(await self._run(_READ, thread_id))

    async def find(self, thread_id: str) -> ThreadRecord | None:
        try:
            return await self.get(thread_id)
        except NoSuchThread:
            return None

    def each(self, thread_ids: list[str]) -> AsyncIterator[ThreadRecord]:
        """Those that exist, in order."""
        return in_portions(self.find, thread_ids)

    def search(
        self,
        metadata: Mapping[str, Any] | None = None,
        values: Mapping[str, Any] | None = None,
        status: ThreadStatus | None = None,
    ) -> Search:
        terms = [*field_terms("m", metadata or {}), *field_terms("v", values or {})]
        return Search(self._partitions, "threads", [*terms, f"status={status}"] if status else terms)

    def reader(self, thread_id: str, generation: str) -> StateReader:
        return StateReader(self._partitions, thread_id, generation)

    async def state(self, thread: ThreadRecord) -> State:
        return await self.reader(thread.id, thread.generation).read(thread.checkpoint)

    async def state_at(self, thread_id: str, checkpoint_id: str) -> State:
        generation, checkpoint = await self._run(_HISTORY, thread_id, checkpoint_id=checkpoint_id)
        return await self.reader(thread_id, generation.decode()).read(decode_checkpoint(checkpoint))

    async def history(self, thread_id: str, limit: int, before: str | None = None) -> AsyncIterator[Checkpoint]:
        """Newest first."""
        while True:
            older, *stored = await self._run(_HISTORY, thread_id, limit=limit, before=before)
            for checkpoint in map(decode_checkpoint, stored):
                before, limit = checkpoint.id, limit - 1
                yield checkpoint
            if not (older and limit):
                return

    async def scratch(self, thread: ThreadRecord, field: str) -> bytes | None:
        """What the newest run left in the thread's scratch space."""
        shard = self._partitions.shard_of(thread.id)
        key = self._partitions.key(shard, "thread", thread.id, "scratch")
        stored: bytes | None = await self._partitions.redis.call(shard, "HGET", key, field)
        return stored

    async def patch(
        self,
        thread_id: str,
        metadata: dict[str, Any] | None = None,
        update: StateUpdate | None = None,
        from_checkpoint: str | None = None,
    ) -> ThreadRecord:
        """Merge `metadata` into the thread's, and add the checkpoint that `update` makes, in one step."""
        checkpoint_id = new_id()
        while True:
            thread = await self.get(thread_id)
            arguments: dict[str, Any] = {"generation": thread.generation, "revision": thread.revision}
            if metadata:
                arguments |= _stored_metadata(thread.metadata | metadata, thread.owner)
            if update:
                arguments |= await self._state_arguments(thread, update, from_checkpoint, checkpoint_id)
            try:
                return _decode_thread(await self._run(_PATCH, thread_id, **arguments))
            except Refused as refusal:
                if refusal.code != "changed":
                    raise

    async def copy(self, thread_id: str, at_checkpoint: str | None = None) -> ThreadRecord:
        terms = None
        if at_checkpoint:
            values = (await self.state_at(thread_id, at_checkpoint)).values
            terms = " ".join(value_term(key, decode(value)) for key, value in values.items())
        copy_id = new_id_beside(thread_id)
        return _decode_thread(
            await self._run(_COPY, thread_id, copy_id=copy_id, checkpoint_id=at_checkpoint, value_terms=terms)
        )

    async def delete(self, thread_id: str, *, idle_since: int | None = None) -> None:
        """With `idle_since`, in milliseconds, raise `Conflict` if the thread has been in use after that."""
        await self._run(_DELETE, thread_id, once=new_nonce(), idle_since=idle_since)

    async def _state_arguments(
        self, thread: ThreadRecord, update: StateUpdate, from_checkpoint: str | None, checkpoint_id: str
    ) -> dict[str, Any]:
        current = thread.checkpoint.id if thread.checkpoint else None
        base = await (self.state_at(thread.id, from_checkpoint) if from_checkpoint else self.state(thread))
        changes = StateChanges(thread, base)
        events = changes.add(*update(base), "update", id=checkpoint_id)
        return {
            "events": encode(events)[1:-1],
            "event_count": len(events),
            "current_checkpoint": current,
            "branches": from_checkpoint not in (None, current),
            "message_count": thread.message_count,
            "value_count": thread.value_count,
            **changes.take(),
        }

    async def _run(self, script: Script, thread_id: str, **arguments: Any) -> Any:
        with Refusals(thread=thread_id, checkpoint=arguments.get("checkpoint_id") or arguments.get("before")):
            shard = self._partitions.shard_of(thread_id)
            return await self._partitions.run(script, shard, thread_id=thread_id, **arguments)


def _stored_metadata(metadata: dict[str, Any], owner: str | None) -> dict[str, Any]:
    return {"metadata": encode(metadata), "terms": " ".join([*owner_terms(owner), *field_terms("m", metadata)])}
