"""Storage keeps times as milliseconds since the epoch; REST shows them as RFC 3339."""

from datetime import UTC, datetime


def to_datetime(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
