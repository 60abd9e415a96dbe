"""Assistants and crons: JSON documents that live in the partitions, beside threads and in the same kind of index."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar
from urllib.parse import unquote

import msgspec

from threadwire.protocol.assistants import Assistant
from threadwire.protocol.codec import encode
from threadwire.protocol.crons import Cron
from threadwire.protocol.errors import Conflict, NoSuchAssistant, NoSuchCron, NotFound, PermissionDenied
from threadwire.protocol.ids import Scope, new_nonce
from threadwire.storage.keys import Shard
from threadwire.storage.partitions import Partitions, TenantPartitions
from threadwire.storage.portions import collect, in_portions
from threadwire.storage.scripts import Refused, Script
from threadwire.storage.search import EVERY, Index, Search, field_terms, owner_terms, term

_PUT = Script("put_document")
_READ = Script("read_document")
_DELETE = Script("delete_document")
_TAKE_CRONS = Script("take_crons")

D = TypeVar("D", Assistant, Cron)


class Documents(Generic[D]):
    kind: type[D]
    index: ClassVar[Index]
    missing: ClassVar[type[NotFound]]

    def __init__(self, partitions: TenantPartitions) -> None:
        self._partitions = partitions

    async def create(self, document: D) -> None:
        if not await self._put(document, None, None):
            raise Conflict(f"the {self.missing.noun} id {document.id} is taken")

    async def get(self, document_id: str) -> D:
        return (await self._read(document_id))[1]

    async def find(self, document_id: str) -> D | None:
        try:
            return await self.get(document_id)
        except self.missing:
            return None

    def each(self, document_ids: list[str]) -> AsyncIterator[D]:
        """Those that exist, in order."""
        return in_portions(self.find, document_ids)

    async def all(self) -> list[D]:
        """Oldest first."""
        return await collect(self.each(await Search(self._partitions, self.index, []).ids(EVERY, ascending=True)))

    async def change(self, document_id: str, edit: Callable[[D], D]) -> D:
        """Replace a document with what `edit` makes of it, again if another change came first."""
        while True:
            stamp, old = await self._read(document_id)
            if await self._put(new := edit(old), old, stamp):
                return new

    async def delete(self, document_id: str) -> None:
        await self._run(_DELETE, document_id, once=new_nonce())

    async def delete_all(self, search: Search) -> None:
        for document_id in await search.ids(EVERY):
            with contextlib.suppress(self.missing):
                await self.delete(document_id)

    def _describe(self, document: D, old: D | None) -> tuple[list[str], dict[str, Any]]:
        """A document's search terms, and what else put_document.lua should know of it."""
        raise NotImplementedError

    async def _read(self, document_id: str) -> tuple[bytes, D]:
        if not (stored := await self._run(_READ, document_id)):
            raise self.missing(document_id)
        return stored[0], msgspec.json.decode(stored[1], type=self.kind)

    async def _put(self, document: D, old: D | None, read_stamp: bytes | None) -> bool:
        terms: list[str]
        terms, arguments = self._describe(document, old)
        arguments |= {"body": encode(document), "owner": document.owner, "stamp": new_nonce(), "read_stamp": read_stamp}
        try:
            await self._run(
                _PUT, document.id, terms=" ".join(["all", *owner_terms(document.owner), *terms]), **arguments
            )
        except Refused:
            return False
        return True

    async def _run(self, script: Script, document_id: str, **arguments: Any) -> Any:
        shard, noun = self._partitions.shard_of(document_id), self.missing.noun
        try:
            return await self._partitions.run(script, shard, kind=noun, id=document_id, **arguments)
        except Refused as refusal:
            if refusal.code == "missing":
                raise self.missing(document_id) from None
            if refusal.code == "not_owner":
                raise PermissionDenied(f"only its tenant may change a shared {noun}") from None
            raise


class Assistants(Documents[Assistant]):
    kind, index, missing = Assistant, "assistants", NoSuchAssistant

    def searches(self, metadata: Mapping[str, Any], agent_id: str | None) -> list[Search]:
        """The caller's own and, for a user, those that the tenant shares."""
        terms = [*field_terms("m", metadata), *([] if agent_id is None else [term("a", agent_id)])]
        own = Search(self._partitions, self.index, terms)
        if self._partitions.scope.user is None:
            return [own]
        return [own, Search(self._partitions, self.index, [*terms, "shared"], any_owner=True)]

    async def versions(self, assistant_id: str, first: int = 1, last: int | None = None) -> list[Assistant]:
        """Oldest first. An earlier version may hold what was never meant to be shared, so only its owner sees it."""
        assistant = await self.get(assistant_id)
        if self._partitions.scope.user not in (None, assistant.owner):
            raise PermissionDenied("only its tenant may see a shared assistant's versions")
        shard = self._partitions.shard_of(assistant_id)
        key = self._partitions.key(shard, "assistant", assistant_id, "versions")
        stored = await self._partitions.redis.call(shard, "LRANGE", key, first - 1, -1 if last is None else last - 1)
        return [msgspec.json.decode(version, type=Assistant) for version in stored]

    def _describe(self, document: Assistant, old: Assistant | None) -> tuple[list[str], dict[str, Any]]:
        terms = [term("a", document.agent_id), *field_terms("m", document.metadata)]
        is_new = not old or old.newest_version < document.newest_version
        arguments = {"shared": document.shared, "version": encode(document) if is_new else None}
        return [*terms, "shared"] if document.shared else terms, arguments


class Crons(Documents[Cron]):
    kind, index, missing = Cron, "crons", NoSuchCron

    def search(
        self,
        metadata: Mapping[str, Any] | None = None,
        assistant_id: str | None = None,
        thread_id: str | None = None,
        enabled: bool | None = None,
    ) -> Search:
        return Search(self._partitions, self.index, _cron_terms(metadata or {}, assistant_id, thread_id, enabled))

    def _describe(self, document: Cron, old: Cron | None) -> tuple[list[str], dict[str, Any]]:
        metadata, assistant_id = document.request.get("metadata") or {}, document.spec.labels.get("assistant_id")
        return _cron_terms(metadata, assistant_id, document.thread_id, document.enabled), {"due_at": document.due_at}


class DueCron(NamedTuple):
    scope: Scope
    cron: Cron
    now: int


async def take_due_crons(partitions: Partitions, shard: Shard, limit: int, lease_seconds: float) -> list[DueCron]:
    now, *taken = await partitions.run(_TAKE_CRONS, shard, limit=limit, lease_ms=round(lease_seconds * 1000))
    crons = [(unquote(tenant.decode()), msgspec.json.decode(body, type=Cron)) for tenant, body in taken]
    return [DueCron(Scope(tenant, cron.owner), cron, now) for tenant, cron in crons]


def _cron_terms(
    metadata: Mapping[str, Any], assistant_id: str | None, thread_id: str | None, enabled: bool | None
) -> list[str]:
    facts = {"assistant": assistant_id, "thread": thread_id, "enabled": enabled}
    return [*field_terms("m", metadata), *(term(kind, fact) for kind, fact in facts.items() if fact is not None)]
