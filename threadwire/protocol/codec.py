"""JSON in and out. What a client sent is decoded here, within the nesting limit."""

from typing import Any, TypeVar

import msgspec

from threadwire.protocol.errors import InvalidArgument

MAX_NESTING = 128

T = TypeVar("T")

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode


def parse(data: bytes | str) -> Any:
    """Decode untrusted JSON."""
    try:
        value = decode(data)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InvalidArgument(f"not valid JSON: {error}") from None
    except RecursionError:
        raise _too_deep() from None
    containers = [value] if type(value) in (dict, list) else []
    for _ in range(MAX_NESTING):
        if not containers:
            break
        containers = [
            child
            for container in containers
            for child in (container.values() if type(container) is dict else container)
            if type(child) in (dict, list) and child
        ]
    if containers:
        raise _too_deep()
    return value


def convert(value: Any, kind: type[T], *, strict: bool = True) -> T:
    """Check untrusted, decoded JSON against a type. The error names the field."""
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise InvalidArgument(str(error)[:500]) from None


def _too_deep() -> InvalidArgument:
    return InvalidArgument(f"JSON is nested more than {MAX_NESTING} levels deep")
