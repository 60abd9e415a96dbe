"""The list of tenants, their API keys, and the secrets that gateways share.

A key is `tw_<id>_<random><seal>`. Only its hash is stored. The seal is a MAC of the rest, by which a gateway turns a
made-up key away without asking Redis; it admits nobody.
"""

import hashlib
import hmac
import re
import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from cachetools import TTLCache

from threadwire.protocol.codec import encode
from threadwire.protocol.errors import Conflict, InvalidArgument, NoSuchKey, NoSuchTenant
from threadwire.protocol.ids import new_nonce
from threadwire.protocol.tenants import ApiKey, Quotas, Role, Tenant, parse_name
from threadwire.storage.keys import Shard, escape
from threadwire.storage.scripts import Script
from threadwire.storage.transport.connections import Connections

KEY_PREFIX = "tw_"
PORTION = 1000
# How often gateways ask whether anything has changed.
REVIEW_SECONDS = 1.0

_KEY = re.compile(KEY_PREFIX + r"([0-9a-f]{16})_[0-9a-f]{56}")
_SEAL_LENGTH = 16
_SECRETS = Script("read_secrets")
_WRITE_TENANT = Script("write_tenant")
_WRITE_KEY = Script("write_key")


class Secrets(msgspec.Struct, frozen=True):
    revision: str
    """Changes whenever a key is revoked or a tenant is changed."""
    keys: str
    tickets: dict[int, str]
    """By hour since the epoch."""
    hour: int

    def sealed(self, key: str) -> bool:
        return hmac.compare_digest(self.seal(key[:-_SEAL_LENGTH]), key)

    def seal(self, stem: str) -> str:
        return stem + hmac.digest(self.keys.encode(), stem.encode(), "sha256").hex()[:_SEAL_LENGTH]


class StoredKey(msgspec.Struct, frozen=True):
    key: ApiKey
    digest: str

    def matches(self, key: str) -> bool:
        return hmac.compare_digest(self.digest, _digest(key))


def id_of(key: str) -> str | None:
    """None if this does not have the form of a key."""
    return match[1] if (match := _KEY.fullmatch(key)) else None


class Accounts:
    def __init__(self, redis: Connections, shard: Shard, first_quotas: Quotas) -> None:
        self._redis = redis
        self._shard = shard
        self._first_quotas = first_quotas
        self._recent: TTLCache[str, list[Tenant | None]] = TTLCache(PORTION, REVIEW_SECONDS)

    async def secrets(self) -> Secrets:
        fresh = [secrets.token_hex(32) for _ in range(3)]
        return msgspec.json.decode(await self._redis.run(_SECRETS, self._shard, fresh=fresh), type=Secrets)

    def new_tenant(self, name: str) -> Tenant:
        return Tenant(name=parse_name(name, "a tenant's name"), quotas=self._first_quotas)

    async def ensure_tenant(self, tenant: Tenant) -> Tenant:
        """The tenant of that name, which is this one unless there already is another."""
        return _decode_tenant(await self._swap(tenant.name, b"", tenant))

    async def create_tenant(self, tenant: Tenant) -> Tenant:
        if await self.ensure_tenant(tenant) != tenant:
            raise Conflict(f"the tenant {tenant.name!r} already exists")
        return tenant

    async def get_tenant(self, name: str) -> Tenant:
        if not (tenant := (await self.find_tenants([name]))[0]):
            raise NoSuchTenant(name)
        return tenant

    async def recent_tenant(self, name: str) -> Tenant | None:
        """As it was up to `REVIEW_SECONDS` ago."""
        if not (found := self._recent.get(name)):
            found = self._recent[name] = await self.find_tenants([name])
        return found[0]

    async def find_tenants(self, names: Sequence[str]) -> list[Tenant | None]:
        return [_decode_tenant(stored) if stored else None for stored in await self._read("tenants", names)]

    async def tenants(self) -> list[Tenant]:
        stored = await self._scan("HSCAN", "tenants")
        return sorted(set(map(_decode_tenant, stored[1::2])), key=lambda tenant: tenant.name)

    async def tenants_with_retention(self) -> list[Tenant]:
        names = {name.decode() for name in await self._scan("SSCAN", "retained")}
        return [tenant for tenant in await self.find_tenants(list(names)) if tenant]

    async def change_tenant(self, name: str, change: Callable[[Tenant], Tenant]) -> Tenant:
        (current,) = await self._read("tenants", [name])
        while current:
            changed = change(_decode_tenant(current))
            if (current := await self._swap(name, current, changed)) == encode(changed):
                return changed
        raise NoSuchTenant(name)

    async def forget_tenant(self, name: str) -> None:
        (current,) = await self._read("tenants", [name])
        while current:
            current = await self._swap(name, current, None)

    async def create_key(
        self, role: Role, tenant: str | None, user: str | None = None, label: str = "", seconds: float | None = None
    ) -> tuple[str, ApiKey]:
        """The key, which cannot be had again, and its record. A tenant that is new is created."""
        if (role == "admin") != (tenant is None) or (tenant is None and user is not None):
            raise InvalidArgument("an admin key has no tenant or user, and any other key needs a tenant")
        now = datetime.now(UTC)
        record = ApiKey(
            id=secrets.token_hex(8),
            role=role,
            tenant=tenant,
            user=None if user is None else parse_name(user, "a user's name"),
            label=label and parse_name(label, "a label"),
            created_at=now,
            expires_at=now + timedelta(seconds=seconds) if seconds else None,
        )
        if tenant is not None:
            await self.ensure_tenant(self.new_tenant(tenant))
        key = (await self.secrets()).seal(f"{KEY_PREFIX}{record.id}_{secrets.token_hex(20)}")
        await self._write_key(record, encode(StoredKey(record, _digest(key))))
        return key, record

    async def find_keys(self, key_ids: Sequence[str]) -> list[StoredKey | None]:
        return [_decode_key(stored) if stored else None for stored in await self._read("keys", key_ids)]

    async def keys(self, tenant: str | None) -> list[ApiKey]:
        """A tenant's keys or, for None, the admin keys; oldest first."""
        key_ids = {key_id.decode() for key_id in await self._scan("SSCAN", "keys:" + escape(tenant or ""))}
        found = [stored.key for stored in await self.find_keys(list(key_ids)) if stored]
        return sorted(found, key=lambda key: key.created_at)

    async def revoke_key(self, key_or_id: str) -> ApiKey:
        key_id = id_of(key_or_id) or key_or_id
        if not (stored := (await self.find_keys([key_id]))[0]):
            # What was given may be a mistyped key, which must not be repeated whole.
            raise NoSuchKey(key_id.removeprefix(KEY_PREFIX)[:16])
        await self._write_key(stored.key, None)
        return stored.key

    async def _write_key(self, key: ApiKey, record: bytes | None) -> None:
        listed_under = escape(key.tenant or "")
        await self._redis.run(
            _WRITE_KEY, self._shard, id=key.id, listed_under=listed_under, record=record, revision=new_nonce()
        )

    async def _swap(self, name: str, expected: bytes, tenant: Tenant | None) -> bytes:
        stored: bytes = await self._redis.run(
            _WRITE_TENANT,
            self._shard,
            name=name,
            expected=expected,
            record=encode(tenant) if tenant else b"",
            has_retention=bool(tenant and tenant.retention_seconds),
            revision=new_nonce(),
        )
        return stored

    async def _read(self, table: str, fields: Sequence[str]) -> list[Any]:
        stored: list[Any] = []
        for first in range(0, len(fields), PORTION):
            portion = fields[first : first + PORTION]
            stored += await self._redis.call(self._shard, "HMGET", self._shard.prefix + table, *portion)
        return stored

    async def _scan(self, command: str, table: str) -> list[bytes]:
        cursor, found = b"0", []
        while True:
            cursor, page = await self._redis.call(
                self._shard, command, self._shard.prefix + table, cursor, "COUNT", PORTION
            )
            found += page
            if cursor == b"0":
                return found


def _digest(key: str) -> str:
    # A key has 160 random bits, so a slow hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()


_decode_tenant = msgspec.json.Decoder(Tenant).decode
_decode_key = msgspec.json.Decoder(StoredKey).decode
