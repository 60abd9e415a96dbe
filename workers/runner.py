"""What a worker needs from each kind of agent."""

from dataclasses import dataclass, field
from typing import Protocol

from threadwire.protocol.agents import AgentInfo
from threadwire.protocol.state import Interrupt
from workers.attempt import Attempt


@dataclass(frozen=True, slots=True)
class Pause:
    """The run ends, and its thread waits for answers."""

    interrupts: list[Interrupt] = field(default_factory=list)


class RunFailure(Exception):
    """A failure whose message is fit for the client. For any other, it gets the run's id and the log the details."""


class Runner(Protocol):
    @property
    def info(self) -> AgentInfo:
        """Read after `prepare`, and the same object each time: the config may give it a description."""

    async def prepare(self) -> None:
        """Do slow imports and other set-up, before the worker takes work."""

    async def run(self, attempt: Attempt) -> Pause | None:
        """Drive the agent from `attempt.state`, emitting events and saving states as it goes.

        The worker emits the root lifecycle events, `input.requested` and the last root `values`. To stop a run it
        sets `attempt.stop` and cancels this call, which should then, if `attempt.keeps_partial_output`, close and save
        what the user saw before it re-raises. It need not await anything for that: the worker flushes.
        """
