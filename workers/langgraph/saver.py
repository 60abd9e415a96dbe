"""LangGraph's checkpointer, for one thread and one attempt, on the thread's records.

| Field | Holds |
|---|---|
| `head:<namespace>` | the id of the namespace's newest checkpoint |
| `c:<id>:<namespace>` | a checkpoint |
| `w<n>:<id>:<namespace>` | the nth set of pending writes made on it |
| `<position>`, `size` | the pool |
| `stamps` | the attempts that most recently kept the pool in memory |
"""

import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from typing import Any, TypeVar, cast

import msgspec
from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import ERROR, NULL_TASK_ID, RESUME
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    PendingWrite,
)
from langgraph.checkpoint.serde.types import _TranscriptWrite

from threadwire.protocol.ids import new_nonce
from workers.langgraph.pool import SIZE_FIELD, Fields, Packed, Parts, Pool, Snapshot
from workers.langgraph.records import Records
from workers.langgraph.serde import SERDE, dump, load
from workers.runner import RunFailure

T = TypeVar("T")

ROOT = ""
MAX_STAMPS = 16
WRITES_A_READ = 4

_STAMPS_FIELD = "stamps"


class _Record(msgspec.Struct, array_like=True):
    parent_id: str | None
    previous_id: str | None
    """The checkpoint made before it in its namespace, on whichever branch."""
    header: bytes
    values: dict[str, Packed]


class _Writes(msgspec.Struct, array_like=True):
    task_id: str
    task_path: str
    writes: list[tuple[str, Packed]]


_encode = msgspec.msgpack.Encoder().encode
_decode_record = msgspec.msgpack.Decoder(_Record).decode
_decode_writes = msgspec.msgpack.Decoder(_Writes).decode


class Saver(BaseCheckpointSaver[int]):
    """Writes are queued and never block, since a sync subgraph may make them while the loop waits for it."""

    serde = SERDE
    pool: Pool

    def __init__(self, thread_id: str, records: Records) -> None:
        self.heads: dict[str, str | None] = {}
        self.created: set[str] = set()
        """The checkpoints that this attempt has made."""
        self.after_put: Callable[[str], Awaitable[None]] | None = None
        """Is given the namespace of each checkpoint that an async graph makes. The graph waits for it."""
        self.after_result: Callable[[str], None] | None = None
        """Is given the id of each task whose result has been written, on any thread."""
        self._thread_id = thread_id
        self._records = records
        self._stamps: list[str] = []
        self._write_counts: dict[tuple[str, str], int] = {}
        self._newest: dict[str, tuple[str, dict[str, Packed]]] = {}
        self._transcripts: dict[str | None, list[Any]] = {}
        self._lock = threading.Lock()

    async def open(self, cached: Parts | None, checkpoint_id: str | None) -> None:
        """Read, in one round trip, all that a turn from that checkpoint usually needs."""
        ahead = _checkpoint_fields(ROOT, checkpoint_id) if checkpoint_id else []
        size, stamps, head, *_ = await self._records.read([SIZE_FIELD, _STAMPS_FIELD, _head_field(ROOT), *ahead])
        self._stamps = (stamps or b"").decode().split()
        self.heads[ROOT] = head.decode() if head else None
        parts = cached if cached and cached.stamp in self._stamps else Parts()
        self.pool = Pool(self._records, parts, size)

    def stamp(self) -> Parts:
        """Mark what is in memory as good for a later run."""
        parts = self.pool.parts
        parts.stamp = new_nonce()
        self._records.write(_STAMPS_FIELD, " ".join([*self._stamps, parts.stamp][-MAX_STAMPS:]).encode())
        return parts

    def commit_root(self, checkpoint_id: str) -> None:
        """The stored head of the root moves only together with the thread's own checkpoint."""
        self._records.write(_head_field(ROOT), checkpoint_id.encode())
        self._records.release()

    async def has(self, checkpoint_id: str) -> bool:
        return (await self._records.read(_checkpoint_fields(ROOT, checkpoint_id)))[0] is not None

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        namespace = self._namespace(config)
        checkpoint_id = config["configurable"].get("checkpoint_id") or await self._head(config)
        if not checkpoint_id or not (record := await self._record(namespace, checkpoint_id)):
            return None
        await self._head(config)
        return await self._expand(namespace, checkpoint_id, record)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        config = config or self._config(ROOT, None)
        namespace, only = self._namespace(config), config["configurable"].get("checkpoint_id")
        bound = before["configurable"].get("checkpoint_id") if before else None
        checkpoint_id, found = only or await self._head(config), 0
        while checkpoint_id and found != limit and (record := await self._record(namespace, checkpoint_id)):
            if (not bound or checkpoint_id < bound) and (filter or {}).items() <= load(record.header)[1].items():
                found += 1
                yield await self._expand(namespace, checkpoint_id, record)
            checkpoint_id = None if only else record.previous_id

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        await self._head(config)
        saved = self.put(config, checkpoint, metadata, new_versions)
        if self.after_put:
            await self.after_put(self._namespace(config))
        return saved

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self.put_writes(config, writes, task_id, task_path)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return _without_waiting(self.aget_tuple(config))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        namespace, checkpoint_id = self._namespace(config), checkpoint["id"]
        parent_id = config["configurable"].get("checkpoint_id")
        if run_id := config.get("metadata", {}).get("run_id"):
            metadata = {"run_id": str(run_id), **metadata}
        header = dump([{key: value for key, value in checkpoint.items() if key != "channel_values"}, metadata])
        with self._lock:
            values = self._pack_values(namespace, parent_id, checkpoint, new_versions)
            previous_id = self.heads.get(namespace)
            if previous_id == checkpoint_id:
                previous_id = parent_id
            record = _Record(parent_id, previous_id, header, values)
            self._records.write(_record_field(namespace, checkpoint_id), _encode(record))
            if namespace != ROOT:
                self._records.write(_head_field(namespace), checkpoint_id.encode())
            self.heads[namespace] = checkpoint_id
            self._newest[namespace] = checkpoint_id, values
            self.created.add(checkpoint_id)
        return self._config(namespace, checkpoint_id)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        # An answer that names no interrupt belongs to its run. Kept, it would answer the next question too.
        kept = [(channel, value) for channel, value in writes if (task_id, channel) != (NULL_TASK_ID, RESUME)]
        place = self._namespace(config), config["configurable"]["checkpoint_id"]
        with self._lock:
            packed = _Writes(task_id, task_path, [(channel, self.pool.pack(value)) for channel, value in kept])
            # LangGraph writes only on a checkpoint that it has read or made.
            number = self._write_counts.get(place, 0)
            self._write_counts[place] = number + 1
            self._records.write(_writes_field(*place, number), _encode(packed))
        if self.after_result and all(channel != ERROR for channel, _ in writes):
            self.after_result(task_id)

    def _pack_values(
        self, namespace: str, parent_id: str | None, checkpoint: Checkpoint, new_versions: ChannelVersions
    ) -> dict[str, Packed]:
        newest_id, earlier = self._newest.get(namespace, (None, {}))
        unchanged = earlier.keys() - new_versions.keys() if newest_id == parent_id else set()
        # LangGraph leaves out a delta channel that did not change, and would search the ancestors for it.
        values = {channel: earlier[channel] for channel in unchanged if type(earlier[channel]) is Snapshot}
        for channel, value in checkpoint["channel_values"].items():
            if type(value) is _TranscriptWrite:
                values[channel] = self.pool.pack(self._whole_transcript(value))
            else:
                values[channel] = earlier[channel] if channel in unchanged else self.pool.pack(value)
        return values

    def _whole_transcript(self, write: _TranscriptWrite) -> Sequence[Any]:
        """The pool shares a list's items already, and a transcript channel restored from a list stays one."""
        earlier = self._transcripts.get(write.transcript_id) or self._transcripts.get(write.parent_transcript_id, [])
        whole = self._transcripts[write.transcript_id] = earlier[: write.base] + [one.value for one in write.entries]
        return whole

    async def _head(self, config: RunnableConfig) -> str | None:
        namespace = self._namespace(config)
        if namespace not in self.heads:
            ancestors = config["configurable"].get("checkpoint_map") or {}
            # A namespace that holds a task's id is no older than the checkpoint that the task came from.
            is_new = ":" in namespace and ancestors and self.created.issuperset(ancestors.values())
            (head,) = [None] if is_new else await self._records.read([_head_field(namespace)])
            self.heads.setdefault(namespace, head.decode() if head else None)
        return self.heads[namespace]

    async def _record(self, namespace: str, checkpoint_id: str) -> _Record | None:
        fields = _checkpoint_fields(namespace, checkpoint_id)
        stored, *_ = await self._records.read(fields[:1] if checkpoint_id in self.created else fields)
        return _decode_record(stored) if stored else None

    async def _expand(self, namespace: str, checkpoint_id: str, record: _Record) -> CheckpointTuple:
        checkpoint, metadata = load(record.header)
        checkpoint["channel_values"] = await self.pool.unpack(Fields(record.values))
        self._newest[namespace] = checkpoint_id, record.values
        return CheckpointTuple(
            self._config(namespace, checkpoint_id),
            checkpoint,
            metadata,
            self._config(namespace, record.parent_id) if record.parent_id else None,
            await self._pending_writes(namespace, checkpoint_id),
        )

    async def _pending_writes(self, namespace: str, checkpoint_id: str) -> Any:
        place = namespace, checkpoint_id
        if place not in self._write_counts and checkpoint_id not in self.created:
            count, probed = 0, 0
            while count == probed:
                probed = max(WRITES_A_READ, probed * 4)
                count = sum(map(bool, await self._records.read([_writes_field(*place, n) for n in range(probed)])))
            self._write_counts.setdefault(place, count)
        fields = [_writes_field(*place, number) for number in range(self._write_counts.get(place, 0))]
        merged: dict[tuple[str, int], tuple[str, str, Packed]] = {}
        for stored in await self._records.read(fields):
            made = _decode_writes(stored or b"")
            for index, (channel, packed) in enumerate(made.writes):
                # An error, an interrupt or an answer replaces the task's last. Any other write is final.
                key = made.task_id, WRITES_IDX_MAP.get(channel, index)
                if key[1] < 0 or key not in merged:
                    merged[key] = made.task_path, channel, packed
        ordered = sorted(merged, key=lambda key: (merged[key][0], key))
        pending: Sequence[PendingWrite] = [
            (key[0], merged[key][1], await self.pool.unpack(merged[key][2])) for key in ordered
        ]
        return pending

    def _namespace(self, config: RunnableConfig) -> str:
        return cast(str, config["configurable"].get("checkpoint_ns", ROOT))

    def _config(self, namespace: str, checkpoint_id: str | None) -> RunnableConfig:
        place = {"thread_id": self._thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
        return {"configurable": place}

    # Last, since its name hides the builtin from the annotations below it.
    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        async def collect() -> Sequence[CheckpointTuple]:
            return [saved async for saved in self.alist(config, **options)]

        return iter(_without_waiting(collect()))


def _without_waiting(reading: Coroutine[Any, Any, T]) -> T:
    """Finish a read for a sync caller. Off the loop's thread, `Records` blocks rather than suspends."""
    try:
        reading.send(None)
    except StopIteration as done:
        return cast(T, done.value)
    reading.close()
    raise RunFailure("an async node called a subgraph's `invoke`, which would block the worker; await `ainvoke`")


def _head_field(namespace: str) -> str:
    return f"head:{namespace}"


def _record_field(namespace: str, checkpoint_id: str) -> str:
    return f"c:{checkpoint_id}:{namespace}"


def _writes_field(namespace: str, checkpoint_id: str, number: int) -> str:
    return f"w{number}:{checkpoint_id}:{namespace}"


def _checkpoint_fields(namespace: str, checkpoint_id: str) -> list[str]:
    writes = (_writes_field(namespace, checkpoint_id, number) for number in range(WRITES_A_READ))
    return [_record_field(namespace, checkpoint_id), *writes]
