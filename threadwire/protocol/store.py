"""Long-term memory: JSON objects under a namespace and a key."""

import operator
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any, Protocol

import msgspec

from threadwire.protocol.codec import convert, encode, parse
from threadwire.protocol.errors import InvalidArgument

MAX_DEPTH = 100
MAX_CONDITIONS = 100
WILDCARD = "*"

Scalar = str | int | float
Label = Annotated[str, msgspec.Meta(max_length=4096)]
Labels = Annotated[list[Label], msgspec.Meta(max_length=MAX_DEPTH)]
Ttl = Annotated[float, msgspec.Meta(gt=0, le=100 * 366 * 86400, description="Seconds until the item expires.")]


class Address(msgspec.Struct):
    namespace: Labels
    key: Label = ""

    @classmethod
    def of(cls, namespace: Sequence[str], key: str) -> "Address":
        """Checked, since agent code may pass anything; a bare string would pass for a label a letter."""
        return convert({"namespace": namespace, "key": key}, cls)


class Lifetime(msgspec.Struct):
    ttl: Ttl


class Item(msgspec.Struct):
    namespace: list[str]
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime


class Store(Protocol):
    async def put(self, namespace: Sequence[str], key: str, value: dict[str, Any], *, ttl: float | None = None) -> None:
        """Create or replace an item, for `ttl` seconds or for good."""

    async def get(self, namespace: Sequence[str], key: str) -> Item | None: ...

    async def delete(self, namespace: Sequence[str], key: str) -> bool:
        """Whether there was such an item."""

    async def search(
        self, prefix: Sequence[str] = (), *, filter: dict[str, Any] | None = None, limit: int = 10, offset: int = 0
    ) -> list[Item]:
        """Most recently written first. `ItemFilter` says what `filter` may hold."""

    async def namespaces(
        self,
        prefix: Sequence[str] = (),
        *,
        suffix: Sequence[str] = (),
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[list[str]]:
        """In order, each cut to `max_depth` labels. In `prefix` and `suffix`, `*` stands for any one label."""


class ItemFilter:
    """Conditions on a value's fields. Each is a value to equal, operators such as `{"$gt": 3}`, or a nested filter."""

    def __init__(self, conditions: dict[str, Any] | None) -> None:
        conditions = convert(parse(encode(conditions or {})), dict[str, Any])
        if len(conditions) > MAX_CONDITIONS:
            raise InvalidArgument(f"filter may name {MAX_CONDITIONS} fields, not {len(conditions)}")
        self.matches = _compile(conditions, "filter", top=True)
        exact = {name: c["$eq"] if type(c) is dict and c.keys() == {"$eq"} else c for name, c in conditions.items()}
        self.equalities = {name: value for name, value in exact.items() if isinstance(value, Scalar)}
        """What an index can answer. It cannot answer null, which a missing field equals too."""
        self.is_only_equalities = len(self.equalities) == len(conditions)
        self.ranges: list[tuple[str, Scalar | None, Scalar | None]] = [
            (name, c.get("$gt", c.get("$gte")), c.get("$lt", c.get("$lte")))
            for name, c in conditions.items()
            if type(c) is dict and c.keys() & _RANGES
        ]
        """Fields, each with bounds that a passing value is at or between."""


def labels(namespace: Sequence[str]) -> list[str]:
    return Address.of(namespace, "").namespace


def namespace_fits(namespace: Sequence[str], prefix: Sequence[str], suffix: Sequence[str]) -> bool:
    pairs = (*zip(prefix, namespace, strict=False), *zip(reversed(suffix), reversed(namespace), strict=False))
    return len(namespace) >= max(len(prefix), len(suffix)) and all(wanted in (WILDCARD, got) for wanted, got in pairs)


def _equal(value: Any, other: Any) -> bool:
    return bool(value == other) and (type(value) is bool) == (type(other) is bool)


def _ordered(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    """Numbers compare with numbers and text with text. Nothing else is in any range."""
    return lambda value, bound: (
        type(value) in ((str,) if type(bound) is str else (int, float)) and compare(value, bound)
    )


_EQUALITIES = {"$eq": _equal, "$ne": lambda value, other: not _equal(value, other)}
_RANGES = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = _EQUALITIES | {name: _ordered(compare) for name, compare in _RANGES.items()}


def _compile(condition: Any, where: str, *, top: bool = False) -> Callable[[Any], bool]:
    if type(condition) is not dict:
        return lambda value: _equal(value, condition)
    if top or not any(name.startswith("$") for name in condition):
        fields = {name: _compile(inner, f"{where}.{name}") for name, inner in condition.items()}
        return lambda value: type(value) is dict and all(test(value.get(name)) for name, test in fields.items())
    for name, operand in condition.items():
        if name not in _OPERATORS:
            raise InvalidArgument(f"{where:.200} has the operator {name!r:.40}; use one of {', '.join(_OPERATORS)}")
        if name in _RANGES and type(operand) not in (str, int, float):
            raise InvalidArgument(f"{where:.200}.{name} must be a number or text")
    return lambda value: all(_OPERATORS[name](value, operand) for name, operand in condition.items())
