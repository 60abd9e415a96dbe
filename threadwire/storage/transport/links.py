"""One link to each Redis server, opened on first use and opened again for as long as that takes."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, TypeVar

from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError, ResponseError

from threadwire.protocol.ids import new_nonce
from threadwire.storage.flights import Flights
from threadwire.storage.transport.link import SILENT_SECONDS, Link
from threadwire.storage.transport.topology import Address, Topology

logger = logging.getLogger(__name__)

L = TypeVar("L", bound=Link)


def pauses() -> Iterator[float]:
    """Seconds between tries. They stay short, because leases have to be renewed soon after an outage."""
    pause = 0.01
    while True:
        yield pause
        pause = min(pause * 2, 0.25)


class Links(Generic[L]):
    def __init__(
        self,
        topology: Topology,
        make: Callable[[AbstractConnection, Callable[[Link], None]], L],
        on_fault: Callable[[Exception], None] = lambda fault: None,
    ) -> None:
        self.by_slot: dict[int, L] = {}
        self._topology = topology
        self._make = make
        self._on_fault = on_fault
        self._by_address: dict[Address, L] = {}
        self._names: dict[Address, str] = {}
        self._connecting: Flights[None] = Flights()
        self._opening: dict[int, tuple[asyncio.Event, asyncio.Task[None]]] = {}
        topology.on_retired.append(self._retire)

    async def open(self, slot: int) -> L:
        """However many wait out an outage here, only one task for each slot does the trying."""
        while not (link := self.by_slot.get(slot)):
            if slot not in self._opening:
                self._opening[slot] = asyncio.Event(), asyncio.create_task(self._open(slot))
            await self._opening[slot][0].wait()
        return link

    def forget(self, slot: int) -> None:
        self.by_slot.pop(slot, None)
        self._topology.forget()

    async def aclose(self) -> None:
        for _, task in self._opening.values():
            task.cancel()
        await self._connecting.aclose()
        for link in list(self._by_address.values()):
            await link.aclose()

    async def _open(self, slot: int) -> None:
        for pause in pauses():
            try:
                address = await self._topology.locate(slot)
                if address not in self._by_address:
                    await self._connecting.share(address, partial(self._connect, address))
            except (RedisError, OSError) as fault:
                self._topology.forget()
                self._on_fault(fault)
            else:
                if link := self._by_address.get(address):
                    self.by_slot[slot] = link
                    self._opening.pop(slot)[0].set()
                    return
            await asyncio.sleep(pause)

    async def _connect(self, address: Address) -> None:
        connection = await self._topology.connect(address)
        try:
            async with asyncio.timeout(SILENT_SECONDS):
                await self._supersede(connection, address)
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        self._by_address[address] = self._make(connection, self._discard)

    async def _supersede(self, connection: AbstractConnection, address: Address) -> None:
        """Have Redis drop the links that this one replaces, or a write held up on one could land after later ones."""

        async def client(*arguments: str) -> Any:
            await connection.send_command("CLIENT", *arguments)
            return await connection.read_response()

        replaces = address in self._names
        name = self._names.setdefault(address, f"threadwire-{new_nonce()}")
        try:
            if replaces:
                clients = (await client("LIST", "TYPE", "normal")).decode(errors="replace")
                for earlier in re.findall(rf"^id=(\d+) .* name={name} ", clients, re.MULTILINE):
                    await client("KILL", "ID", earlier)
            await client("SETNAME", name)
        except ResponseError as error:
            if str(error).startswith("BUSY"):
                raise
            if replaces:
                logger.warning("Redis would not drop a broken connection, so a write may yet arrive on it: %s", error)

    def _retire(self, address: Address) -> None:
        if link := self._by_address.get(address):
            link.close()

    def _discard(self, closed: Link) -> None:
        self._by_address = {address: link for address, link in self._by_address.items() if link is not closed}
        self.by_slot = {slot: link for slot, link in self.by_slot.items() if link is not closed}
        self._topology.forget()
