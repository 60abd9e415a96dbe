"""A thread's event log: events, the batches that carry them, and positions in it."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from threadwire.protocol.codec import encode
from threadwire.protocol.errors import InvalidArgument

Namespace = tuple[str, ...]

MAX_SAFE_INTEGER = 2**53 - 1
TERMINAL_STATUSES = ("completed", "failed", "interrupted")

TEXT_SLOT = b'""}}'
"""How the data of an event with `pieces` ends."""

_EVENT_ID = re.compile(r"(?:.{0,100}:)?([0-9]{1,15})(?:-([0-9a-f]{1,32}))?")


class Event(msgspec.Struct, array_like=True, gc=False):
    """One entry of the log: an event or, if it has `pieces`, a message's consecutive tokens.

    `data` is the specification's payload for the channel, in its camelCase spelling, with messages in their stored
    form. The data of a root `values` event is not the state but the `Checkpoint` that refers to it.
    """

    channel: str
    """A channel's name; `custom:<name>` for a named custom event."""
    namespace: Namespace
    data: msgspec.Raw
    node: str = ""
    message_id: str = ""
    """Set on every `messages` event. A gateway adds it to `data` under the keys that each dialect routes by."""
    verbatim: bool = False
    """Whether `data` reads the same in every dialect, so that a gateway need not parse it."""
    refers_to_messages: bool = False
    """Whether `data` holds a reference to some of the thread's messages, for `StateReader.expand`."""
    pieces: list[msgspec.Raw] | None = None
    """JSON strings. Each makes an event, with a `seq` of its own, by taking the place of the last string in `data`."""

    @classmethod
    def of(cls, channel: str, data: Any, namespace: Namespace = (), node: str = "") -> "Event":
        return cls(channel, namespace, msgspec.Raw(encode(data)), node)

    @classmethod
    def custom(cls, name: str | None, payload: Any, namespace: Namespace = ()) -> "Event":
        if name:
            return cls.of(f"custom:{name}", {"name": name, "payload": payload}, namespace)
        return cls.of("custom", {"payload": payload}, namespace)

    @property
    def refers_to_state(self) -> bool:
        return self.channel == "values" and not self.namespace

    @property
    def count(self) -> int:
        return len(self.pieces) if self.pieces else 1

    def split(self) -> list["Event"]:
        """The events that this entry stands for."""
        if not self.pieces:
            return [self]
        start = bytes(self.data).removesuffix(TEXT_SLOT)
        return [
            msgspec.structs.replace(self, data=msgspec.Raw(b"%b%b}}" % (start, piece)), pieces=None)
            for piece in self.pieces
        ]


class Cursor(msgspec.Struct, frozen=True, gc=False):
    """The last event that a reader has seen. The nonce, if known, tells that event from a later one with its `seq`."""

    seq: int
    nonce: str | None = None

    @classmethod
    def from_event_id(cls, event_id: str) -> "Cursor":
        if not (match := _EVENT_ID.fullmatch(event_id)):
            raise InvalidArgument(f"{event_id!r:.80} is not the id of a numbered event")
        return cls(int(match[1]), match[2])


class Batch(msgspec.Struct, array_like=True):
    """Consecutive events that were appended in one step. `first` is 0 for events made up for one reader."""

    first: int
    last: int
    timestamp: int
    nonce: str
    previous_nonce: str
    generation: str
    """Tells a thread from an earlier one with the same id."""
    owner: str
    run_id: str
    ended_runs: list[str]
    deletes_thread: bool
    events: list[Event] | None
    """None in the announcement of a batch that is too large to publish; it is then read from the log."""

    @property
    def end(self) -> Cursor:
        return Cursor(self.last, self.nonce)

    def numbered(self) -> Iterator[tuple[int, Event]]:
        """Each entry, with the `seq` of its first event."""
        seq = self.first
        for event in self.events or ():
            yield seq, event
            seq += event.count

    def continues(self, cursor: Cursor) -> bool:
        """Whether this batch holds the event that follows `cursor`."""
        if cursor.seq + 1 == self.first:
            return cursor.nonce is None or cursor.nonce == self.previous_nonce
        return self.first <= cursor.seq < self.last and cursor.nonce in (None, self.nonce)
