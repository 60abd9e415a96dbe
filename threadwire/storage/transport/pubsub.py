"""Sharded pub/sub over one connection to each server. A listener is told whenever it may have missed something."""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

from redis.asyncio.connection import AbstractConnection
from redis.exceptions import ResponseError

from threadwire.storage.keys import Shard
from threadwire.storage.transport.connections import PASSING_FAULTS
from threadwire.storage.transport.link import Link
from threadwire.storage.transport.links import Links
from threadwire.storage.transport.topology import Topology


class Listener(Protocol):
    def on_message(self, payload: bytes) -> None: ...

    def on_resubscribed(self) -> None:
        """Messages published while the subscription was down are gone."""


class _Channel:
    __slots__ = ("joining", "link", "listeners", "name", "slot")

    def __init__(self, name: bytes, slot: int) -> None:
        self.name = name
        self.slot = slot
        self.listeners: list[Listener] = []
        self.link: _ListeningLink | None = None
        self.joining: asyncio.Task[None] | None = None


class _ListeningLink(Link):
    def __init__(
        self, connection: AbstractConnection, on_close: Callable[[Link], None], channels: dict[bytes, _Channel]
    ) -> None:
        super().__init__(connection, on_close)
        self._channels = channels
        self._leaving: Counter[bytes] = Counter()

    def leave(self, name: bytes) -> None:
        self._leaving[name] += 1
        self.send_and_forget("SUNSUBSCRIBE", name)

    def _receive(self, response: Any) -> None:
        match response:
            case [b"smessage", name, payload]:
                if channel := self._channels.get(name):
                    for listener in tuple(channel.listeners):
                        listener.on_message(payload)
            case [b"sunsubscribe", name, _] if name in self._leaving:
                self._leaving[name] -= 1
                if not self._leaving[name]:
                    del self._leaving[name]
                super()._receive(response)
            case [b"sunsubscribe", *_] | ResponseError():
                # A slot has moved. Starting afresh is simpler than tracking which channels went with it.
                self.close()
            case _:
                super()._receive(response)


class PubSub:
    def __init__(self, topology: Topology) -> None:
        self._channels: dict[bytes, _Channel] = {}
        self._links = Links(topology, self._make_link)

    async def listen(self, shard: Shard, name: str, listener: Listener) -> None:
        """Return once nothing can be missed unannounced. Call `ignore` afterwards, even if this is cancelled."""
        key = name.encode()
        if not (channel := self._channels.get(key)):
            channel = self._channels[key] = _Channel(key, shard.slot)
            channel.joining = asyncio.create_task(self._join(channel, again=False))
        channel.listeners.append(listener)
        if channel.joining:
            await asyncio.wait([channel.joining])

    def ignore(self, name: str, listener: Listener) -> None:
        channel = self._channels.get(name.encode())
        if not channel or listener not in channel.listeners:
            return
        channel.listeners.remove(listener)
        if not channel.listeners:
            self._leave(channel)

    async def aclose(self) -> None:
        for channel in list(self._channels.values()):
            self._leave(channel)
        await self._links.aclose()

    def _leave(self, channel: _Channel) -> None:
        del self._channels[channel.name]
        if channel.joining:
            channel.joining.cancel()
        if channel.link:
            channel.link.leave(channel.name)

    async def _join(self, channel: _Channel, *, again: bool) -> None:
        while not channel.link or channel.link.closed:
            try:
                channel.link = await self._links.open(channel.slot)
                await channel.link.send("SSUBSCRIBE", channel.name)
            except PASSING_FAULTS:
                self._links.forget(channel.slot)
                await asyncio.sleep(0.25)
        channel.joining = None
        if again:
            for listener in tuple(channel.listeners):
                listener.on_resubscribed()

    def _make_link(self, connection: AbstractConnection, discard: Callable[[Link], None]) -> _ListeningLink:
        def rejoin(link: Link) -> None:
            discard(link)
            for channel in self._channels.values():
                if channel.link is link and not channel.joining:
                    channel.joining = asyncio.create_task(self._join(channel, again=True))

        return _ListeningLink(connection, rejoin, self._channels)
