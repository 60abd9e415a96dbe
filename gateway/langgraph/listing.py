"""Sorting, paging and choosing fields, as the SDKs' searches ask for them."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, Literal

from gateway.rest.paging import Limit, Offset
from threadwire.protocol.codec import convert, parse
from threadwire.protocol.commands import Closed
from threadwire.protocol.errors import InvalidArgument
from threadwire.storage.search import Search

MAX_SORTED = 10_000

Shown = dict[str, Any]


class Listing(Closed, kw_only=True):
    limit: Limit = 10
    offset: Offset = 0
    sort_order: Literal["asc", "desc"] | None = None
    select: list[str] | None = None

    @property
    def ascending(self) -> bool:
        return self.sort_order == "asc"

    def page(self, found: list[Shown], sort_by: str) -> list[Shown]:
        found.sort(key=lambda shown: (shown[sort_by] is None, shown[sort_by]), reverse=not self.ascending)
        return found[self.offset : self.offset + self.limit]

    async def page_of_ids(self, found: AsyncIterator[Shown], id_field: str, sort_by: str) -> list[str]:
        """Of each match, only what it is sorted by is kept meanwhile."""
        keys = [choose(shown, (id_field, sort_by)) async for shown in found]
        return [shown[id_field] for shown in self.page(keys, sort_by)]


async def all_ids(search: Search, field: str) -> list[str]:
    """Every match, for a `field` of the request that no index serves."""
    ids = await search.ids(MAX_SORTED + 1)
    if len(ids) > MAX_SORTED:
        raise InvalidArgument(f"this {field} works on up to {MAX_SORTED} matches; narrow the search with metadata")
    return ids


def choose(shown: Shown, select: Sequence[str] | None) -> Shown:
    if unknown := [field for field in select or () if field not in shown]:
        raise InvalidArgument(f"select cannot have {unknown[0]!r:.80}; choose among {', '.join(shown)}")
    return {field: shown[field] for field in select} if select else shown


def listed(parameter: Sequence[str] | None) -> list[str]:
    """A list in a query. The SDKs' versions repeat the parameter, join it with commas, or send JSON."""
    items: list[str] = []
    for text in filter(None, parameter or ()):
        items += convert(parse(text), list[str]) if text.startswith("[") else text.split(",")
    return items
