"""Admitting requests, and ending the connections of those who may no longer be admitted."""

import asyncio
import contextlib
import enum
import re
import time
from collections.abc import AsyncIterator

from msgspec.structs import replace
from starlette.requests import HTTPConnection

from gateway.auth.directory import Directory
from gateway.auth.passes import ANONYMOUS, NO_TENANT, Pass
from gateway.auth.tickets import read_ticket
from gateway.streaming.outlet import Outlet
from threadwire.protocol.errors import InvalidArgument, PermissionDenied, ThreadwireError, Unauthenticated, Unavailable
from threadwire.protocol.ids import DEFAULT_TENANT, Scope
from threadwire.protocol.tenants import Tenant, parse_name
from threadwire.settings import Settings
from threadwire.storage import Storage
from threadwire.storage.accounts import id_of

USER_HEADER = "x-threadwire-user"
REVIEW_SECONDS = 1.0

_TAKES_TICKETS = re.compile(r".*/threads/([^/]+)/(stream|stream/events|commands)")
_EVERYONE = Pass(Scope(DEFAULT_TENANT), "full", "none")


class Access(enum.IntEnum):
    PUBLIC = enum.auto()
    READ = enum.auto()
    WRITE = enum.auto()
    ADMIN = enum.auto()


class Gate:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self.directory = Directory(storage.accounts)
        self._settings = settings
        self._accounts = storage.accounts
        self._held: dict[Pass, set[Outlet]] = {}

    async def admit(self, connection: HTTPConnection, access: Access) -> Pass:
        """Identify the caller of a route."""
        if access is Access.PUBLIC:
            return ANONYMOUS
        admission = await self._identify(connection, access)
        _check_role(admission, access)
        if access is not Access.ADMIN:
            await self._check_standing(admission)
        return admission

    async def permit(self, admission: Pass, access: Access) -> None:
        """Check one command of a caller who was admitted to read."""
        _check_role(admission, access)

    @contextlib.asynccontextmanager
    async def hold(self, admission: Pass, outlet: Outlet) -> AsyncIterator[None]:
        """Surrounds a connection that stays open, and ends it when its credential ends."""
        outlets = self._held.setdefault(admission, set())
        outlets.add(outlet)
        try:
            yield
        finally:
            outlets.discard(outlet)
            if not outlets:
                self._held.pop(admission, None)

    async def keep_reviewing(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_SECONDS)
            with contextlib.suppress(Unavailable):
                await self.directory.refresh()

    async def _identify(self, connection: HTTPConnection, access: Access) -> Pass:
        if b"ticket=" in connection.scope["query_string"] and "ticket" in connection.query_params:
            return await self._read_ticket(connection)
        if self._settings.no_auth and access is not Access.ADMIN:
            return _act_for(_EVERYONE, connection)
        scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
        credential = bearer.strip() if scheme.lower() == "bearer" else connection.headers.get("x-api-key")
        if not credential:
            raise Unauthenticated("this needs a credential, in `Authorization: Bearer` or `X-Api-Key`")
        return _act_for(await self._read_key(credential), connection)

    async def _read_key(self, credential: str) -> Pass:
        keys, key_id = self.directory.keys, id_of(credential)
        worth_asking = key_id and (key_id in keys.known or self.directory.secrets.sealed(credential))
        stored = await keys.get(key_id) if key_id and worth_asking else None
        if not stored or not stored.matches(credential):
            raise Unauthenticated("this API key is unknown or has been revoked")
        key = stored.key
        scope = Scope(key.tenant, key.user) if key.tenant else NO_TENANT
        return Pass(scope, key.role, "key", key.id, key.expires_at and key.expires_at.timestamp())

    async def _read_ticket(self, connection: HTTPConnection) -> Pass:
        if not (route := _TAKES_TICKETS.fullmatch(connection.scope["path"])):
            raise Unauthenticated("a ticket opens only its thread's socket, event stream and commands")
        admission = read_ticket(self.directory.secrets, connection.query_params["ticket"], route[1].lower())
        if admission.source == "none" and not self._settings.no_auth:
            raise Unauthenticated("this ticket is from a gateway that asks for no credential")
        if admission.key_id and not await self.directory.keys.get(admission.key_id):
            raise Unauthenticated("this ticket's API key has been revoked")
        return _act_for(admission, connection)

    async def _check_standing(self, admission: Pass) -> None:
        name, tenants = admission.scope.tenant, self.directory.tenants
        if not (tenant := await tenants.get(name)) and admission.source != "key":
            await self._accounts.ensure_tenant(Tenant(name=name))
            tenant = await tenants.load(name)
        if refusal := _objection(tenant):
            raise refusal


def _objection(tenant: Tenant | None) -> ThreadwireError | None:
    if not tenant:
        return Unauthenticated("this credential's tenant has been deleted")
    return PermissionDenied("this tenant is suspended") if tenant.suspended else None


def _check_role(admission: Pass, access: Access) -> None:
    if admission.expires_at and admission.expires_at <= time.time():
        raise Unauthenticated("this credential has expired")
    if access is Access.ADMIN and admission.role != "admin":
        raise PermissionDenied("this needs an admin key; make one with `threadwire keys create --admin`")
    if access is not Access.ADMIN and admission.role == "admin":
        raise PermissionDenied("an admin key works only under /admin; use a key of the tenant")
    if access is Access.WRITE and admission.role == "read_only":
        raise PermissionDenied("this credential is read-only")


def _act_for(admission: Pass, connection: HTTPConnection) -> Pass:
    if not (named := connection.headers.getlist(USER_HEADER)):
        return admission
    if len(named) > 1:
        raise InvalidArgument("X-Threadwire-User may be given once")
    user = parse_name(named[0].encode("latin-1").decode(errors="surrogateescape"), "X-Threadwire-User, in UTF-8,")
    if admission.scope.user not in (None, user):
        raise PermissionDenied("this credential belongs to one user, and cannot act for another")
    return replace(admission, scope=Scope(admission.scope.tenant, user))
