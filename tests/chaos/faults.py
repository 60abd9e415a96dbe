"""The faults that a chaos run draws from. Each breaks one victim, and returns once it has been put right."""

import asyncio
import contextlib
import random
from contextlib import closing

import redis


async def kill(process, rng, lease):
    process.kill()
    await asyncio.sleep(rng.uniform(0, 1.5) * lease)
    await asyncio.to_thread(process.restart)


async def terminate(process, rng, lease):
    status = await asyncio.to_thread(process.terminate)
    assert status == 0, f"SIGTERM gave exit status {status}"
    await asyncio.to_thread(process.restart)


async def freeze(process, rng, lease):
    process.stop()
    await asyncio.sleep(rng.uniform(0.2, 2) * lease)
    process.resume()


async def fill(server, rng, lease):
    with closing(redis.Redis.from_url(server.url, socket_timeout=60)) as client:
        await asyncio.to_thread(client.config_set, "maxmemory", 1)
        await asyncio.sleep(rng.uniform(0.2, 1))
        await asyncio.to_thread(client.config_set, "maxmemory", 0)


async def reset(proxy, rng, lease):
    for _ in range(rng.randint(1, 5)):
        proxy.cut()
        await asyncio.sleep(rng.uniform(0, 0.1))


async def silence(proxy, rng, lease):
    proxy.silence()
    # Now and then for so long that the process gives its connections up.
    await asyncio.sleep(7 if rng.random() < 0.1 else rng.uniform(0.2, 2) * lease)
    proxy.heal()


async def lose_replies(proxy, rng, lease):
    with _sometimes(proxy, "lose_reply", 0.05, rng):
        await asyncio.sleep(1)


async def lose_messages(proxy, rng, lease):
    with _sometimes(proxy, "lose_message", 0.3, rng):
        await asyncio.sleep(1)


async def delay_writes(proxy, rng, lease):
    with _sometimes(proxy, "hold_command", 0.05, rng):
        await asyncio.sleep(0.7)
    await asyncio.sleep(0.3)
    await asyncio.to_thread(proxy.deliver_held, anew=rng.random() < 0.5)


@contextlib.contextmanager
def _sometimes(proxy, hook, chance, rng):
    dice = random.Random(rng.random())
    setattr(proxy, hook, lambda _: dice.random() < chance)
    yield
    setattr(proxy, hook, None)


def catalogue(stack):
    """Each kind of fault by name, with its function and its possible victims."""
    victims = {"worker": stack.workers, "gateway": stack.gateways, "Redis": [stack.redis]}
    kinds = {
        f"{fault.__name__} {name}": (fault, processes)
        for name, processes in victims.items()
        for fault in (kill, terminate, freeze)
    }
    kinds["fill Redis"] = fill, [stack.redis]
    for fault in (reset, silence, lose_replies, lose_messages, delay_writes):
        kinds[fault.__name__.replace("_", " ")] = fault, stack.proxies
    return kinds
