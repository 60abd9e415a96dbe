"""What a turn tells its consumer. `namespace` is empty for the agent itself, and otherwise names a sub-agent."""

from dataclasses import dataclass, field
from typing import Any

from threadwire.protocol.events import Namespace


@dataclass(slots=True, eq=False)
class Call:
    """A tool call and, once it is `done`, its result."""

    id: str
    name: str
    args: Any
    """An object, or the model's text if that was not one."""
    namespace: Namespace = ()
    started: bool = False
    done: bool = False
    result: Any = None
    error: str | None = None


@dataclass(slots=True, eq=False)
class Reply:
    """One message from an agent. It grows as it streams."""

    id: str
    namespace: Namespace = ()
    calls: list[Call] = field(default_factory=list)
    blocks: list[dict[str, Any]] = field(default_factory=list)
    """Content of any other kind, such as images."""
    usage: dict[str, Any] = field(default_factory=dict)
    complete: bool = False
    """False while it streams, and for good if the run was cancelled or failed meanwhile."""
    finish_reason: str | None = None
    """The provider's word for why it ended. `length` means that it met the token limit."""
    text_pieces: list[str] = field(default_factory=list, repr=False)
    reasoning_pieces: list[str] = field(default_factory=list, repr=False)

    @property
    def text(self) -> str:
        return "".join(self.text_pieces)

    @property
    def reasoning(self) -> str:
        return "".join(self.reasoning_pieces)


@dataclass(slots=True)
class Text:
    """The next piece of a reply."""

    text: str
    reply: Reply


@dataclass(slots=True)
class Reasoning:
    text: str
    reply: Reply


@dataclass(slots=True)
class ReplyFinished:
    reply: Reply


@dataclass(slots=True)
class Discarded:
    """Take this reply and its calls off the screen: the thread does not keep it, and another may take its place."""

    reply: Reply


@dataclass(slots=True)
class ToolRunning:
    call: Call
    again: bool = False
    """Whether the call is starting over, after an answer or a takeover. Its earlier output is then void."""


@dataclass(slots=True)
class ToolOutput:
    """A running tool's progress."""

    text: str
    call: Call


@dataclass(slots=True)
class ToolFinished:
    call: Call


@dataclass(slots=True)
class Question:
    """The run has paused, and waits for `Turn.answer`."""

    id: str
    payload: Any
    namespace: Namespace = ()

    @property
    def is_approval(self) -> bool:
        """Whether it asks if a tool may run. The payload then has `tool` and `args`."""
        payload = self.payload
        return isinstance(payload, dict) and payload.get("type") == "approval" and {"tool", "args"} <= payload.keys()


@dataclass(slots=True)
class SubAgent:
    name: str
    status: str
    """`started`, and then `completed`, `failed` or `interrupted`."""
    namespace: Namespace
    error: str | None = None


@dataclass(slots=True)
class StateChanged:
    """What a step wrote, apart from messages."""

    values: dict[str, Any]
    namespace: Namespace = ()


@dataclass(slots=True)
class CustomEvent:
    name: str | None
    payload: Any
    namespace: Namespace = ()


@dataclass(slots=True)
class Gap:
    """Events were lost. The agent's own replies and results follow from the thread's state; nothing else does."""


TurnEvent = (
    Text
    | Reasoning
    | ReplyFinished
    | Discarded
    | ToolRunning
    | ToolOutput
    | ToolFinished
    | Question
    | SubAgent
    | StateChanged
    | CustomEvent
    | Gap
)
