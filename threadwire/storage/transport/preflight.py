"""What a process checks of Redis before it trusts it with anything."""

import asyncio

from redis import exceptions

from threadwire.protocol.errors import SetupError, Unavailable
from threadwire.storage.keys import DEFAULT_PARTITIONS, FORMAT_VERSION, KeySpace, Shard
from threadwire.storage.scripts import Script
from threadwire.storage.transport.connections import Connections
from threadwire.storage.transport.topology import Topology

_FORMAT = Script("format")
_NOT_YET = (exceptions.ConnectionError, exceptions.TimeoutError, exceptions.TryAgainError, exceptions.ClusterError)


class NotUpYet(SetupError):
    """Redis cannot be reached, which waiting may cure."""


async def check_server(topology: Topology, redis: Connections, keys: KeySpace, wanted: int | None) -> list[Shard]:
    """Refuse a server that cannot keep our promises, and return the partitions recorded in it."""
    # This key's name must never depend on the version that it records.
    record = Shard("threadwire:{format}:", keys.shard("format").slot)
    try:
        await topology.locate(record.slot)
        # Scripts publish after they have written, when it is too late to be refused.
        await redis.call(record, "SPUBLISH", keys.shard("format").prefix, "")
        version, count = await redis.run(
            _FORMAT, record, version=FORMAT_VERSION, partitions=wanted or DEFAULT_PARTITIONS
        )
        shards = keys.partitions(int(count))
        memories = await asyncio.gather(*(redis.call(shard, "INFO", "memory") for shard in shards))
    except Unavailable as error:
        raise _explain(topology, error.__cause__ or TimeoutError()) from None
    except (exceptions.RedisError, OSError) as error:
        raise _explain(topology, error) from None
    if int(version) != FORMAT_VERSION:
        raise SetupError(f"Redis holds data in format {int(version)}, and this is format {FORMAT_VERSION}; upgrade")
    if wanted not in (None, len(shards)):
        raise SetupError(f"Redis was set up with {len(shards)} partitions, not {wanted}; unset THREADWIRE_PARTITIONS")
    if any(b"maxmemory_policy:noeviction" not in memory for memory in memories):
        raise SetupError(
            f"Redis at {topology} may evict keys, which would lose data; set `maxmemory-policy noeviction`"
        )
    return shards


def _explain(topology: Topology, error: BaseException) -> SetupError:
    if isinstance(error, exceptions.AuthenticationError):
        return SetupError(
            f"Redis at {topology} refused the login; put the right password in the Redis URL"
            + (", and the sentinels' own in ?sentinel_password=" if topology.has_sentinels else "")
        )
    if isinstance(error, exceptions.NoPermissionError):
        return SetupError(f"Redis at {topology} gives this user too few rights ({error}); grant it `~* &* +@all`")
    return (NotUpYet if isinstance(error, (*_NOT_YET, OSError)) else SetupError)(
        f"cannot use Redis at {topology} ({str(error) or 'no answer'}). Start Redis 7 or Valkey there, "
        "point --redis-url at one, or run `threadwire dev`, which starts its own"
    )
