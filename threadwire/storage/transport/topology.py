"""Which Redis server holds a slot: a single one, a Sentinel's master, or a Cluster's shard."""

import asyncio
import contextlib
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from redis.asyncio.connection import AbstractConnection, Connection, parse_url
from redis.exceptions import AuthenticationError, RedisError, ResponseError
from redis.exceptions import ConnectionError as Unreachable
from redis.exceptions import TimeoutError as Unanswered

from threadwire.protocol.errors import SetupError
from threadwire.storage.flights import Flights
from threadwire.storage.transport.link import Link

SLOTS = 16384
CONNECT_SECONDS = 2
SENTINEL_POLL_SECONDS = 0.25

Address = tuple[str, int] | None
"""None is the unix socket in the URL."""
Ranges = list[tuple[int, int, Address]]

_URL = re.compile(r"(rediss?)(\+sentinel)?://([^/?]*@)?([^/?]*)/?([^?]*)(\?.*)?", re.IGNORECASE)
_FORMS = "redis://HOST:PORT, rediss://HOST:PORT, unix:///PATH or redis+sentinel://HOST:PORT,HOST:PORT/MASTER"


class Topology:
    def __init__(self, url: str) -> None:
        self._master: str | None = None
        try:
            nodes: list[Any] = [parse_url(node) for node in self._split(url)]
        except ValueError:
            raise SetupError(f"the Redis URL must look like {_FORMS}, with its password percent-encoded") from None
        default_port = 26379 if self._master else 6379
        self._seeds: list[Address] = [
            None if "path" in node else (node.pop("host", "localhost"), node.pop("port", default_port))
            for node in nodes
        ]
        self._options: dict[str, Any] = nodes[0]
        self._sentinel_login = {key: self._options.pop(f"sentinel_{key}", None) for key in ("username", "password")}
        self.database: int = self._options.get("db", 0)
        try:
            self._new_connection({})
        except (TypeError, RedisError) as error:
            raise SetupError(f"the Redis URL has an option that cannot be used: {error}") from None
        self.on_retired: list[Callable[[Address], None]] = []
        """Told of each server that has ceased to be a master."""
        self._ranges: Ranges = []
        self._stale = True
        self._alone = False
        self._advisers = list(self._seeds)
        self._adviser_links: dict[Address, Link] = {}
        self._discovery: Flights[None] = Flights()
        self._polling: asyncio.Task[None] | None = None

    def __str__(self) -> str:
        """The servers, without the password."""
        return ", ".join(f"{seed[0]}:{seed[1]}" if seed else self._options["path"] for seed in self._seeds)

    @property
    def has_sentinels(self) -> bool:
        return self._master is not None

    @property
    def is_cluster(self) -> bool:
        """Known once a server has answered."""
        return not (self._alone or self.has_sentinels)

    def _split(self, url: str) -> list[str]:
        """One ordinary URL for each host in a list."""
        if not (match := _URL.fullmatch(url)):
            return [url]
        scheme, sentinel, login, hosts, path, query = match.groups("")
        if sentinel:
            master, _, path = path.partition("/")
            if not master:
                raise ValueError
            self._master = unquote(master)
        return [f"{scheme}://{login}{host}/{path}{query}" for host in hosts.split(",")]

    async def locate(self, slot: int) -> Address:
        if self._stale and not self._alone:
            await self._discovery.share(None, self._discover)
        for first, last, address in self._ranges:
            if first <= slot <= last:
                return address
        self.forget()
        raise Unreachable(f"no server holds slot {slot}")

    async def sample_slots(self) -> list[int]:
        """One slot of each server."""
        self.forget()
        await self.locate(0)
        return list({address: first for first, _, address in self._ranges}.values())

    def forget(self) -> None:
        self._stale = True

    async def connect(self, address: Address, **overrides: Any) -> AbstractConnection:
        connection = self._new_connection(overrides | ({"host": address[0], "port": address[1]} if address else {}))
        try:
            async with asyncio.timeout(connection.socket_connect_timeout):
                await connection.connect()  # type: ignore[no-untyped-call]
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        return connection

    async def aclose(self) -> None:
        if self._polling:
            self._polling.cancel()
        await self._discovery.aclose()
        for link in list(self._adviser_links.values()):
            await link.aclose()

    def _new_connection(self, overrides: dict[str, Any]) -> AbstractConnection:
        options = {"socket_connect_timeout": CONNECT_SECONDS, **self._options, **overrides}
        # A link matches replies to commands by order and watches for silence itself.
        options.update(protocol=2, socket_timeout=None, health_check_interval=0, decode_responses=False)
        connection: AbstractConnection = options.pop("connection_class", Connection)(**options)
        return connection

    async def _discover(self) -> None:
        if self._stale and self._ranges:
            # Whoever told us last may be cut off from the others, and out of date.
            self._advisers.append(self._advisers.pop(0))
        failure: Exception = Unreachable("no server answered")
        for address in list(self._advisers):
            try:
                self._adopt(await (self._ask_sentinel(address) if self._master else self._ask_node(address)))
                return
            except AuthenticationError:
                raise
            except (Unreachable, Unanswered, OSError) as error:
                failure = error
                self._advisers.append(self._advisers.pop(0))
        raise failure

    def _adopt(self, ranges: Ranges) -> None:
        retired = {address for *_, address in self._ranges} - {address for *_, address in ranges}
        self._ranges, self._stale = ranges, False
        for address in retired:
            for tell in self.on_retired:
                tell(address)
        if self._master and not self._polling:
            self._polling = asyncio.create_task(self._poll_sentinels())

    async def _poll_sentinels(self) -> None:
        # A master that is replaced while it lives takes writes for several seconds more, and all of them are lost.
        while True:
            await asyncio.sleep(SENTINEL_POLL_SECONDS)
            with contextlib.suppress(RedisError, OSError):
                await self._discovery.share(None, self._discover)

    async def _ask_sentinel(self, address: Address) -> Ranges:
        master = await self._ask(address, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._master, **self._sentinel_login)
        if not master:
            raise Unreachable(f"the sentinel knows no master named {self._master!r}")
        return [(0, SLOTS - 1, (master[0].decode(), int(master[1])))]

    async def _ask_node(self, address: Address) -> Ranges:
        try:
            shards = await self._ask(address, "CLUSTER", "SLOTS")
        except ResponseError as error:
            if self._ranges or str(error).startswith("BUSY"):
                raise Unreachable(str(error)) from None
            self._alone = True
            await self._adviser_links[address].aclose()
            return [(0, SLOTS - 1, address)]
        own_host = address[0] if address else "localhost"
        ranges: Ranges = []
        known = set(self._seeds)
        for first, last, *nodes in shards:
            members = [(host.decode() if host else own_host, port) for host, port, *_ in nodes]
            ranges.append((first, last, members[0]))
            known.update(members)
        # Any member can tell of a failover, even when every server in the URL has gone.
        if ranges:
            self._advisers = [node for node in self._advisers if node in known] + list(known - set(self._advisers))
        return ranges

    async def _ask(self, address: Address, *command: Any, **login: Any) -> Any:
        if not (link := self._adviser_links.get(address)):
            connection = await self.connect(address, db=0, **login)
            link = self._adviser_links[address] = Link(connection, lambda _: self._adviser_links.__delitem__(address))
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                return await link.send(*command)
        except TimeoutError:
            link.close()
            raise
