"""What an agent or a tool knows about its run, and its ways of reaching out of it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any

from threadwire.agents.errors import Interrupt, Interrupted
from threadwire.agents.events import Custom, Event, StateUpdate, ToolOutputDelta
from threadwire.agents.memory import MemoryStore
from threadwire.agents.messages import Message, as_text, storable_text, to_json
from threadwire.agents.questions import Questions
from threadwire.agents.relay import Relay
from threadwire.protocol.ids import DEFAULT_TENANT, new_id
from threadwire.protocol.store import Store


async def _no_messages() -> list[Message]:
    return []


@dataclass(slots=True, kw_only=True)
class Context:
    """Every field has a default, so `Context()` serves where there is no server."""

    tenant: str = DEFAULT_TENANT
    user: str | None = None
    thread_id: str = field(default_factory=new_id)
    run_id: str = field(default_factory=new_id)
    config: dict[str, Any] = field(default_factory=dict)
    """The run's `config.configurable`. Clients choose it, so never take an identity from it."""
    metadata: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)
    """The thread's values other than its messages. Change them with `update()` or a `StateUpdate`."""
    input: Any = None
    """The run's input, as the client sent it."""
    store: Store = field(default_factory=MemoryStore)
    namespace: tuple[str, ...] = ()
    """Where this agent runs: empty for the root, and one segment longer for each sub-agent."""
    tool_call_id: str | None = None
    """Inside a tool, its call. A call repeated after a crash has the same id."""

    answers: dict[str, Any] = field(default_factory=dict)
    """Responses by interrupt id."""
    histories: dict[tuple[str, ...], list[Message]] = field(default_factory=dict)
    """What each unfinished sub-agent has saved, by namespace."""
    finished: frozenset[tuple[str, ...]] = frozenset()
    """Those of them that lack only their call's result."""
    take_injected: Callable[[], Awaitable[list[Message]]] = _no_messages
    """Await it between steps for the messages sent meanwhile. They are already saved: do not yield them."""
    turn: str = ""
    """The same each time that the agent is re-entered for one input, and different for the next input."""

    step_limit: int | None = None
    """The run's `config.recursion_limit`."""

    relay: Relay | None = field(default=None, repr=False)
    resumable: bool = field(default=False, repr=False)
    questions: Questions = field(default_factory=Questions, repr=False)

    def interrupt(self, payload: Any, *, approval: bool = False) -> Any:
        """Pause the run to ask the client something, and return the answer.

        The run holds no worker meanwhile. The tool (or, outside a tool, the agent) is then run again from its
        start, and this time the call returns. So whatever precedes it must be safe to repeat.
        With `approval`, a chat message is never taken for the answer.
        """
        # A resumable agent may skip questions, and a provider may give one call id to other arguments.
        by_payload = approval or (self.resumable and not self.tool_call_id)
        subject = self.turn + (as_text(payload) if by_payload else "")
        interrupt_id = self.questions.ask((self.namespace, self.tool_call_id), subject, self.answers)
        if interrupt_id not in self.answers:
            raise Interrupted([Interrupt(interrupt_id, payload, self.namespace, self.tool_call_id, approval)])
        return self.answers[interrupt_id]

    def output(self, text: str) -> None:
        """From a tool, stream some of its output to watchers."""
        self._post(ToolOutputDelta(self.tool_call_id or "", storable_text(text)))

    def emit(self, payload: Any, name: str | None = None) -> None:
        """From a tool, send a payload on the `custom` channel."""
        to_json(payload)  # What cannot be sent is this tool's error, and not the whole run's.
        self._post(Custom(payload, name))

    def update(self, /, **values: Any) -> None:
        """From a tool, set keys of the thread's state."""
        to_json(values)
        self._post(StateUpdate(values, applied=True))
        self.state.update(values)

    def note_saved(self, *output: Event) -> None:
        """For whatever drives the agent: pass on its completed messages and its state updates."""
        if self.answers and self.resumable:
            self.questions.note_saved(self.namespace, output)

    def for_call(self, tool_call_id: str, relay: Relay) -> "Context":
        return replace(self, tool_call_id=tool_call_id, relay=relay, take_injected=_no_messages)

    def for_agent(self, segment: str) -> "Context":
        """A sub-agent shares the run's identity, state and store."""
        namespace = (*self.namespace, segment)
        return replace(self, namespace=namespace, tool_call_id=None, relay=None)

    def _post(self, event: Event) -> None:
        if self.relay is None:
            raise RuntimeError(f"this is for tools; in stream(), yield {type(event).__name__}(...) instead")
        self.relay.post(event)
