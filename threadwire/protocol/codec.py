"""JSON in and out. What a client sent is decoded here, within limits of nesting and of values."""

import itertools
from typing import Any, TypeVar

import msgspec

from threadwire.protocol.errors import InvalidArgument, TooLarge

MAX_NESTING = 128
# Decoded, a value takes up to 25 times its length, and nothing else runs meanwhile.
MAX_VALUES = 1_000_000

_NOT_STRUCTURE = bytes(set(range(256)).difference(b'"[]{},'))
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")

T = TypeVar("T")

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode


def parse(data: bytes | str) -> Any:
    """Decode untrusted JSON."""
    try:
        _check_shape(data.encode() if isinstance(data, str) else data)
        return decode(data)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InvalidArgument(f"not valid JSON: {error}") from None


def convert(value: Any, kind: type[T], *, strict: bool = True) -> T:
    """Check untrusted, decoded JSON against a type. The error names the field."""
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise InvalidArgument(str(error)[:500]) from None


def _check_shape(data: bytes) -> None:
    """Done on the text, since the harm is in decoding it."""
    if len(data) <= MAX_NESTING:
        return
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    # A value may be a string, and have another as its key.
    if marks.count(b'"') > 4 * MAX_VALUES:
        raise _too_many()
    structure = b"".join(marks.split(b'"')[::2])
    if len(structure.translate(None, b"]}")) > MAX_VALUES:
        raise _too_many()
    steps = memoryview(structure.translate(_DEPTH_STEPS, b",")).cast("b")
    if max(itertools.accumulate(steps[: 2 * MAX_VALUES]), default=0) > MAX_NESTING:
        raise InvalidArgument(f"JSON is nested more than {MAX_NESTING} levels deep")


def _too_many() -> TooLarge:
    return TooLarge(f"JSON may hold {MAX_VALUES:,} values")
