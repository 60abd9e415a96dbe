"""How the wire is spelt. `Dialect` itself is Agent Protocol as specified; another dialect overrides what differs."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from threadwire.protocol.codec import encode
from threadwire.protocol.events import TEXT_SLOT, Batch, Event, Namespace
from threadwire.protocol.runs import RunSpec

if TYPE_CHECKING:
    from gateway.caller import Caller
    from gateway.streaming.watcher import Watcher


class Dialect:
    name = "spec"
    """Dialects with the same name share REST routes, and spell states alike."""
    variant = ""
    """Tells apart those of them that spell some event differently."""
    event_id_key = b"eventId"
    run_id_key = b"runId"
    message_id_keys: tuple[str, ...] = ("messageId",)
    respell_message: Callable[[bytes], bytes] | None = None
    """From a stored message to this dialect's, where they differ."""
    awaits_runs = False
    """Whether a run that its clients start is marked until they come to watch it."""
    watcher: "type[Watcher] | None" = None
    """What serves a connection's subscriptions, if its clients need more than a plain `Watcher`."""

    def __init__(self) -> None:
        self._surroundings = functools.lru_cache(4096)(self._surroundings_of)

    def respell(self, fields: dict[str, Any]) -> dict[str, Any]:
        """An object whose keys the protocol owns, given in camelCase. Its values are left alone."""
        return fields

    def respell_data(self, event: Event) -> bytes | msgspec.Raw:
        return event.data

    def event_ids(self, batch: Batch, first: int, event: Event) -> list[bytes]:
        nonce = batch.nonce.encode()
        return [b"%d-%b" % (seq, nonce) for seq in range(first, first + event.count)]

    async def prepare_run(self, caller: "Caller", spec: RunSpec) -> RunSpec:
        """Resolve whatever this dialect lets a client name in place of an agent."""
        return spec

    def amend_reply(self, reply: Any) -> Any:
        """What a route's handler returned, before it is encoded."""
        return reply

    def envelopes(self, batch: Batch, first: int, event: Event, event_ids: list[bytes]) -> list[bytes]:
        """An entry's events as JSON. One that was made up for a single reader has no id and no `seq`."""
        data = event.data if event.verbatim else self.respell_data(event)
        before, after = self._surroundings(event.channel, event.namespace, event.node, event.message_id)
        before = b'%b%d,"data":' % (before, batch.timestamp)
        parts: Sequence[Any] = [data]
        if event.pieces:
            before, parts, after = before + bytes(data).removesuffix(TEXT_SLOT), event.pieces, b"}" + after
        elif event.message_id:
            parts = [bytes(data)[:-1]]
        elif event.channel == "lifecycle":
            before = b'"%b":"%b",%b' % (self.run_id_key, batch.run_id.encode(), before)
        if not first:
            return [b'{"type":"event",%b%b%b' % (before, parts[0], after)]
        key = self.event_id_key
        return [
            b'{"type":"event","%b":"%b","seq":%d,%b%b%b' % (key, event_ids[index], first + index, before, part, after)
            for index, part in enumerate(parts)
        ]

    def _surroundings_of(self, channel: str, namespace: Namespace, node: str, message_id: str) -> tuple[bytes, bytes]:
        """The JSON before an event's timestamp and after its data, which a whole message's tokens share."""
        params = {"namespace": namespace, "node": node} if node and channel in _HAVE_NODES else {"namespace": namespace}
        before = b'"method":"%b","params":%b,"timestamp":' % (method_of(channel), encode(params)[:-1])
        if not message_id:
            return before, b"}}"
        return before, b",%b}}" % encode(dict.fromkeys(self.message_id_keys, message_id))[1:]


_HAVE_NODES = ("messages", "tools")


def method_of(channel: str) -> bytes:
    return b"input.requested" if channel == "input" else channel.partition(":")[0].encode()


SPEC = Dialect()
