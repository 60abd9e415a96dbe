"""Tenants, their quotas and their API keys."""

from datetime import date, datetime
from typing import Annotated, Literal

import msgspec

from threadwire.protocol.errors import InvalidArgument
from threadwire.protocol.ids import MAX_NAME_LENGTH, Name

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
