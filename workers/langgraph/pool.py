"""A graph's values, split into parts that a thread stores once however many checkpoints hold them.

A value packs into a small tree. Its leaves are either inline or positions in the thread's pool, which only grows.
"""

import copy
import itertools
import operator
from collections.abc import Iterable
from typing import Any, TypeAlias

import msgspec
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.types import Send

from workers.langgraph.messages import plain_to_stored, to_json, to_stored
from workers.langgraph.records import Records
from workers.langgraph.serde import dump, load
from workers.runner import RunFailure

INLINE_BYTES = 128
SMALL_ITEMS_A_PART = 16
MAX_FIELDS = 32
MAX_DEPTH = 4
MIN_HISTORY = 8
PART_OVERHEAD_BYTES = 1500

SIZE_FIELD = "size"
FIRST_OTHER = 1 << 31
"""Parts that are no messages are numbered from here, so that a history stays one range of positions."""

_fields_of = operator.attrgetter("fields")


class Items(msgspec.Struct, array_like=True, tag=0):
    """A list, or with `pairs` a dictionary."""

    spans: "Packed"
    """Positions, as a flat list of starts and stops. It is packed in turn, since it grows with the list."""
    grouped: bool = False
    pairs: bool = False


class Fields(msgspec.Struct, array_like=True, tag=1):
    fields: "dict[str, Packed]"


class Sent(msgspec.Struct, array_like=True, tag=2):
    """A `Send`, whose argument is often the whole state."""

    envelope: bytes
    argument: "Packed"


class Snapshot(msgspec.Struct, array_like=True, tag=3):
    """The whole value of a `DeltaChannel`."""

    value: "Packed"


class Each(msgspec.Struct, array_like=True, tag=4):
    """A list whose items are trees of their own."""

    items: "list[Packed]"


Packed: TypeAlias = bytes | int | Items | Fields | Sent | Snapshot | Each


class _Seen:
    """A message and its encodings. Nodes edit messages in place, so `fields` remembers what was encoded."""

    __slots__ = ("fields", "json", "message", "position")

    def __init__(self, message: BaseMessage, position: int | None = None) -> None:
        self.message = message
        self.fields: dict[str, Any] = _copy(message.__dict__)
        self.position = position
        self.json = b""

    def matches(self, message: BaseMessage) -> bool:
        try:
            return self.fields == message.__dict__
        except ValueError:  # An array among the artifacts has no truth value.
            return False


class Parts:
    """What a worker knows of one thread's pool. It may be kept from one run to the next."""

    def __init__(self) -> None:
        self.stamp = ""
        """Names the attempt that left it. It is good for as long as the thread's records descend from that one's."""
        self.weight = 0
        self.blobs: dict[int, bytes] = {}
        self.positions: dict[bytes, int] = {}
        self.by_id: dict[str | int, _Seen] = {}
        self.by_position: dict[int, _Seen] = {}
        self.history: list[_Seen] = []
        """The last long list of messages. The next is most often that one with more at its end."""

    def add(self, position: int, blob: bytes) -> None:
        self.blobs[position], self.positions[blob] = blob, position
        # A message is held three times: packed, as JSON and as an object.
        self.weight += 3 * len(blob) + PART_OVERHEAD_BYTES


class Pool:
    def __init__(self, records: Records, parts: Parts, size: bytes | None) -> None:
        self.parts = parts
        self._records = records
        self._next = list(map(int, size.split())) if size else [FIRST_OTHER, 0]
        """The next free position for any other part, and for a message."""

    def messages_json(self, messages: list[Any]) -> list[bytes]:
        pairs = zip(self._see_start(messages), messages, strict=False)
        known = [seen.json or self.message_json(message) for seen, message in pairs]
        return known + list(map(self.message_json, messages[len(known) :]))

    def message_json(self, message: Any) -> bytes:
        if not isinstance(message, BaseMessage):
            return to_json(plain_to_stored(message))
        seen = self._see(message)
        if not seen.json:
            seen.json = to_json(to_stored(message))
        return seen.json

    def pack(self, value: Any, depth: int = 0) -> Packed:
        kind = type(value)
        if isinstance(value, BaseMessage):
            return self._place(value)
        if kind is _DeltaSnapshot:
            return Snapshot(self.pack(value.value, depth))
        if kind is Send:
            envelope = copy.copy(value)
            envelope.arg = None
            return Sent(dump(envelope), self.pack(value.arg, depth))
        if kind is list and value and isinstance(value[0], BaseMessage):
            pairs = zip(self._see_start(value), value, strict=False)
            known = [self._place(item) if seen.position is None else seen.position for seen, item in pairs]
            return self._items([*known, *map(self._place, value[len(known) :])])
        if kind is list and value and type(value[0]) is Send and depth < MAX_DEPTH:
            return Each([self.pack(send, depth + 1) for send in value])
        if kind is dict and depth < MAX_DEPTH and len(value) <= MAX_FIELDS and all(type(key) is str for key in value):
            return Fields({key: self.pack(item, depth + 1) for key, item in value.items()})
        if len(blob := dump(value)) <= INLINE_BYTES:
            return blob
        if kind is list or kind is dict:
            return self._pack_collection(value, len(blob))
        return self._intern(blob)

    async def unpack(self, packed: Packed) -> Any:
        match packed:
            case bytes():
                return load(packed)
            case int():
                return (await self._take([packed]))[0]
            case Snapshot():
                return _DeltaSnapshot(await self.unpack(packed.value))
            case Sent():
                send = load(packed.envelope)
                send.arg = await self.unpack(packed.argument)
                return send
            case Each():
                return [await self.unpack(item) for item in packed.items]
            case Fields():
                await self._fetch([item for item in packed.fields.values() if isinstance(item, int)])
                return {key: await self.unpack(item) for key, item in packed.fields.items()}
        spans = await self.unpack(packed.spans)
        items = await self._take(list(itertools.chain.from_iterable(map(range, spans[::2], spans[1::2]))))
        if packed.grouped:
            items = list(itertools.chain.from_iterable(items))
        return dict(items) if packed.pairs else items

    def _pack_collection(self, value: list[Any] | dict[Any, Any], size: int) -> Packed:
        pairs = isinstance(value, dict)
        if pairs and not all(type(key) in (str, int) for key in value):
            return self._intern(dump(value))
        items = list(value.items()) if isinstance(value, dict) else value
        if grouped := size < INLINE_BYTES * len(items):
            items = [items[at : at + SMALL_ITEMS_A_PART] for at in range(0, len(items), SMALL_ITEMS_A_PART)]
        return self._items(map(self._place, items), grouped, pairs)

    def _items(self, positions: Iterable[int], grouped: bool = False, pairs: bool = False) -> Items:
        spans: list[int] = []
        stop = None
        for position in positions:
            if position != stop:
                spans += (position,) if stop is None else (stop, position)
            stop = position + 1
        return Items(self.pack([*spans, stop]), grouped, pairs)

    def _place(self, item: Any) -> int:
        if not isinstance(item, BaseMessage):
            return self._intern(dump(item))
        seen = self._see(item)
        if seen.position is None:
            seen.position = self._intern(dump(item), is_message=True)
            if item.id:
                self.parts.by_position[seen.position] = seen
        return seen.position

    def _see_start(self, items: list[Any]) -> list[_Seen]:
        """`_see` for the items up to the first that is no message, with the unchanged history checked in one go."""
        history = self.parts.history
        if len(items) < MIN_HISTORY:
            return []
        try:
            same = sum(itertools.takewhile(bool, map(operator.eq, map(_fields_of, history), map(vars, items))))
        except (TypeError, ValueError):
            same = 0
        rest = itertools.takewhile(lambda item: isinstance(item, BaseMessage), items[same:])
        self.parts.history = history = history[:same] + list(map(self._see, rest))
        return history

    def _see(self, message: BaseMessage) -> _Seen:
        key = message.id or id(message)
        seen = self.parts.by_id.get(key)
        if seen is None or not seen.matches(message):
            seen = self.parts.by_id[key] = _Seen(message)
        return seen

    def _intern(self, blob: bytes, is_message: bool = False) -> int:
        position = self.parts.positions.get(blob)
        if position is None:
            position = self._next[is_message]
            self._next[is_message] += 1
            self.parts.add(position, blob)
            self._records.write(str(position), blob)
            self._records.write(SIZE_FIELD, b"%d %d" % tuple(self._next))
        return position

    async def _take(self, positions: list[int]) -> list[Any]:
        await self._fetch(positions)
        return list(map(self._revive, positions))

    async def _fetch(self, positions: list[int]) -> None:
        if missing := sorted(set(positions).difference(self.parts.blobs)):
            for position, blob in zip(missing, await self._records.read(list(map(str, missing))), strict=True):
                if blob is None:
                    raise RunFailure("part of the thread's saved state is missing")
                self.parts.add(position, blob)

    def _revive(self, position: int) -> Any:
        seen = self.parts.by_position.get(position)
        if seen and seen.matches(seen.message):
            return seen.message
        value = load(self.parts.blobs[position])
        # A reducer gives a message without an id one in place, so two alike must not be one object.
        if isinstance(value, BaseMessage) and value.id:
            self.parts.by_position[position] = self.parts.by_id[value.id] = _Seen(value, position)
        return value


def _copy(value: Any) -> Any:
    """A deep copy, several times as quick as `deepcopy` for what messages usually hold."""
    kind = type(value)
    if kind is dict:
        return {key: _copy(item) for key, item in value.items()}
    if kind is list:
        return list(map(_copy, value))
    return value if value is None or kind in (str, int, float, bool) else copy.deepcopy(value)
