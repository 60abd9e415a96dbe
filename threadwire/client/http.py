"""REST requests. aiohttp is slow to import and a chat does not need it, so that waits for the first one."""

from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode

import msgspec

from threadwire.client.endpoint import CONNECT_SECONDS, Endpoint
from threadwire.client.errors import Unreachable, http_refusal
from threadwire.protocol.codec import encode
from threadwire.protocol.errors import ThreadwireError

if TYPE_CHECKING:
    import aiohttp

READ_SECONDS = 60.0

T = TypeVar("T")


class Http:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._session: aiohttp.ClientSession | None = None
        self._closed = False

    async def close(self) -> None:
        self._closed = True
        if self._session:
            await self._session.close()

    async def call(
        self,
        returns: type[T],
        route: str,
        fields: dict[str, Any] | None = None,
        *,
        repeatable: bool = True,
        headers: dict[str, str] | None = None,
        waits: bool = False,
    ) -> T:
        """`fields` that are not None make the body, or a GET's query. A request that `waits` has no time limit."""
        method, path = route.split()
        given = {name: value for name, value in (fields or {}).items() if value is not None}
        query, body = (urlencode(given, doseq=True), None) if method == "GET" else ("", encode(given))
        target = f"{path}?{query}" if query else path
        answer = await self._endpoint.persist(
            lambda: self._attempt(method, target, body, headers, waits), repeatable=repeatable, waits=waits
        )
        try:
            return msgspec.json.decode(answer or b"null", type=returns)
        except msgspec.DecodeError as error:
            raise ThreadwireError(
                f"{self._endpoint.url} did not answer as a Threadwire gateway does: {error}"
            ) from None

    async def _attempt(
        self, method: str, target: str, body: bytes | None, headers: dict[str, str] | None, waits: bool
    ) -> bytes:
        import aiohttp

        if self._closed:
            raise RuntimeError("this client has been closed")
        endpoint = self._endpoint
        # Requests that wait for runs must not keep the others from a connection.
        self._session = self._session or aiohttp.ClientSession(
            headers=endpoint.headers | {"Content-Type": "application/json"}, connector=aiohttp.TCPConnector(limit=0)
        )
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=None if waits else READ_SECONDS)
        try:
            async with self._session.request(
                method, endpoint.url + target, data=body, headers=headers, timeout=timeout, allow_redirects=False
            ) as response:
                answer = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable(f"cannot reach a gateway at {endpoint.url}: {error}") from error
        if response.status < 300:
            endpoint.reached = True
            return answer
        refused = http_refusal(endpoint.url, response.status, answer, response.headers.get("Retry-After"))
        endpoint.reached |= not isinstance(refused, Unreachable)
        raise refused
