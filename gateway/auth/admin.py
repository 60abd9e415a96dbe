"""The admin API: what `threadwire tenants` and `threadwire keys` do, for a sign-up or billing service."""

from typing import Literal

import msgspec

from gateway.auth.gate import Access
from gateway.auth.routes import Days
from gateway.rest.paging import Limit, Offset
from gateway.routing import Call, Routes
from threadwire.protocol.commands import Closed
from threadwire.protocol.ids import Name
from threadwire.protocol.tenants import ApiKey, Lifetime, Tenant, TenantChange, Usage
from threadwire.storage.tenants import erasure

routes = Routes()


class TenantCreate(TenantChange, kw_only=True):
    name: Name


class KeyCreate(Closed, kw_only=True):
    role: Literal["full", "read_only"] = "full"
    user: Name | None = None
    label: str = ""
    expires_in_seconds: Lifetime | None = None


class NewKey(ApiKey, frozen=True, kw_only=True):
    key: str


@routes.add("GET /admin/tenants", Access.ADMIN)
async def list_tenants(call: Call, limit: Limit = 100, offset: Offset = 0) -> list[Tenant]:
    """List tenants by name."""
    return (await call.services.storage.accounts.tenants())[offset : offset + limit]


@routes.add("POST /admin/tenants", Access.ADMIN)
async def create_tenant(call: Call, body: TenantCreate) -> Tenant:
    """Create a tenant."""
    accounts = call.services.storage.accounts
    return await accounts.create_tenant(body.apply(accounts.new_tenant(body.name)))


@routes.add("GET /admin/tenants/{tenant}", Access.ADMIN)
async def get_tenant(call: Call, tenant: str) -> Tenant:
    """Get a tenant's settings."""
    return await call.services.storage.accounts.get_tenant(tenant)


@routes.add("PATCH /admin/tenants/{tenant}", Access.ADMIN)
async def change_tenant(call: Call, tenant: str, body: TenantChange) -> Tenant:
    """Change the given settings and quotas. Null lifts a limit."""
    return await call.services.storage.accounts.change_tenant(tenant, body.apply)


@routes.add("DELETE /admin/tenants/{tenant}", Access.ADMIN)
async def delete_tenant(call: Call, tenant: str) -> None:
    """Delete a tenant with its keys and all its data."""
    await erasure.delete_tenant(call.services.storage, tenant)


@routes.add("GET /admin/tenants/{tenant}/usage", Access.ADMIN)
async def get_tenant_usage(call: Call, tenant: str, days: Days = 30) -> Usage:
    """Get what a tenant holds, and its runs and tokens by day."""
    return await call.services.storage.meters.usage((await get_tenant(call, tenant)).name, days)


@routes.add("GET /admin/tenants/{tenant}/keys", Access.ADMIN)
async def list_keys(call: Call, tenant: str) -> list[ApiKey]:
    """List a tenant's API keys, oldest first."""
    return await call.services.storage.accounts.keys((await get_tenant(call, tenant)).name)


@routes.add("POST /admin/tenants/{tenant}/keys", Access.ADMIN)
async def create_key(call: Call, tenant: str, body: KeyCreate) -> NewKey:
    """Create an API key. It is not shown again."""
    await get_tenant(call, tenant)
    accounts = call.services.storage.accounts
    key, record = await accounts.create_key(body.role, tenant, body.user, body.label, body.expires_in_seconds)
    return NewKey(key=key, **msgspec.structs.asdict(record))


@routes.add("DELETE /admin/keys/{key_id}", Access.ADMIN)
async def revoke_key(call: Call, key_id: str) -> None:
    """Revoke an API key, closing its open streams."""
    await call.services.storage.accounts.revoke_key(key_id)
