"""Talking to an agent on one thread."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any

from threadwire.client.http import Http
from threadwire.client.resources import Runs
from threadwire.client.sockets import EventFrame, Sockets
from threadwire.client.subscription import Subscription
from threadwire.client.turn import Turn
from threadwire.protocol.codec import convert
from threadwire.protocol.errors import NoRunsYet
from threadwire.protocol.filters import CHANNELS, Filter
from threadwire.protocol.ids import new_id, parse_id
from threadwire.protocol.messages import normalize_messages
from threadwire.protocol.runs import Strategy, has_messages

Input = str | list[Any] | dict[str, Any]
"""A user's text, a list of messages, or an object in the shape of the agent's input."""


class Chat:
    """Holds no connection and no history, so make as many as you like."""

    def __init__(self, sockets: Sockets, http: Http, thread_id: str, agent: str | None) -> None:
        self.thread_id = parse_id(thread_id, "a thread's id")
        self.agent = agent
        self._sockets = sockets
        self._http = http

    async def send(
        self,
        input: Input,
        *,
        config: dict[str, Any] | None = None,
        context: dict[str, Any] | None = None,
        metadata: dict[str, Any] | None = None,
        if_busy: Strategy = "inject",
        timeout: float | None = None,
    ) -> Turn:
        """Returns once the run has been accepted, exactly once. A message never answers a pending question."""
        params = {
            "assistantId": self.agent,
            "input": _prepare(input),
            "config": config,
            "context": context,
            "metadata": metadata,
            "multitaskStrategy": if_busy,
            "timeout": timeout,
            "idempotencyKey": new_id(),
        }
        reply = await self._sockets.command(self.thread_id, "run.start", params)
        return Turn(self._sockets, self._http, self.thread_id, reply.result["runId"])

    async def join(self, run_id: str | None = None) -> Turn:
        """Follow a run from its start, whoever began it: by default the thread's newest."""
        if run_id is None:
            if not (newest := await Runs(self._http).search(thread_id=self.thread_id, limit=1)):
                raise NoRunsYet(self.thread_id)
            run_id = newest[0].run_id
        return Turn(self._sockets, self._http, self.thread_id, parse_id(run_id, "run_id"))

    async def fork(self, checkpoint_id: str, input: Input | None = None, config: dict[str, Any] | None = None) -> Turn:
        """Run on a copy of the thread as it was at a checkpoint. The turn's `thread_id` is the copy's."""
        params = {"checkpointId": checkpoint_id, "input": _prepare(input), "config": config}

        async def attempt() -> dict[str, Any]:
            async with self._sockets.lease(self.thread_id, fresh=True) as socket:
                return (await socket.command("state.fork", params)).result

        result = await self._sockets.endpoint.persist(attempt, repeatable=False)
        return Turn(self._sockets, self._http, result["threadId"], result["runId"])

    def events(
        self,
        channels: Sequence[str] = CHANNELS,
        *,
        namespaces: Sequence[Sequence[str]] | None = None,
        depth: int | None = None,
        after: str | int | None = None,
    ) -> AsyncGenerator[EventFrame, None]:
        """The protocol's own events, of every run and without end: after an id or `seq`, or from the newest run."""
        wanted = convert({"channels": channels, "namespaces": namespaces, "depth": depth}, Filter)
        return Subscription(self._sockets, self.thread_id, wanted, after=None if after is None else str(after)).events()


def _prepare(given: Input | None) -> Any:
    """Messages get their ids here, so that even a graph's turn can be found in the thread's state after a gap."""
    is_bare = isinstance(given, str | list) or hasattr(given, "to_dict")
    run_input: Any = {"messages": given} if is_bare else given
    if not has_messages(run_input):
        return run_input
    listed = run_input["messages"] if isinstance(run_input["messages"], list) else [run_input["messages"]]
    # As a dict, an agent's `Message` is only what a provider takes.
    stored = [message.to_dict() if hasattr(message, "to_dict") else message for message in listed]
    return {**run_input, "messages": normalize_messages(stored)}
