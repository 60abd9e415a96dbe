"""How store items are indexed, and which of them a search has to read.

An item has a term for each prefix of its namespace and one for each scalar field. A field's terms sort by value, so
the same entries answer equality and ranges.
"""

import asyncio
import struct
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from threadwire.protocol.store import ItemFilter, Scalar
from threadwire.storage.search import RunScript, count_term, term, walk

MAX_INDEXED_FIELDS = 200
"""A wider item is not indexed by field, so a filter has to read all that share its namespace prefix."""
SORTED_TEXT_BYTES = 20
ENTRIES_A_READ = 2000
ENTRIES_AN_ITEM = 10
"""About how many index entries can be read in the time that one item takes."""

Lookup = Callable[..., Awaitable[Any]]
"""Sends a sorted-set command, with its arguments, to the index."""


def item_terms(user: str | None, namespace: list[str], value: dict[str, Any]) -> list[str]:
    prefixes = [namespace[:depth] for depth in range(len(namespace) + 1)]
    terms = ["all", *(term("in", user, prefix) for prefix in prefixes)]
    if len(value) > MAX_INDEXED_FIELDS:
        return terms + [term("wide", user, prefix) for prefix in prefixes]
    return terms + [_field_term(user, name, field) for name, field in value.items() if isinstance(field, Scalar)]


class Candidates:
    """The places, `<time><id>`, of the items that may pass a search, most recently written first."""

    def __init__(self, run: RunScript, lookup: Lookup, user: str | None, prefix: list[str]) -> None:
        self.all_pass = True
        self._run = run
        self._lookup = lookup
        self._user = user
        self._prefix = prefix
        self._terms = [term("in", user, prefix)]
        self._range: tuple[int, str, str] | None = None

    async def narrow(self, wanted: ItemFilter) -> None:
        self.all_pass = False
        if await count_term(self._run, "items", term("wide", self._user, self._prefix)):
            return
        self.all_pass = wanted.is_only_equalities
        self._terms += [_field_term(self._user, name, value) for name, value in wanted.equalities.items()]
        if wanted.ranges:
            narrowest = min(await asyncio.gather(*(self._measure(*bounded) for bounded in wanted.ranges)))
            fewest = min(await asyncio.gather(*(count_term(self._run, "items", each) for each in self._terms)))
            self._range = narrowest if narrowest[0] < fewest else None

    async def portions(self, wanted: int) -> AsyncIterator[list[bytes]]:
        # The newest items soon yield enough of a wide range. If they do not, sorting the whole range is quicker.
        examined = 0
        async for places in walk(self._run, "items", self._terms, wanted):
            yield places
            examined += len(places)
            if places and self._range and examined * ENTRIES_AN_ITEM >= self._range[0]:
                older = [place for place in await self._between(*self._range[1:]) if place < places[-1]]
                yield sorted(older, reverse=True)
                return

    async def _measure(self, name: str, low: Scalar | None, high: Scalar | None) -> tuple[int, str, str]:
        field = _field(self._user, name, high if low is None else low)
        start = f"[{field}{'' if low is None else _sort_key(low)}"
        stop = f"({field}~" if high is None else f"({field}{_sort_key(high)}/"
        return await self._lookup("ZLEXCOUNT", start, stop), start, stop

    async def _between(self, start: str, stop: str) -> list[bytes]:
        places: list[bytes] = []
        while entries := await self._lookup("ZRANGEBYLEX", start, stop, "LIMIT", 0, ENTRIES_A_READ):
            places += [entry.rpartition(b"|")[2] for entry in entries]
            start = "(" + entries[-1].decode()
        return places


def _field(user: str | None, name: str, example: Scalar | None) -> str:
    return term("t" if type(example) is str else "n", user, name)


def _field_term(user: str | None, name: str, value: Scalar) -> str:
    # Different values may share a sort key, so a hash follows it. The dot sorts before any hex digit.
    return f"{_field(user, name, value)}{_sort_key(value)}.{term('', value)}"


def _sort_key(value: Scalar) -> str:
    """Hex digits that sort as the values do, though close values may tie."""
    if isinstance(value, str):
        return value.encode()[:SORTED_TEXT_BYTES].hex()
    magnitude = int.from_bytes(struct.pack(">d", min(abs(value), sys.float_info.max)))
    return f"{2**63 + (magnitude if value >= 0 else -magnitude):016x}"
