"""Agents for the REST tests, beside the puppet."""

import asyncio
import os
import time
from dataclasses import dataclass

from threadwire import BaseAgent, TextDelta


class Scribe(BaseAgent):
    """Told `KEY [PATH]`, notes that it began, waits for the file without yielding to the loop, and notes KEY."""

    async def stream(self, messages, ctx=None):
        key, *latch = messages[-1].content.split()
        await ctx.store.put(["began"], key, {})
        while latch and not os.path.exists(latch[-1]):
            time.sleep(0.01)
        await ctx.store.put(["notes"], key, {"thread": ctx.thread_id})
        yield TextDelta(str(len(await ctx.store.search(["notes"]))))


@dataclass
class Order:
    item: str
    quantity: int = 1


@dataclass
class Shop:
    currency: str = "EUR"


class Clerk(BaseAgent):
    description = "Takes orders."
    metadata = {"team": "sales"}
    input_type = Order
    config_type = Shop

    async def stream(self, messages, ctx=None):
        yield TextDelta(f"{ctx.input['item']} in {ctx.config.get('currency')}")


class Listener(BaseAgent):
    """Waits for a message to be injected, and repeats it."""

    resumable = True

    async def stream(self, messages, ctx=None):
        while not (injected := await ctx.take_injected()):
            await asyncio.sleep(0.01)
        yield TextDelta(f"heard {injected[0].content}")


scribe, clerk, listener = Scribe(), Clerk(), Listener()
