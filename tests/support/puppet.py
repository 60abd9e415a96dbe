"""An agent that does what the last message says, so that a test can script a run.

The message is a list of steps, separated by semicolons:

    say WORDS       stream each word as a token
    count N [SIZE]  stream N numbered tokens, each padded to SIZE
    wait PATH       wait until that file exists (see `Latch`)
    nap SECONDS     be slow
    step            begin another message
    custom NAME     emit a custom event
    set KEY VALUE   update the state
    note KEY VALUE  put an item in the store, under "notes"
    ask QUESTION    pause for an answer, then say it
    fail            raise an error
"""

import asyncio
import os
import uuid

from threadwire import BaseAgent, Custom, StateUpdate, StepBoundary, TextDelta

AGENTS = {"puppet": "tests.support.puppet:puppet", "echo": "threadwire.agents.echo:echo"}


class Latch:
    """Holds a run at `f"{latch}"` in its script until the test opens it."""

    def __init__(self, stack):
        self.path = stack.dir / uuid.uuid4().hex

    def __str__(self):
        return f"wait {self.path}"

    def open(self):
        self.path.touch()


class Puppet(BaseAgent):
    async def stream(self, messages, ctx=None):
        for step in messages[-1].content.split(";"):
            match step.split():
                case ["say", *words]:
                    for word in words:
                        yield TextDelta(f"{word} ")
                case ["count", count, *size]:
                    for number in range(int(count)):
                        yield TextDelta(f"{number} ".ljust(int(size[0]) if size else 0))
                case ["wait", path]:
                    while not os.path.exists(path):
                        await asyncio.sleep(0.01)
                case ["nap", seconds]:
                    await asyncio.sleep(float(seconds))
                case ["step"]:
                    yield StepBoundary()
                case ["custom", name]:
                    yield Custom(name=name, payload={"from": name})
                case ["set", key, value]:
                    yield StateUpdate({key: value})
                case ["note", key, value]:
                    await ctx.store.put(["notes"], key, {"is": value})
                case ["ask", *question]:
                    yield TextDelta(f"{ctx.interrupt(' '.join(question))} ")
                case ["fail"]:
                    raise RuntimeError("secret detail")


puppet = Puppet()
