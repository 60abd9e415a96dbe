"""A model for testing agents offline."""

import re
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Any

from threadwire.agents.errors import ModelError
from threadwire.agents.messages import Function, Message, ToolCall, as_text
from threadwire.agents.models.base import Model
from threadwire.agents.models.chunks import CallFragment, Choice, Chunk, Delta, FunctionFragment

Reply = str | ToolCall | Sequence[str | ToolCall] | Exception


class ScriptedModel(Model):
    """Gives its replies in order, one for each request, and records the histories it was shown in `requests`.

    A reply is text, a call, a list of those, or an exception to raise. A function from the history to a reply
    is one too, and if it comes last it answers every further request.
    """

    def __init__(self, *replies: Reply | Callable[[list[Message]], Reply]) -> None:
        super().__init__("scripted", retries=0)
        self._replies = list(replies)
        self.requests: list[list[Message]] = []

    @staticmethod
    def call(name: str, /, **args: Any) -> ToolCall:
        """A tool call, which gets its id when it is made."""
        return ToolCall("", Function(name, as_text(args)))

    async def chunks(
        self, messages: Sequence[Message], tools: Sequence[dict[str, Any]]
    ) -> AsyncGenerator[Sequence[Chunk], None]:
        self.requests.append(list(messages))
        if not self._replies:
            raise ModelError(f"the script has no reply for request {len(self.requests)}")
        endless = len(self._replies) == 1 and callable(self._replies[0])
        scripted = self._replies[0] if endless else self._replies.pop(0)
        reply = scripted(list(messages)) if callable(scripted) else scripted
        if isinstance(reply, Exception):
            raise reply
        deltas: list[Delta] = []
        for index, part in enumerate([reply] if isinstance(reply, str | ToolCall) else reply):
            if isinstance(part, str):
                deltas += (Delta(content=word) for word in re.findall(r"\S+\s*|\s+", part))
            else:
                function = FunctionFragment(part.function.name, part.function.arguments)
                deltas.append(Delta(tool_calls=[CallFragment(index, part.id, function)]))
        yield [*(Chunk([Choice(delta=delta)]) for delta in deltas), Chunk([Choice(finish_reason="stop")])]
