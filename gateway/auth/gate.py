"""Admitting requests, and ending the connections of those who would no longer be admitted."""

import asyncio
import contextlib
import enum
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from starlette.requests import HTTPConnection

from gateway.auth.browsers import Browsers
from gateway.auth.credentials import Credentials
from gateway.auth.directory import Directory
from gateway.auth.passes import ANONYMOUS, Pass
from gateway.streaming.outlet import Outlet
from threadwire.protocol.errors import PermissionDenied, StorageFull, Unauthenticated, Unavailable
from threadwire.protocol.tenants import Tenant
from threadwire.settings import Settings
from threadwire.storage import Storage
from threadwire.storage.tenants.accounts import REVIEW_SECONDS
from threadwire.telemetry import logs


class Access(enum.IntEnum):
    PUBLIC = enum.auto()
    READ = enum.auto()
    WRITE = enum.auto()
    ADMIN = enum.auto()


class Gate:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self.directory = Directory(storage.accounts)
        self.browsers = Browsers(settings)
        self._credentials = Credentials(settings, self.directory, self.browsers)
        self._no_auth = settings.no_auth
        self._accounts = storage.accounts
        self._quotas = storage.quotas
        self._held: dict[Pass, set[Outlet]] = {}

    async def admit(self, connection: HTTPConnection, access: Access) -> Pass:
        """Identify the caller of a route, and count the request."""
        if access is Access.PUBLIC:
            return ANONYMOUS
        admission = await self._credentials.identify(connection, required=not self._no_auth or access is Access.ADMIN)
        _check_role(admission, access)
        if access is not Access.ADMIN:
            logs.label(tenant=admission.scope.tenant)
            if not await self.directory.tenants.get(admission.scope.tenant):
                await self._enrol(admission)
            await self.count_request(admission)
        return admission

    async def count_request(self, admission: Pass) -> None:
        await self._quotas.take_request(await self.tenant_of(admission))

    async def permit(
        self, admission: Pass, access: Access, stores: int | None = None
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """Check one operation of a caller who has been admitted. Carry it out inside what this returns.

        `stores` is about how many bytes it may add, or None if it adds nothing.
        """
        if access is not Access.PUBLIC:
            _check_role(admission, access)
        if access is not Access.WRITE:
            return contextlib.nullcontext()
        tenant = await self.tenant_of(admission)
        return contextlib.nullcontext() if stores is None else self._quotas.storing(tenant, stores)

    @contextlib.asynccontextmanager
    async def hold(self, admission: Pass, outlet: Outlet) -> AsyncIterator[None]:
        """Surrounds a connection that stays open: counts it, and ends it when its credential ends."""
        outlets = self._held.setdefault(admission, set())
        if outlet in outlets:
            yield
            return
        outlets.add(outlet)
        expiry = None
        try:
            # A review may have come and gone since the caller was admitted.
            tenant = await self.tenant_of(admission)
            if admission.expires_at:
                expiry = asyncio.get_running_loop().call_later(admission.expires_at - time.time(), _expire, outlet)
            async with self._quotas.connected(tenant):
                yield
        finally:
            if expiry:
                expiry.cancel()
            outlets.discard(outlet)
            if not outlets:
                del self._held[admission]

    async def tenant_of(self, admission: Pass) -> Tenant:
        """The caller's tenant as it now is, provided that the credential still stands."""
        tenant = await self.directory.tenants.get(admission.scope.tenant)
        if not tenant or (admission.key_id and not await self.directory.keys.get(admission.key_id)):
            raise Unauthenticated("this credential has been revoked")
        if tenant.suspended:
            raise PermissionDenied("this tenant is suspended")
        return tenant

    async def keep_reviewing(self) -> None:
        duties = [self._review, self._renew_connections]
        if self._credentials.tokens:
            duties.append(self._credentials.tokens.refresh)
        await asyncio.gather(*map(_repeat, duties))

    async def _enrol(self, admission: Pass) -> None:
        """A tenant that an identity provider names comes into being with its first request."""
        name = admission.scope.tenant
        if admission.source == "none":
            # Without credentials there is one tenant, and nobody to protect from it.
            await self._accounts.ensure_tenant(Tenant(name=name))
        elif admission.source == "token":
            await self._accounts.ensure_tenant(self._accounts.new_tenant(name))
        # A key's tenant may have been deleted and made again, which changes no revision.
        await self.directory.tenants.load(name)

    async def _review(self) -> None:
        if not await self.directory.refresh():
            return
        for admission in list(self._held):
            try:
                await self.tenant_of(admission)
            except (Unauthenticated, PermissionDenied) as refusal:
                for outlet in self._held.get(admission, ()):
                    outlet.end(refusal)

    async def _renew_connections(self) -> None:
        await self._quotas.renew_connections(self.directory.tenants.get)


async def _repeat(duty: Callable[[], Awaitable[None]]) -> None:
    while True:
        with contextlib.suppress(Unavailable, StorageFull):
            await duty()
        await asyncio.sleep(REVIEW_SECONDS)


def _expire(outlet: Outlet) -> None:
    outlet.end(Unauthenticated("this credential has expired"))


def _check_role(admission: Pass, access: Access) -> None:
    if admission.expires_at is not None and admission.expires_at <= time.time():
        raise Unauthenticated("this credential has expired")
    if access is Access.ADMIN and admission.role != "admin":
        raise PermissionDenied("this needs an admin key; make one with `threadwire keys create --admin`")
    if access is not Access.ADMIN and admission.role == "admin":
        raise PermissionDenied("an admin key works only under /admin; use a key of the tenant")
    if access is Access.WRITE and admission.role == "read_only":
        raise PermissionDenied("this credential is read-only")
