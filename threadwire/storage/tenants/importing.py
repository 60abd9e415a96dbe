"""Making a new tenant from an archive. The tenant is suspended meanwhile, and removed if anything fails."""

import asyncio
import codecs
import functools
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace
from redis.exceptions import ResponseError

from threadwire.protocol.errors import Conflict, InvalidArgument
from threadwire.protocol.ids import Scope
from threadwire.protocol.tenants import Tenant, parse_name
from threadwire.storage.keys import FORMAT_VERSION
from threadwire.storage.scripts import Blobs, Script
from threadwire.storage.storage import Storage
from threadwire.storage.tenants.archive import Day, End, Header, Item, Line, Record, from_value
from threadwire.storage.tenants.erasure import discard_tenant

BATCH_LINES = 200
BATCH_BYTES = 4 << 20

_IMPORT = Script("import_record")
_decode_line = msgspec.json.Decoder(Line).decode

Numbered = tuple[int, int, Line]
"""A line after its number and size."""


class _Schedule(msgspec.Struct):
    due_at: int | None = None


async def import_tenant(storage: Storage, source: Iterable[bytes], name: str | None = None) -> Tenant:
    lines = _parse(source)
    _, _, header = next(lines, (0, 0, None))
    if not isinstance(header, Header):
        raise InvalidArgument("this is not the output of `threadwire tenants export`: it does not begin with a tenant")
    if header.format != FORMAT_VERSION:
        raise InvalidArgument(f"this archive is in format {header.format}, and this is format {FORMAT_VERSION}")
    tenant = replace(header.tenant, name=parse_name(header.tenant.name if name is None else name, "a tenant's name"))
    if any(await storage.accounts.find_tenants([tenant.name])):
        raise Conflict(f"the tenant {tenant.name!r} already exists; import under another name, or delete it first")
    await storage.accounts.create_tenant(replace(tenant, suspended=True))
    try:
        await _Import(storage, tenant.name).write(lines)
    except BaseException:
        await discard_tenant(storage, tenant.name)
        raise
    return await storage.accounts.change_tenant(tenant.name, lambda _: tenant)


def _parse(source: Iterable[bytes]) -> Iterator[Numbered]:
    for number, text in enumerate(source, 1):
        if text := text.removeprefix(codecs.BOM_UTF8).strip():
            try:
                yield number, len(text), _decode_line(text)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise InvalidArgument(f"line {number} is not part of an archive in UTF-8: {error}") from None


class _Import:
    def __init__(self, storage: Storage, tenant: str) -> None:
        self._meters = storage.meters
        self._tenant = tenant
        self._data = storage.tenant(Scope(tenant))
        self._batch: dict[int, Callable[[], Awaitable[Any]]] = {}
        self._batch_bytes = 0
        self._list_lengths: Counter[str] = Counter()

    async def write(self, lines: Iterator[Numbered]) -> None:
        """Lines are written many at once, but never beside one that they depend on."""
        previous: Record | None = None
        for number, size, line in lines:
            record = line if isinstance(line, Record) else None
            if previous and previous.more and not (record and (record.kind, record.id) == (previous.kind, previous.id)):
                raise InvalidArgument(f"line {number} should go on with {previous.kind} {previous.id}")
            depends = previous and (previous.more or not record or record.kind != previous.kind)
            if depends or isinstance(line, End) or len(self._batch) >= BATCH_LINES or self._batch_bytes > BATCH_BYTES:
                await self._flush()
            if isinstance(line, End):
                if extra := next(lines, None):
                    raise InvalidArgument(f"line {extra[0]} follows the end of the archive")
                return
            self._batch[number] = self._plan(number, line)
            self._batch_bytes += size
            previous = record
        raise InvalidArgument("this archive is cut short: its last line is missing")

    def _plan(self, number: int, line: Line) -> Callable[[], Awaitable[Any]]:
        match line:
            case Record():
                return functools.partial(self._write_record, line, *self._lay_out(line))
            case Item():
                return functools.partial(self._data.store.restore, line.item)
            case Day():
                return functools.partial(self._meters.restore, self._tenant, line.day, line.counters)
        raise InvalidArgument(f"line {number} begins a second tenant")

    def _lay_out(self, record: Record) -> tuple[list[tuple[str, int, int]], Blobs]:
        """The `pieces` and `entries` of import_record.lua. The record's own fields go first."""
        pieces, entries = [], Blobs()
        for name, part in sorted(record.parts.items(), key=lambda named: named[0]):
            if isinstance(part, dict):
                pieces.append((name, 2 * len(part), -1))
                entries += (from_value(value) for field in part.items() for value in field)
            else:
                pieces.append((name, len(part), self._list_lengths[name]))
                entries += map(from_value, part)
                self._list_lengths[name] += len(part)
        if not record.more:
            self._list_lengths.clear()
        return pieces, entries

    async def _write_record(self, record: Record, pieces: list[tuple[str, int, int]], entries: Blobs) -> None:
        fields, due_at = record.parts.get(""), None
        if record.kind == "cron" and isinstance(fields, dict):
            due_at = msgspec.json.decode(from_value(fields.get("body", "")), type=_Schedule).due_at
        partitions = self._data.partitions
        arguments = {"pieces": pieces, "entries": entries, "last": not record.more, "due_at": due_at}
        await partitions.run(_IMPORT, partitions.shard_of(record.id), kind=record.kind, id=record.id, **arguments)

    async def _flush(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, {}, 0
        outcomes = await asyncio.gather(*(write() for write in batch.values()), return_exceptions=True)
        for number, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, ResponseError | InvalidArgument | msgspec.DecodeError):
                raise InvalidArgument(f"line {number} is damaged: {outcome}")
            if isinstance(outcome, BaseException):
                raise outcome
