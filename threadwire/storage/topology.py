"""Which Redis server holds a slot: a single one, a Sentinel's master, or a Cluster's shard."""

import asyncio
import re
from typing import Any
from urllib.parse import unquote

from redis.asyncio.connection import AbstractConnection, Connection, parse_url
from redis.exceptions import AuthenticationError, ResponseError
from redis.exceptions import ConnectionError as Unreachable
from redis.exceptions import TimeoutError as Unanswered

from threadwire.protocol.errors import SetupError

SLOTS = 16384
CONNECT_SECONDS = 2

Address = tuple[str, int] | None
"""None is the unix socket in the URL."""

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
        self._ranges: list[tuple[int, int, Address]] = []
        self._stale = True
        self._discovering = asyncio.Lock()

    def __str__(self) -> str:
        """The servers, without the password."""
        return ", ".join(f"{seed[0]}:{seed[1]}" if seed else self._options["path"] for seed in self._seeds)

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
        async with self._discovering:
            if self._stale:
                self._ranges = await self._discover()
                self._stale = False
        for first, last, address in self._ranges:
            if first <= slot <= last:
                return address
        self.forget()
        raise Unreachable(f"no server holds slot {slot}")

    def forget(self) -> None:
        self._stale = True

    async def connect(self, address: Address, **overrides: Any) -> AbstractConnection:
        options = {"socket_connect_timeout": CONNECT_SECONDS, **self._options, **overrides}
        if address:
            options["host"], options["port"] = address
        # A link matches replies to commands by order and watches for silence itself.
        options.update(protocol=2, socket_timeout=None, health_check_interval=0, decode_responses=False)
        connection: AbstractConnection = options.pop("connection_class", Connection)(**options)
        try:
            async with asyncio.timeout(options["socket_connect_timeout"]):
                await connection.connect()  # type: ignore[no-untyped-call]
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        return connection

    async def _discover(self) -> list[tuple[int, int, Address]]:
        failure: Exception = Unreachable("no server answered")
        for address in dict.fromkeys([*self._seeds, *(() if self._master else (node for *_, node in self._ranges))]):
            try:
                ranges = await (self._ask_sentinel(address) if self._master else self._ask_node(address))
            except AuthenticationError:
                raise
            except (Unreachable, Unanswered, OSError) as error:
                failure = error
            else:
                return ranges
            finally:
                # Whoever was asked goes last: a server that is down or out of date must not be asked every time.
                self._seeds.sort(key=lambda seed: seed == address)
        raise failure

    async def _ask_sentinel(self, address: Address) -> list[tuple[int, int, Address]]:
        master = await self._ask(address, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._master, **self._sentinel_login)
        if not master:
            raise Unreachable(f"the sentinel knows no master named {self._master!r}")
        return [(0, SLOTS - 1, (master[0].decode(), int(master[1])))]

    async def _ask_node(self, address: Address) -> list[tuple[int, int, Address]]:
        try:
            shards = await self._ask(address, "CLUSTER", "SLOTS")
        except ResponseError:
            return [(0, SLOTS - 1, address)]
        own_host = address[0] if address else "localhost"
        return [
            (first, last, (host.decode() if host else own_host, port)) for first, last, (host, port, *_), *_ in shards
        ]

    async def _ask(self, address: Address, *command: Any, **login: Any) -> Any:
        connection = await self.connect(address, db=0, **login)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await connection.send_command(*command)
                return await connection.read_response()
        finally:
            await connection.disconnect(nowait=True)
