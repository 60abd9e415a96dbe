"""Commands and scripts, sent to whichever server holds their shard and repeated until one answers.

Every write is safe to repeat, so a lost reply needs no more than another try.
"""

import asyncio
import logging
from typing import Any
from weakref import WeakKeyDictionary

from redis import exceptions

from threadwire.protocol.errors import StorageFull, Unavailable
from threadwire.storage.keys import Shard
from threadwire.storage.scripts import Refused, Script, pack_arguments
from threadwire.storage.transport.link import Argument, Link
from threadwire.storage.transport.links import Links, pauses
from threadwire.storage.transport.topology import Topology

logger = logging.getLogger(__name__)

REPLICA_WAIT_MILLISECONDS = 2000

PASSING_FAULTS = (
    OSError,
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.AskError,
    exceptions.TryAgainError,
    exceptions.ClusterDownError,
)
_PASSING_ERROR_CODES = ("BUSY", "NOREPLICAS", "MISCONF", "UNBLOCKED")


class Connections:
    def __init__(self, topology: Topology, patience: float | None, replicas: int = 0) -> None:
        """Raise `Unavailable` after failing for `patience` seconds, or never. Await `replicas` after each command."""
        self._topology = topology
        self._links = Links(topology, Link, self._note)
        self._patience = patience
        self._replicas = replicas
        self._confirmations: WeakKeyDictionary[Link, asyncio.Future[int]] = WeakKeyDictionary()
        self._fault: Exception | None = None

    @property
    def is_cluster(self) -> bool:
        return self._topology.is_cluster

    async def run(self, script: Script, shard: Shard, **arguments: Any) -> Any:
        packed = pack_arguments(arguments)
        try:
            return await self.call(shard, "EVALSHA", script.sha, 1, shard.prefix, *packed)
        except exceptions.NoScriptError:
            return await self.call(shard, "EVAL", script.source, 1, shard.prefix, *packed)

    async def call(self, shard: Shard, *command: Argument) -> Any:
        # The common case sets no timer: a link fails by itself when its server falls silent.
        if link := self._links.by_slot.get(shard.slot):
            try:
                return await self._send(link, command)
            except PASSING_FAULTS as fault:
                self._links.forget(shard.slot)
                self._note(fault)
        try:
            async with asyncio.timeout(self._patience):
                return await self._persist(shard, command)
        except TimeoutError:
            raise Unavailable from self._fault

    async def each_server(self) -> list[Shard]:
        """A way to address every server once, for commands that name no key."""
        try:
            return [Shard("", slot) for slot in await self._topology.sample_slots()]
        except PASSING_FAULTS:
            raise Unavailable from None

    async def aclose(self) -> None:
        await self._links.aclose()

    async def _persist(self, shard: Shard, command: tuple[Argument, ...]) -> Any:
        for pause in pauses():
            try:
                reply = await self._send(await self._links.open(shard.slot), command)
                break
            except PASSING_FAULTS as fault:
                self._links.forget(shard.slot)
                self._note(fault)
                await asyncio.sleep(pause)
        if self._fault:
            self._fault = None
            logger.info("Redis answers again")
        return reply

    async def _send(self, link: Link, command: tuple[Argument, ...]) -> Any:
        try:
            reply = await link.send(*command)
            if self._replicas:
                await self._confirm(link)
        except exceptions.OutOfMemoryError:
            raise StorageFull from None
        except (exceptions.ReadOnlyError, exceptions.MasterDownError):
            # Managed services move a DNS name to the new master, which only a new connection can find.
            link.close()
            raise exceptions.TryAgainError("the server is a replica") from None
        except exceptions.ResponseError as error:
            code, *details = str(error).split(maxsplit=2)
            if code == "REFUSED":
                raise Refused(details[0]) from None
            if code in _PASSING_ERROR_CODES or str(error).startswith("WAIT cannot be used with replica"):
                raise exceptions.TryAgainError(str(error)) from None
            raise
        return reply

    async def _confirm(self, link: Link) -> None:
        # Replies come in order, so a WAIT that is still unanswered was sent after our write, and covers it.
        if not (confirmation := self._confirmations.get(link)) or confirmation.done():
            confirmation = self._confirmations[link] = link.send("WAIT", self._replicas, REPLICA_WAIT_MILLISECONDS)
        if await asyncio.shield(confirmation) < self._replicas:
            raise Unavailable("too few Redis replicas confirmed the write; repeat it with an idempotency key")

    def _note(self, fault: Exception) -> None:
        if not self._fault:
            logger.warning("Redis is not answering, retrying: %s", str(fault) or type(fault).__name__)
        self._fault = fault
