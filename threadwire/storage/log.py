"""Reading a thread's event log, and hearing of what is appended to it."""

import msgspec

from threadwire.protocol.events import Batch, Cursor
from threadwire.protocol.state import Checkpoint, Interrupt
from threadwire.storage.partitions import TenantPartitions
from threadwire.storage.scripts import Script
from threadwire.storage.transport.pubsub import Listener, PubSub

_READ = Script("read_log")
_MARK_WATCHED = Script("mark_watched")


class Page(msgspec.Struct, kw_only=True):
    """Some batches, and the thread as it stood at that instant. A missing thread gives the defaults."""

    batches: list[Batch] = []
    head: int = 0
    nonce: str = ""
    generation: str = ""
    active: bool = False

    # Only when read `with_state`.
    timestamp: int = 0
    run_id: str = ""
    agent_id: str = ""
    run_from: int = 0
    """The newest run's events come after this one."""
    values_seq: int = 0
    """The event that announced the current state."""
    ended_seq: int = 0
    awaited_ms: int | None = None
    """How long ago the newest run became active, if the client that started it has yet to come and watch."""
    checkpoint: Checkpoint | None = None
    lifecycle: dict[str, str] | None = None
    interrupts: list[Interrupt] = []

    @property
    def end(self) -> Cursor:
        return Cursor(self.head, self.nonce)

    def covers(self, cursor: Cursor) -> bool:
        """Whether the log still holds all that follows `cursor`, given that this page was read from there."""
        if self.batches:
            return self.batches[0].continues(cursor)
        return cursor.seq == self.head and cursor.nonce in (None, self.nonce)


decode_batch = msgspec.json.Decoder(Batch).decode
_decode_page = msgspec.json.Decoder(Page).decode


class EventLog:
    def __init__(self, partitions: TenantPartitions, pubsub: PubSub, thread_id: str) -> None:
        self._partitions = partitions
        self._pubsub = pubsub
        self._thread_id = thread_id
        self._shard = partitions.shard_of(thread_id)
        self._channel = partitions.key(self._shard, "thread", thread_id)

    async def read(self, after: int | None, *, with_state: bool = False) -> Page:
        """The first batches after `after` or, without it, of the newest run."""
        head, *batches = await self._partitions.run(
            _READ, self._shard, thread_id=self._thread_id, after=after, with_state=with_state
        )
        page = _decode_page(head)
        page.batches = list(map(decode_batch, batches))
        return page

    async def listen(self, listener: Listener) -> None:
        """Hear each encoded `Batch`, whoever owns the thread, until `ignore`."""
        await self._pubsub.listen(self._shard, self._channel, listener)

    def ignore(self, listener: Listener) -> None:
        self._pubsub.ignore(self._channel, listener)

    async def mark_watched(self, run_id: str) -> None:
        await self._partitions.run(_MARK_WATCHED, self._shard, thread_id=self._thread_id, run_id=run_id)
