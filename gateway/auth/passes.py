"""What a credential comes down to."""

from typing import Literal

import msgspec

from threadwire.protocol.ids import Scope
from threadwire.protocol.tenants import Role

Source = Literal["key", "token", "none"]


class Pass(msgspec.Struct, frozen=True, array_like=True):
    """A ticket carries the pass of whoever asked for it."""

    scope: Scope
    role: Role
    source: Source
    key_id: str | None = None
    expires_at: float | None = None
    """In seconds since the epoch."""


NO_TENANT = Scope("")
"""No tenant has this name, so it reaches nothing."""

ANONYMOUS = Pass(NO_TENANT, "read_only", "none")
