"""The lines of an exported tenant: a `Header`, then its data, then an `End`.

No line but the first names the tenant, and none names a partition, so an archive fits any name and any deployment of
its format. Indexes and byte counts are left out, and are rebuilt from the records.
"""

from typing import Annotated

import msgspec

from threadwire.protocol.tenants import Tenant
from threadwire.storage.store import StoredItem


class Binary(msgspec.Struct):
    base64: bytes


Value = str | Binary


class Header(msgspec.Struct, tag="tenant"):
    format: int
    tenant: Tenant


class Record(msgspec.Struct, tag="record", omit_defaults=True):
    """A thread, run, assistant or cron, as it is stored. A large one goes on in the next line."""

    kind: Annotated[str, msgspec.Meta(pattern=r"^[a-z_]+\Z")]
    id: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z")]
    parts: dict[str, dict[str, Value] | list[Value]]
    """Its own fields are under the empty name."""
    more: bool = False


class Item(msgspec.Struct, tag="item"):
    item: StoredItem


class Day(msgspec.Struct, tag="usage"):
    day: int
    """Since the epoch."""
    counters: dict[str, int]


class End(msgspec.Struct, tag="end"):
    """Shows that the archive is whole."""


Line = Header | Record | Item | Day | End


def to_value(stored: bytes) -> Value:
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return Binary(stored)


def from_value(value: Value) -> bytes:
    return value.encode() if isinstance(value, str) else value.base64
