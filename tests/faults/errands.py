"""Work whose every token and tool call is known in advance, so that anything lost or doubled shows.

An errand travels as the user's message. For each of its `tools` the agent says something and makes that call; then it
says something more. Each call is traced to a file in the worker's directory.
"""

import asyncio
import os
import signal
import time
import uuid
from contextlib import aclosing
from pathlib import Path

import msgspec

from threadwire import BaseAgent, Context, Function, StepBoundary, TextDelta, ToolCall, run_calls, tool
from threadwire.agents.messages import pending_calls

AGENTS = {"native": "tests.faults.errands:agent", "graph": "tests.faults.errand_graph:graph"}


class Errand(msgspec.Struct, kw_only=True):
    name: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex[:8])
    tools: list[str] = []
    """Each is one of the actions in `perform`."""
    tokens: int = 6
    pace: float = 0
    """Seconds between tokens."""
    hold: int | None = None
    """The step whose message stops halfway until `release`."""
    linger: bool = False
    """Whether a graph's node, having streamed its message, waits for `release` before it returns."""

    @classmethod
    def read(cls, text):
        return msgspec.json.decode(text, type=cls)

    @property
    def text(self):
        return msgspec.json.encode(self).decode()

    def words(self, step):
        return [f"{self.name}.{step}.{number} " for number in range(self.tokens)]

    def call_id(self, step):
        return f"{self.name}-{step}"

    def transcript(self):
        """The messages that the thread must hold afterwards, as roles and contents."""
        messages = [("user", self.text)]
        for step in range(len(self.tools)):
            messages += [("assistant", "".join(self.words(step))), ("tool", f"did {self.call_id(step)}")]
        return [*messages, ("assistant", "".join(self.words(len(self.tools))))]

    async def speak(self, step):
        self.trace(f"speak {step}")
        for number, word in enumerate(self.words(step)):
            if step == self.hold and number == self.tokens // 2:
                await self.released()
            await asyncio.sleep(self.pace)
            yield word

    async def perform(self, step):
        self.trace(f"call {step}")
        match self.tools[step].split():
            case ["nap", seconds]:
                await asyncio.sleep(float(seconds))
            case ["wait"]:
                await self.released()
            case ["block", seconds]:
                time.sleep(float(seconds))
            case ["hang"]:
                await asyncio.to_thread(self._block_until_released)
            case ["freeze"]:
                self._block_until_released()
            case ["die"]:
                os.kill(os.getpid(), signal.SIGKILL)
        return f"did {self.call_id(step)}"

    def trace(self, what):
        with open(f"{self.name}.trace", "a") as traces:
            traces.write(f"{os.getpid()} {what}\n")

    async def released(self):
        while not Path(f"{self.name}.released").exists():
            await asyncio.sleep(0.02)

    def _block_until_released(self):
        while not Path(f"{self.name}.released").exists():
            time.sleep(0.02)

    def release(self, stack):
        (stack.dir / f"{self.name}.released").touch()

    def traces(self, stack):
        return [line.partition(" ")[2] for line in self._lines(stack)]

    def worker(self, stack):
        """The worker that last did something for this errand."""
        pid = int(self._lines(stack)[-1].split()[0])
        return next(worker for worker in stack.workers if worker.pid == pid)

    def _lines(self, stack):
        path = stack.dir / f"{self.name}.trace"
        return path.read_text().splitlines() if path.exists() else []


@tool
async def perform(errand: str, step: int) -> str:
    """Do one step of an errand."""
    return await Errand.read(errand).perform(step)


class ErrandAgent(BaseAgent):
    resumable = True

    async def stream(self, messages, ctx: Context | None = None):
        asked = max(index for index, message in enumerate(messages) if message.role == "user")
        errand = Errand.read(messages[asked].content)
        step = sum(message.role == "assistant" for message in messages[asked:])
        calls = pending_calls(messages)
        while True:
            if calls:
                async with aclosing(run_calls(calls, {"perform": perform}, ctx)) as events:
                    async for event in events:
                        yield event
            yield StepBoundary()
            async for word in errand.speak(step):
                yield TextDelta(word)
            if step == len(errand.tools):
                return
            arguments = msgspec.json.encode({"errand": errand.text, "step": step}).decode()
            calls = [ToolCall(errand.call_id(step), Function("perform", arguments))]
            yield calls[0]
            step += 1


agent = ErrandAgent()
