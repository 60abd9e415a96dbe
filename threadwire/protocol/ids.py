"""Identities: who is calling, and the UUIDs of threads, runs, checkpoints and messages."""

import os
import re
from typing import Annotated

import msgspec

from threadwire.protocol.errors import InvalidArgument

MAX_NAME_LENGTH = 256
DEFAULT_TENANT = "default"

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
"""An id that a person chose."""

Uuid = Annotated[str, msgspec.Meta(extra_json_schema={"format": "uuid"})]

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Scope(msgspec.Struct, frozen=True):
    """Whose data a caller reaches: all of a tenant's, or one of its users'."""

    tenant: str
    user: str | None = None


def new_id() -> str:
    """A random UUID, in a quarter of the time that `str(uuid4())` takes."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def new_nonce() -> str:
    return os.urandom(6).hex()


def is_id(text: str) -> bool:
    return _UUID.fullmatch(text) is not None


def parse_id(text: str, field: str) -> str:
    """The one spelling of a UUID, so that upper and lower case name the same thing."""
    if len(text) != 36 or not is_id(text := text.lower()):
        raise InvalidArgument(f"{field} must be a UUID, not {text!r:.80}")
    return text
