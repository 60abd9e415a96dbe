"""The agent that is served when none is configured."""

import re
from collections.abc import AsyncIterator

from threadwire.agents.base import BaseAgent
from threadwire.agents.context import Context
from threadwire.agents.events import Event, StepBoundary, TextDelta
from threadwire.agents.messages import Message

_WORD = re.compile(r"\S+\s*|\s+")


class Echo(BaseAgent):
    description = "Repeats the last user message, word by word. Needs no model and no key."

    async def stream(self, messages: list[Message], ctx: Context | None = None) -> AsyncIterator[Event]:
        yield StepBoundary()
        text = next((message.text for message in reversed(messages) if message.role == "user"), "")
        for word in _WORD.finditer(text):
            yield TextDelta(word[0])


echo = Echo()
