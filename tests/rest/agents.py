"""Agents for the REST tests, beside the puppet."""

import os
import time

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


scribe = Scribe()
