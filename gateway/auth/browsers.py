"""Keeping other sites' pages from driving the gateway.

A page cannot forge a header or a ticket. But a browser attaches cookies by itself, and a gateway without credentials
needs nothing attached, so in those two cases it matters where a request comes from.
"""

import ipaddress
import re

from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection

from threadwire.protocol.errors import PermissionDenied, SetupError
from threadwire.settings import Settings

EXPOSED_HEADERS = (
    "content-location",
    "location",
    "retry-after",
    "x-pagination-next",
    "x-pagination-total",
    "x-request-id",
)

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*://[^/?#*@\s]+)/?")
_DEFAULT_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")
_PORT = re.compile(r":\d*$")


class Browsers:
    def __init__(self, settings: Settings) -> None:
        self._origins = frozenset(map(_read_origin, settings.cors_origins))
        self._hosts = frozenset(map(_host_name, settings.allowed_hosts))
        self._has_cookie = bool(settings.auth_cookie)
        if self._has_cookie and "*" in self._origins:
            raise SetupError("with THREADWIRE_AUTH_COOKIE, THREADWIRE_CORS_ORIGINS must name each origin, not *")

    def middleware(self) -> list[Middleware]:
        """Without CORS headers, a browser neither sends a credential for another site nor shows it an answer."""
        if not self._origins:
            return []
        cors = Middleware(
            CORSMiddleware,
            allow_origins=self._origins,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_credentials="*" not in self._origins,
            allow_private_network=True,
            expose_headers=EXPOSED_HEADERS,
        )
        return [cors]

    def check_host(self, connection: HTTPConnection) -> None:
        """A site can point its own name at this machine, and its pages then pass for the gateway's own."""
        name = _host_name(connection.headers.get("host", "localhost"))
        if name in ("127.0.0.1", "localhost") or name.endswith(".localhost") or self._hosts & {name, "*"}:
            return
        try:
            ipaddress.ip_address(name.strip("[]"))
        except ValueError:
            raise PermissionDenied(
                f"this gateway asks for no credential, so it does not answer to the name {name!r:.100}; "
                "if that name is yours, list it in THREADWIRE_ALLOWED_HOSTS"
            ) from None

    def check_origin(self, connection: HTTPConnection) -> None:
        origin, site = connection.headers.get("origin"), connection.headers.get("sec-fetch-site")
        if self._origins & {origin, "*"}:
            return
        # Browsers leave the second header out of WebSocket handshakes and plain HTTP, and the first out of most GETs.
        if site:
            is_own = site in ("same-origin", "none")
        else:
            is_own = origin is None or origin.partition("://")[2] == connection.headers.get("host", "").lower()
        if not is_own:
            raise PermissionDenied(
                f"a page at {origin or 'another site'!r:.100} may not call this gateway; "
                "if that page is yours, list its origin in THREADWIRE_CORS_ORIGINS"
            )


def _read_origin(text: str) -> str:
    """An origin as a browser spells it."""
    if text == "*":
        return text
    if not (match := _ORIGIN.fullmatch(text.lower())):
        raise SetupError(f"THREADWIRE_CORS_ORIGINS cannot hold {text!r}: an origin looks like https://app.example.com")
    return _DEFAULT_PORT.sub(r"\1\2", match[1])


def _host_name(host: str) -> str:
    return _PORT.sub("", host.lower()).removesuffix(".")
