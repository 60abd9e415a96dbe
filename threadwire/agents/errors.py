"""How a run stops short. Only the text of an `AgentError` is shown to clients and models; the rest is logged."""

from dataclasses import dataclass
from typing import Any


class AgentError(Exception):
    """A failure whose message is safe to show. Chain the private details with `raise ... from`."""


class ToolError(AgentError):
    """Raised by a tool to tell the model what went wrong."""


class ModelError(AgentError):
    def __init__(self, message: str, *, retryable: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after


class StepLimitReached(AgentError):
    def __init__(self, limit: int, setting: str = "max_steps") -> None:
        super().__init__(f"the agent had no answer after {limit} steps; raise {setting} if it needs more")
        self.limit = limit


def public_message(error: BaseException) -> str:
    # The text of an arbitrary exception may quote a URL with a key in it, a query or a file path.
    return str(error) if isinstance(error, AgentError) else f"an internal error occurred ({type(error).__name__})"


@dataclass(slots=True, frozen=True)
class Interrupt:
    """A question that a paused run needs answered."""

    id: str
    payload: Any
    namespace: tuple[str, ...] = ()
    tool_call_id: str | None = None
    approval: bool = False
    """Whether it guards a tool call."""


class Interrupted(BaseException):
    """Unwinds an agent that must wait for answers. Not an `Exception`, so that error handlers let it pass."""

    def __init__(self, interrupts: list[Interrupt]) -> None:
        super().__init__(interrupts)
        self.interrupts = interrupts
