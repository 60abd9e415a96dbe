"""Posting to a URL that a client chose, without letting it reach the operator's private network."""

import socket
from collections.abc import Sequence
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver

from threadwire.protocol.webhooks import is_allowed


class Sender:
    def __init__(
        self, allowed_networks: Sequence[str], timeout_seconds: float, resolver: AbstractResolver | None = None
    ) -> None:
        self._allowed_networks = allowed_networks
        self._session = aiohttp.ClientSession(
            # The socket factory sees every address that is connected to, whatever the URL or DNS said earlier.
            connector=aiohttp.TCPConnector(socket_factory=self._open_socket, resolver=resolver, limit=0),
            timeout=aiohttp.ClientTimeout(total=timeout_seconds),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"content-type": "application/json", "user-agent": "Threadwire"},
        )

    async def post(self, url: str, body: bytes, headers: dict[str, str]) -> int | str:
        """The reply's status, or else why there is none, in words that tell a tenant nothing of our network."""
        try:
            async with self._session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                return response.status
        except TimeoutError:
            return "no answer in time"
        except aiohttp.ClientSSLError:
            return "TLS failed"
        except (aiohttp.ClientConnectorError, ValueError):
            return "its host is unknown, unreachable or at an address that is not allowed"
        except aiohttp.ClientError:
            return "no valid HTTP answer"

    async def aclose(self) -> None:
        await self._session.close()

    def _open_socket(self, address_info: tuple[Any, ...]) -> socket.socket:
        family, kind, protocol, _, (address, *_) = address_info
        if not is_allowed(address, self._allowed_networks):
            raise PermissionError(f"{address} is not allowed")
        return socket.socket(family, kind, protocol)
