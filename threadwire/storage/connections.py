"""Commands and scripts, sent to whichever server holds their shard and repeated until one answers.

Every write is safe to repeat, so a lost reply needs no more than another try.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from redis import exceptions
from redis.asyncio.connection import AbstractConnection

from threadwire.protocol.errors import StorageFull, Unavailable
from threadwire.storage.keys import Shard
from threadwire.storage.link import Argument, Link
from threadwire.storage.scripts import Refused, Script, pack_arguments
from threadwire.storage.topology import Address, Topology

logger = logging.getLogger(__name__)

REPLICA_WAIT_MILLISECONDS = 2000

PASSING_FAULTS = (
    OSError,
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.AskError,
    exceptions.TryAgainError,
    exceptions.ClusterDownError,
    exceptions.ReadOnlyError,
)
_PASSING_ERROR_CODES = ("BUSY", "NOREPLICAS", "MISCONF", "UNBLOCKED")

L = TypeVar("L", bound=Link)


class Links(Generic[L]):
    """One link to each server, opened on first use."""

    def __init__(self, topology: Topology, make: Callable[[AbstractConnection, Callable[[Link], None]], L]) -> None:
        self.by_slot: dict[int, L] = {}
        self._topology = topology
        self._make = make
        self._by_address: dict[Address, L] = {}
        self._connecting: defaultdict[Address, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def open(self, slot: int) -> L:
        address = await self._topology.locate(slot)
        async with self._connecting[address]:
            if address not in self._by_address:
                self._by_address[address] = self._make(await self._topology.connect(address), self._discard)
        link = self.by_slot[slot] = self._by_address[address]
        return link

    def forget(self, slot: int) -> None:
        self.by_slot.pop(slot, None)
        self._topology.forget()

    async def aclose(self) -> None:
        for link in list(self._by_address.values()):
            await link.aclose()

    def _discard(self, closed: Link) -> None:
        self._by_address = {address: link for address, link in self._by_address.items() if link is not closed}
        self.by_slot = {slot: link for slot, link in self.by_slot.items() if link is not closed}
        self._topology.forget()


class Connections:
    def __init__(self, topology: Topology, patience: float | None, replicas: int = 0) -> None:
        """Raise `Unavailable` after failing for `patience` seconds, or never. Await `replicas` after each command."""
        self._links = Links(topology, Link)
        self._patience = patience
        self._replicas = replicas
        self._failing = False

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
                self._note(fault, shard)
        try:
            async with asyncio.timeout(self._patience):
                return await self._persist(shard, command)
        except TimeoutError:
            raise Unavailable from None

    async def aclose(self) -> None:
        await self._links.aclose()

    async def _persist(self, shard: Shard, command: tuple[Argument, ...]) -> Any:
        pause = 0.01
        while True:
            try:
                reply = await self._send(await self._links.open(shard.slot), command)
            except PASSING_FAULTS as fault:
                self._note(fault, shard)
                await asyncio.sleep(pause)
                pause = min(pause * 2, 0.5)
            else:
                if self._failing:
                    self._failing = False
                    logger.info("Redis answers again")
                return reply

    async def _send(self, link: Link, command: tuple[Argument, ...]) -> Any:
        try:
            reply = await link.send(*command)
        except exceptions.OutOfMemoryError:
            raise StorageFull from None
        except exceptions.ResponseError as error:
            code, *details = str(error).split(maxsplit=2)
            if code == "REFUSED":
                raise Refused(details[0]) from None
            if code in _PASSING_ERROR_CODES:
                raise exceptions.TryAgainError(str(error)) from None
            raise
        if self._replicas and await link.send("WAIT", self._replicas, REPLICA_WAIT_MILLISECONDS) < self._replicas:
            raise Unavailable("too few Redis replicas confirmed the write; repeat it with an idempotency key")
        return reply

    def _note(self, fault: Exception, shard: Shard) -> None:
        self._links.forget(shard.slot)
        if not self._failing:
            self._failing = True
            logger.warning("Redis is not answering, retrying: %s", str(fault) or type(fault).__name__)
