"""Storage keeps times as milliseconds since the epoch; REST shows them as RFC 3339."""

import time
from datetime import UTC, datetime

LATEST = 253_402_300_799_000
"""The last second of the year 9999, after which no time can be shown."""


def now() -> int:
    return time.time_ns() // 1_000_000


def to_datetime(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
