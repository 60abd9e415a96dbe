"""From what a request presents to a `Pass`."""

import re
from typing import TYPE_CHECKING

from msgspec.structs import replace
from starlette.requests import HTTPConnection

from gateway.auth.browsers import Browsers
from gateway.auth.directory import Directory
from gateway.auth.passes import NO_TENANT, Pass
from gateway.auth.tickets import read_ticket
from threadwire.protocol.errors import InvalidArgument, PermissionDenied, Unauthenticated
from threadwire.protocol.ids import DEFAULT_TENANT, Scope
from threadwire.protocol.tenants import parse_name
from threadwire.settings import Settings
from threadwire.storage.tenants.accounts import KEY_PREFIX, id_of

if TYPE_CHECKING:
    from gateway.auth.tokens import TokenReader

USER_HEADER = "x-threadwire-user"

_TAKES_TICKETS = re.compile(r"(?:/\w+)?/threads/([^/]+)/(?:stream|stream/events|commands)")
_EVERYONE = Pass(Scope(DEFAULT_TENANT), "full", "none")


class Credentials:
    def __init__(self, settings: Settings, directory: Directory, browsers: Browsers) -> None:
        self.tokens: TokenReader | None = None
        if settings.jwt_issuer or settings.jwt_audience or settings.jwt_jwks_url or settings.jwt_secret:
            # Its libraries would add a fifth of a second to every start.
            from gateway.auth import tokens

            self.tokens = tokens.TokenReader(settings)
        self._settings = settings
        self._directory = directory
        self._browsers = browsers

    async def identify(self, connection: HTTPConnection, *, required: bool) -> Pass:
        """Unless a credential is `required`, any but a ticket is ignored: the SDKs send whichever key they find."""
        if not required:
            self._browsers.check_host(connection)
            self._browsers.check_origin(connection)
        user = _named_user(connection)
        if b"ticket" in connection.scope["query_string"] and "ticket" in connection.query_params:
            admission = self._read_ticket(connection, required)
            if user not in (None, admission.scope.user):
                raise PermissionDenied("a ticket cannot act for a user; name the user when asking for the ticket")
            return admission
        admission = await self._read(self._presented(connection)) if required else _EVERYONE
        if user is None:
            return admission
        if admission.scope.user not in (None, user):
            raise PermissionDenied("this credential belongs to one user, and cannot act for another")
        return replace(admission, scope=Scope(admission.scope.tenant, user))

    def _presented(self, connection: HTTPConnection) -> str:
        scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
        if credential := bearer.strip() if scheme.lower() == "bearer" else connection.headers.get("x-api-key"):
            return credential
        if self._settings.auth_cookie and (cookie := connection.cookies.get(self._settings.auth_cookie)):
            self._browsers.check_origin(connection)
            return cookie
        raise Unauthenticated("this needs a credential, in `Authorization: Bearer` or `X-Api-Key`")

    async def _read(self, credential: str) -> Pass:
        if self.tokens and not credential.startswith(KEY_PREFIX):
            return await self.tokens.read(credential)
        keys, key_id = self._directory.keys, id_of(credential)
        worth_asking = key_id and (key_id in keys.known or self._directory.secrets.sealed(credential))
        stored = await keys.get(key_id) if key_id and worth_asking else None
        if not stored or not stored.matches(credential):
            raise Unauthenticated("this API key is unknown or has been revoked")
        key = stored.key
        scope = Scope(key.tenant, key.user) if key.tenant else NO_TENANT
        return Pass(scope, key.role, "key", key.id, key.expires_at.timestamp() if key.expires_at else None)

    def _read_ticket(self, connection: HTTPConnection, required: bool) -> Pass:
        if not (route := _TAKES_TICKETS.fullmatch(connection.scope["path"])):
            raise Unauthenticated("a ticket opens only its thread's socket, event stream and commands")
        admission = read_ticket(self._directory.secrets, connection.query_params["ticket"], route[1].lower())
        if required and admission.source == "none":
            raise Unauthenticated("this ticket is from a gateway that asks for no credential")
        return admission


def _named_user(connection: HTTPConnection) -> str | None:
    if not (named := connection.headers.getlist(USER_HEADER)):
        return None
    if len(named) > 1:
        raise InvalidArgument("X-Threadwire-User may be given once")
    return parse_name(named[0].encode("latin-1").decode(errors="surrogateescape"), "X-Threadwire-User, in UTF-8,")
