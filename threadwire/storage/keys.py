"""Where things live: the shards of the key space, and the partition that an id names."""

import itertools
import zlib
from typing import NamedTuple
from urllib.parse import quote

from redis.crc import key_slot

from threadwire.protocol.ids import new_id
from threadwire.storage.transport.topology import SLOTS

FORMAT_VERSION = 1
DEFAULT_PARTITIONS = 16


class Shard(NamedTuple):
    """Keys that begin with `prefix` share one Cluster slot, so one script may touch them all."""

    prefix: str
    slot: int


def escape(text: str) -> str:
    """Users' text as part of a key: no separator, brace, glob character or space survives."""
    return quote(text, safe="")


class KeySpace:
    def __init__(self, database: int) -> None:
        # Keys double as channel names, and channels are shared by all of a server's databases.
        self.root = f"tw{FORMAT_VERSION}.{database}:" if database else f"tw{FORMAT_VERSION}:"

    def shard(self, *names: str) -> Shard:
        """The shard for one purpose, such as `shard("store", tenant)`."""
        tag = ":".join(map(escape, names))
        return Shard(f"{self.root}{{{tag}}}:", key_slot(tag.encode()))

    def partitions(self, count: int) -> list[Shard]:
        """Shards whose slots are spread evenly, so that a Cluster's nodes get equal shares."""
        return [self._partition(index, count) for index in range(count)]

    def _partition(self, index: int, count: int) -> Shard:
        tags = (f"p{index}.{salt}" for salt in itertools.count())
        return self.shard(next(tag for tag in tags if key_slot(tag.encode()) * count // SLOTS == index))


def partition_index(tenant: str, entity_id: str, count: int) -> int:
    return (zlib.crc32(tenant.encode()) + _bucket(entity_id)) % count


def new_id_beside(entity_id: str) -> str:
    """A random UUID that shares a partition with `entity_id`, whatever the tenant and the number of partitions."""
    stem = new_id()[:-2]
    return f"{stem}{(zlib.crc32(stem.encode()) ^ _bucket(entity_id)) & 0xFF:02x}"


def _bucket(entity_id: str) -> int:
    return (zlib.crc32(entity_id[:-2].encode()) ^ int(entity_id[-2:], 16)) & 0xFF
