"""Reading and writing states. A thread keeps each message and value once, in pools that only grow."""

import asyncio
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from threadwire.protocol.codec import decode, encode
from threadwire.protocol.errors import NoSuchThread, TooLarge
from threadwire.protocol.events import Event
from threadwire.protocol.ids import new_id
from threadwire.protocol.state import Checkpoint, Source, State
from threadwire.protocol.threads import ThreadRecord
from threadwire.storage.partitions import TenantPartitions
from threadwire.storage.scripts import Blobs
from threadwire.storage.search import MAX_FIELDS, term

PARTS_A_READ = 500
REFERENCE_MARK = b"\t"
"""Stands on both sides of spans that take the place of messages in a list. Compact JSON has no other bare tab."""
MIN_REFERENCED_MESSAGES = 4

decode_checkpoint = msgspec.json.Decoder(Checkpoint).decode


class StateReader:
    """Expands one thread's checkpoints. It keeps what it has read, so a later state costs only what is new."""

    def __init__(self, partitions: TenantPartitions, thread_id: str, generation: str) -> None:
        self.generation = generation
        self._partitions = partitions
        self._thread_id = thread_id
        self._messages: dict[int, bytes] = {}
        self._values: dict[int, bytes] = {}

    async def read(self, checkpoint: Checkpoint | None) -> State:
        if not checkpoint:
            return State()
        messages = None if checkpoint.spans is None else await self._read_messages(_positions(checkpoint))
        # Unlike messages, a value that has been replaced seldom comes back.
        values = {at: self._values[at] for at in checkpoint.positions.values() if at in self._values}
        await self._fetch("values", values, checkpoint.positions.values())
        self._values = values
        return State(checkpoint, messages, {key: values[at] for key, at in checkpoint.positions.items()})

    async def expand(self, data: bytes) -> bytes:
        """JSON, with the messages in place of each reference that `StateChanges.refer` made."""
        parts = data.split(REFERENCE_MARK)
        for index in range(1, len(parts), 2):
            positions = [position for start, stop in decode(parts[index]) for position in range(start, stop)]
            parts[index] = b",".join(await self._read_messages(positions))
        return b"".join(parts)

    async def _read_messages(self, positions: list[int]) -> list[bytes]:
        await self._fetch("messages", self._messages, positions)
        return list(map(self._messages.__getitem__, positions))

    async def _fetch(self, pool: str, known: dict[int, bytes], positions: Iterable[int]) -> None:
        if missing := sorted(set(positions).difference(known)):
            await asyncio.gather(*(self._fetch_span(pool, known, *span) for span in _spans(missing)))

    async def _fetch_span(self, pool: str, known: dict[int, bytes], start: int, stop: int) -> None:
        shard = self._partitions.shard_of(self._thread_id)
        key = self._partitions.key(shard, "thread", self._thread_id, self.generation, pool)
        for first in range(start, stop, PARTS_A_READ):
            wanted = range(first, min(first + PARTS_A_READ, stop))
            parts = await self._partitions.redis.call(shard, "LRANGE", key, wanted[0], wanted[-1])
            if len(parts) != len(wanted):
                raise NoSuchThread(self._thread_id)
            known.update(zip(wanted, parts, strict=True))


class StateChanges:
    """Turns a thread's next states into checkpoints and the few parts that its pools lack."""

    def __init__(self, thread: ThreadRecord, state: State) -> None:
        self._message_count = thread.message_count
        self._value_count = thread.value_count
        self._messages, self._values = Blobs(), Blobs()
        self._checkpoints: dict[str, bytes] = {}
        self._terms: dict[tuple[str, int], str] = {}
        self._stored_values = thread.checkpoint.positions if thread.checkpoint else {}
        self.branch_from(state)

    def branch_from(self, state: State) -> None:
        """Make `state` the parent of the next checkpoint."""
        self.state = state
        self._positions = _positions(state.checkpoint) if state.checkpoint else []

    def add(self, messages: list[bytes] | None, values: dict[str, bytes], source: Source, **fields: Any) -> list[Event]:
        """Add a checkpoint, and return the two events that announce it. `fields` are those of `Checkpoint`."""
        if len(values) > MAX_FIELDS:
            raise TooLarge(f"a state may have {MAX_FIELDS} top-level keys, not {len(values)}")
        parent = self.state.checkpoint
        defaults = {"id": new_id(), "parent_id": parent and parent.id, "step": parent.step + 1 if parent else -1}
        checkpoint = Checkpoint(
            source=source,
            spans=self._place_messages(messages),
            positions=self._place_values(values),
            **{**defaults, **fields},
        )
        self.state = State(checkpoint, None if messages is None else list(messages), dict(values))
        # Moving a repeated id to the end keeps the newest checkpoint last.
        self._checkpoints.pop(checkpoint.id, None)
        self._checkpoints[checkpoint.id] = stored = encode(checkpoint)
        envelope = {"id": checkpoint.id, "step": checkpoint.step, "source": source}
        if checkpoint.parent_id:
            envelope["parentId"] = checkpoint.parent_id
        return [Event.of("checkpoints", envelope), Event("values", (), msgspec.Raw(stored))]

    def refer(self, messages: list[bytes]) -> bytes:
        """Messages as a JSON list, with a reference for as many of the first as the state begins with."""
        shared = sum(itertools.takewhile(bool, map(operator.eq, messages, self.state.messages or ())))
        if shared >= MIN_REFERENCED_MESSAGES:
            spans = encode(list(_spans(self._positions[:shared])))
            messages = [REFERENCE_MARK + spans + REFERENCE_MARK, *messages[shared:]]
        return b"[%b]" % b",".join(messages)

    def take(self) -> dict[str, Any]:
        """The arguments for `write_state` in lua/lib/state.lua; empty if nothing was added since the last call."""
        if not self._checkpoints or not self.state.checkpoint:
            return {}
        arguments: dict[str, Any] = {
            "messages": self._messages,
            "values": self._values,
            "checkpoint_ids": list(self._checkpoints),
            "checkpoints": Blobs(self._checkpoints.values()),
        }
        self._messages, self._values, self._checkpoints = Blobs(), Blobs(), {}
        if (positions := self.state.checkpoint.positions) != self._stored_values:
            self._stored_values = positions
            self._terms = {
                place: self._terms.get(place) or value_term(place[0], decode(self.state.values[place[0]]))
                for place in positions.items()
            }
            arguments["value_terms"] = " ".join(self._terms.values())
        return arguments

    def _place_messages(self, messages: list[bytes] | None) -> list[tuple[int, int]] | None:
        old = self.state.messages or []
        if messages is None:
            self._positions = []
            return None
        if messages[: len(old)] == old:
            spans = list(self.state.checkpoint.spans or ()) if self.state.checkpoint else []
            added = [self._pool_message(message) for message in messages[len(old) :]]
            self._positions += added
            return list(_spans(added, spans))
        known = dict(zip(old, self._positions, strict=True))
        self._positions = [known[message] if message in known else self._pool_message(message) for message in messages]
        return list(_spans(self._positions))

    def _pool_message(self, message: bytes) -> int:
        self._messages.append(message)
        self._message_count += 1
        return self._message_count - 1

    def _place_values(self, values: dict[str, bytes]) -> dict[str, int]:
        positions = {}
        for key, value in values.items():
            if self.state.checkpoint and self.state.values.get(key) == value:
                positions[key] = self.state.checkpoint.positions[key]
            else:
                self._values.append(value)
                positions[key] = self._value_count
                self._value_count += 1
        return positions


def value_term(key: str, value: Any) -> str:
    return term("v", key, value)


def _positions(checkpoint: Checkpoint) -> list[int]:
    return [position for start, stop in checkpoint.spans or () for position in range(start, stop)]


def _spans(positions: Iterable[int], earlier: list[tuple[int, int]] | None = None) -> Iterator[tuple[int, int]]:
    """Positions as half-open ranges, continuing `earlier` ones."""
    *done, (start, stop) = earlier or [(0, 0)]
    yield from done
    for position in positions:
        if position != stop:
            if stop > start:
                yield start, stop
            start = position
        stop = position + 1
    if stop > start:
        yield start, stop
