"""A stored history, in an order that a provider will accept."""

from collections.abc import Iterable
from typing import Any

from threadwire.agents.chat_form import chat_form
from threadwire.agents.messages import Message


def chat_messages(history: Iterable[Message]) -> list[dict[str, Any]]:
    """Each tool result directly follows its call, as providers demand, and one with no call is left out."""
    groups: list[list[dict[str, Any]]] = []
    awaiting: dict[str | None, list[dict[str, Any]]] = {}
    for message in history:
        chat = chat_form(message)
        if message.role == "tool":
            if (group := awaiting.pop(message.tool_call_id, None)) is not None:
                group.append(chat)
        elif chat["content"] or message.tool_calls or message.role != "assistant":
            groups.append([chat])
            for call in message.tool_calls or ():
                awaiting[call.id] = groups[-1]
    return [chat for group in groups for chat in group]
