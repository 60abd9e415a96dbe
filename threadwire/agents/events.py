"""What an agent's `stream()` yields, besides `ToolCall` and `Message`."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from threadwire.agents.errors import Interrupt
from threadwire.agents.messages import Message, ToolCall


@dataclass(slots=True)
class StepBoundary:
    """Separates steps. Boundaries with nothing between them count as one."""


@dataclass(slots=True)
class TextDelta:
    text: str


@dataclass(slots=True)
class ReasoningDelta:
    text: str


@dataclass(slots=True)
class ContentBlock:
    """A whole block other than text, such as `{"type": "image", "url": ...}`."""

    block: dict[str, Any]

    def __post_init__(self) -> None:
        if "type" not in self.block:
            raise ValueError("a content block needs a 'type', such as 'image'")


@dataclass(slots=True)
class ToolCallDelta:
    """The next slice of a call's arguments, for display. Only the `ToolCall` that follows is saved."""

    id: str
    name: str
    arguments: str


@dataclass(slots=True)
class ToolStarted:
    """The call is about to run. A worker has saved it by the time the agent gets control back."""

    call: ToolCall


@dataclass(slots=True)
class ToolOutputDelta:
    """Progress from a running tool, for display. Only its result is saved."""

    tool_call_id: str
    text: str


@dataclass(slots=True)
class ProviderFields:
    """Opaque keys, such as `thinking_blocks`, to save on the assistant message being written."""

    fields: dict[str, Any]


@dataclass(slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    model: str | None = None

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(slots=True)
class StateUpdate:
    """Sets these keys of the thread's state."""

    values: dict[str, Any]
    applied: bool = field(default=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if "messages" in self.values:
            raise ValueError("a state update cannot set 'messages'; yield a Message instead")

    def apply(self, state: dict[str, Any]) -> None:
        # A tool's update takes effect at once. Repeating it later could undo what another tool has set since.
        if not self.applied:
            state.update(self.values)


@dataclass(slots=True)
class Custom:
    """A payload for the `custom` channel, and for `custom:<name>`."""

    payload: Any
    name: str | None = None

    def __post_init__(self) -> None:
        # Clients act on the gateway's own notices, so one of those names could end a turn that is still running.
        if self.name is not None and (not isinstance(self.name, str) or self.name.startswith("threadwire.")):
            raise ValueError(
                f"{self.name!r} cannot name a custom event: use text that does not begin with 'threadwire.'"
            )


@dataclass(slots=True)
class AgentStarted:
    """The first event of a sub-agent, and the first again whenever it is re-entered."""

    name: str
    tool_call_id: str
    messages: list[Message]
    """The history that it starts from."""


@dataclass(slots=True)
class AgentFinished:
    status: Literal["completed", "interrupted", "failed"]
    error: str | None = None
    interrupts: list[Interrupt] = field(default_factory=list)


@dataclass(slots=True)
class Nested:
    """An event of the sub-agent that runs under the namespace segment `<name>:<tool_call_id>`."""

    segment: str
    event: "Event"


Event: TypeAlias = (
    StepBoundary
    | TextDelta
    | ReasoningDelta
    | ContentBlock
    | ToolCallDelta
    | ToolCall
    | ToolStarted
    | ToolOutputDelta
    | Message
    | ProviderFields
    | Usage
    | StateUpdate
    | Custom
    | AgentStarted
    | AgentFinished
    | Nested
)


def innermost(event: Event) -> Event:
    while isinstance(event, Nested):
        event = event.event
    return event
