"""Messages that nodes return as tuples, dicts or strings. Only a reducer gives them a class and an id."""

from collections import defaultdict
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages

from threadwire.protocol.events import Namespace
from workers.langgraph.speech import Origin


class PlainMessages:
    def __init__(self) -> None:
        self.seen: set[int | str] = set()
        """The ids of the messages that nodes were given or that have been told."""
        self._waiting: dict[Namespace, list[tuple[Origin, Any, list[str]]]] = {}
        self._spoken: dict[str, list[str]] = {}

    def note_reply(self, origin: Origin, reply: BaseMessage) -> None:
        """Take what a model has said. A node that only wraps it in a tuple has nothing more to tell."""
        if text := reply.text.strip():
            self._spoken.setdefault(origin[1].get("langgraph_checkpoint_ns", ""), []).append(text)

    def note(self, origin: Origin, update: Any) -> None:
        """Take what a node has returned."""
        spoken = self._spoken.pop(origin[1]["langgraph_checkpoint_ns"], [])
        if not isinstance(update, dict) or not (messages := update.get("messages")):
            return
        for item in messages if isinstance(messages, list) else [messages]:
            if isinstance(item, str | tuple | list | dict):
                self._waiting.setdefault(origin[0], []).append((origin, item, spoken))

    def find(self, namespace: Namespace, state: Any) -> list[tuple[Origin, BaseMessage]]:
        """Those noted in that graph's last step, as its new state holds them."""
        waiting = self._waiting.pop(namespace, None)
        messages = state.get("messages") if waiting and isinstance(state, dict) else None
        if not waiting or not isinstance(messages, list):
            return []
        origins: defaultdict[tuple[str, str], list[Origin]] = defaultdict(list)
        for origin, item, spoken in waiting:
            try:
                (message,) = convert_to_messages([item])
            except (ValueError, TypeError, KeyError, NotImplementedError):
                continue  # This graph's `messages` are not LangChain's.
            if not any(text in message.text for text in spoken):
                origins[_likeness(message)].append(origin)
        found = []
        for message in reversed(messages):
            is_new = isinstance(message, BaseMessage) and message.id and message.id not in self.seen
            if is_new and (makers := origins.get(_likeness(message))):
                self.seen.add(message.id)
                found.append((makers.pop(), message))
        return found[::-1]


def _likeness(message: BaseMessage) -> tuple[str, str]:
    return message.type, message.text
