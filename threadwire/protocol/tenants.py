"""Tenants, their quotas and their API keys."""

from datetime import date, datetime
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from threadwire.protocol.codec import convert
from threadwire.protocol.errors import InvalidArgument
from threadwire.protocol.ids import MAX_NAME_LENGTH, Name

MAX_USAGE_DAYS = 400

Allowance = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Lifetime = Annotated[float, msgspec.Meta(gt=0, le=1e10)]
Role = Literal["full", "read_only", "admin"]


class Quotas(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each holds across all gateways. None is no limit."""

    requests_per_minute: Allowance | None = None
    connections: Allowance | None = None
    unfinished_runs: Allowance | None = None
    tokens_per_day: Allowance | None = None
    stored_bytes: Allowance | None = None


class Tenant(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Name
    quotas: Quotas = Quotas()
    agents: tuple[Name, ...] | None = None
    """The agents that it may see and run. None is all of them."""
    retention_seconds: Lifetime | None = None
    """How long a thread may lie idle before it is deleted. None is for ever."""
    suspended: bool = False


class TenantChange(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """What is left out stays as it is."""

    quotas: dict[str, Allowance | None] = {}
    agents: tuple[Name, ...] | UnsetType | None = UNSET
    retention_seconds: Lifetime | UnsetType | None = UNSET
    suspended: bool | UnsetType = UNSET

    def apply(self, tenant: Tenant) -> Tenant:
        given = {name: value for name, value in asdict(self).items() if value is not UNSET}
        return replace(tenant, **given | {"quotas": convert(asdict(tenant.quotas) | self.quotas, Quotas)})


class ApiKey(msgspec.Struct, frozen=True, kw_only=True):
    """All about a key but the key itself."""

    id: str
    role: Role
    tenant: str | None
    """None for an admin key."""
    user: str | None
    label: str
    created_at: datetime
    expires_at: datetime | None


class ModelUsage(msgspec.Struct):
    input_tokens: int = 0
    output_tokens: int = 0


class DayUsage(msgspec.Struct):
    day: date
    runs: int = 0
    tokens: int = 0
    models: dict[str, ModelUsage] = {}


class Usage(msgspec.Struct, kw_only=True):
    tenant: str
    stored_bytes: int
    unfinished_runs: int
    days: list[DayUsage]
    """In UTC, newest first. Days without use are left out."""


def parse_name(text: object, what: str) -> str:
    """A tenant's or a user's name. An empty one must never come to mean everybody."""
    if not isinstance(text, str) or not 0 < len(text) <= MAX_NAME_LENGTH or not text.isprintable():
        raise InvalidArgument(f"{what} must be 1 to {MAX_NAME_LENGTH} printable characters")
    return text
