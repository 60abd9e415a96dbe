"""A stored history, in a form that a provider will accept."""

from collections.abc import Iterable
from typing import Any

from threadwire.agents.chat_form import chat_form
from threadwire.agents.messages import Message

Chat = dict[str, Any]

_NOT_RUN = "Error: this call was not run"
_MEDIA = ("image_url", "video_url", "input_audio", "file")


def chat_messages(history: Iterable[Message], *, media_in_results: bool = True) -> list[Chat]:
    """Each call is directly followed by a result, as providers demand, and a result with no call is left out.

    Without `media_in_results`, a tool's images and files come in a user's message after the results.
    """
    groups: list[list[Chat]] = []
    awaiting: dict[str | None, list[Chat]] = {}
    for message in history:
        chat = chat_form(message)
        if message.role == "tool":
            if (group := awaiting.pop(message.tool_call_id, None)) is not None:
                group.append(chat)
        elif chat["content"] or message.tool_calls or message.role != "assistant":
            if message.role == "assistant":
                _take_media(chat)
            groups.append([chat])
            for call in message.tool_calls or ():
                awaiting[call.id] = groups[-1]
    for group in groups:
        if calls := group[0].get("tool_calls"):
            answered = {result["tool_call_id"] for result in group[1:]}
            unanswered = [call["id"] for call in calls if call["id"] not in answered]
            group += ({"role": "tool", "tool_call_id": call_id, "content": _NOT_RUN} for call_id in unanswered)
            if not media_in_results and (media := [block for result in group[1:] for block in _take_media(result)]):
                group.append({"role": "user", "content": media})
    return [chat for group in groups for chat in group]


def _take_media(chat: Chat) -> list[Any]:
    """OpenAI takes these from a user alone. Each leaves a word in its place."""
    if not isinstance(blocks := chat["content"], list):
        return []
    chat["content"] = [
        {"type": "text", "text": "[attachment]"} if block.get("type") in _MEDIA else block for block in blocks
    ]
    return [block for block in blocks if block.get("type") in _MEDIA]
