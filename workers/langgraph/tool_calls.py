"""Keeping what each call of a `ToolNode` returns, so that the next attempt repeats only those that had not."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD, CONFIG_KEY_SEND, RESUME
from langgraph.prebuilt import ToolNode

from workers.attempt import Attempt
from workers.langgraph.messages import to_json
from workers.langgraph.narrator import Narrator
from workers.langgraph.relay import Relay
from workers.langgraph.serde import dump, load
from workers.langgraph.speech import Call
from workers.runner import RunFailure

CONFIG_KEY_CALLS = "__threadwire_calls"
CALLS_A_READ = 64

_FIELD = "graph:call:"
"""With a number, the scratch field for one finished call of the root's step."""
_COUNTERS = ("interrupt_counter", "subgraph_counter", "call_counter")
"""A task numbers its questions, subgraphs and `@task`s as they come, and finds their saved state by those numbers."""

_Number = tuple[str, str, int]
"""A task, one of its counters, and a number from it."""

_drawn: ContextVar[list[_Number] | None] = ContextVar("drawn", default=None)
"""The numbers that the running call has taken."""
_run_one, _arun_one = ToolNode._run_one, ToolNode._arun_one


class _Finished(NamedTuple):
    step: str
    task: str
    digest: bytes
    drawn: list[_Number]
    was_told: bool
    result: Any


class FinishedCalls:
    def __init__(self, attempt: Attempt, relay: Relay, narrator: Narrator) -> None:
        self._attempt = attempt
        self._relay = relay
        self._narrator = narrator
        self._step = self._current_step()
        self._count = 0
        self._earlier: defaultdict[tuple[str, bytes], deque[_Finished]] = defaultdict(deque)
        self._taken: set[_Number] = set()

    async def load(self) -> None:
        """Read what earlier attempts left."""
        while True:
            fields = [f"{_FIELD}{self._count + number}" for number in range(CALLS_A_READ)]
            for stored in await self._attempt.read("scratch", fields):
                if not stored or (one := _Finished(*load(stored))).step != self._step:
                    return
                self._count += 1
                self._earlier[one.task, one.digest].append(one)
                self._taken.update((task, name, number) for task, name, number in one.drawn)

    def drop_saved(self) -> None:
        """Once the step is saved, its results are in the state."""
        if (step := self._current_step()) != self._step:
            for number in range(self._count):
                self._attempt.write("scratch", f"{_FIELD}{number}", b"")
            self._step, self._count = step, 0

    def begin(self, request: Any, conf: dict[str, Any]) -> tuple[Any, Callable[[Any], Any]]:
        """What the call returned to an earlier attempt, if anything, and a function that keeps and returns a result."""
        task, pad = conf["checkpoint_ns"], conf[CONFIG_KEY_SCRATCHPAD]
        for name in _COUNTERS:
            if not isinstance(counter := getattr(pad, name), partial):
                object.__setattr__(pad, name, partial(self._draw, conf, name, counter))
        call = Call(tuple(task.split("|")[:-1]), request["id"], "", request["name"])
        # An id is not enough: a node that asks its model again may get other calls under the same ones.
        digest = hashlib.sha256(to_json([call.id, call.name, request["args"]])).digest()
        drawn: list[_Number] = []
        _drawn.set(drawn)

        def keep(result: Any) -> Any:
            # A tool that writes to the state behind the node's back has an effect that its result does not show.
            if all(channel == RESUME for channel, _ in list(conf[CONFIG_KEY_SEND].__self__)):
                self._relay.post(self._keep, call, task, digest, drawn, result)
            return result

        try:
            earlier = self._earlier.get((task, digest), deque()).popleft()
        except IndexError:
            return None, keep
        if earlier.was_told:
            self._relay.post(self._narrator.tool_recalled, call, earlier.result)
        return earlier.result, keep

    def _keep(self, call: Call, task: str, digest: bytes, drawn: list[_Number], result: Any) -> None:
        self.drop_saved()
        try:
            stored = dump([self._step, task, digest, drawn, call.id in self._narrator.told_calls, result])
        except RunFailure:  # A command may set a value that the graph does not save either.
            return
        self._attempt.write("scratch", f"{_FIELD}{self._count}", stored)
        self._count += 1
        self._narrator.tool_kept(call)

    def _draw(self, conf: dict[str, Any], name: str, counter: Callable[[], int]) -> int:
        """Pass over the numbers of finished calls, or another would be given their answers and their subgraphs."""
        task, pad = conf["checkpoint_ns"], conf[CONFIG_KEY_SCRATCHPAD]
        while (task, name, number := counter()) in self._taken:
            if name == "interrupt_counter":
                # As `interrupt` would have done, so that the task still has this answer if it asks again.
                if number == len(pad.resume):
                    pad.resume.append(pad.get_null_resume(True))
                conf[CONFIG_KEY_SEND]([(RESUME, pad.resume[: number + 1])])
        if (drawn := _drawn.get()) is not None:
            drawn.append((task, name, number))
        return number

    def _current_step(self) -> str:
        checkpoint = self._attempt.state.checkpoint
        return f"{self._attempt.run.id} {checkpoint and checkpoint.id}"


def keep_finished_calls() -> None:
    """`wrap_tool_call` would do, but it is set on each node, and a node may make or run a `ToolNode` out of sight."""
    ToolNode._run_one = _run_once  # type: ignore[method-assign]
    ToolNode._arun_one = _arun_once  # type: ignore[method-assign]


def _begin(call: Any, tool_runtime: Any) -> tuple[Any, Callable[[Any], Any]]:
    conf = tool_runtime.config.get("configurable", {})
    calls: FinishedCalls | None = conf.get(CONFIG_KEY_CALLS)
    return calls.begin(call, conf) if calls else (None, lambda result: result)


def _run_once(self: ToolNode, call: Any, input_type: Any, tool_runtime: Any) -> Any:
    earlier, keep = _begin(call, tool_runtime)
    return earlier or keep(_run_one(self, call, input_type, tool_runtime))


async def _arun_once(self: ToolNode, call: Any, input_type: Any, tool_runtime: Any) -> Any:
    earlier, keep = _begin(call, tool_runtime)
    return earlier or keep(await _arun_one(self, call, input_type, tool_runtime))
