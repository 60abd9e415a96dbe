"""What every search request has."""

from typing import Annotated

import msgspec

from threadwire.protocol.commands import Closed

Limit = Annotated[int, msgspec.Meta(ge=1, le=1000)]
Offset = Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]


class Paged(Closed, kw_only=True):
    limit: Limit = 10
    offset: Offset = 0
