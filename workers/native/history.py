"""A conversation held both decoded and as stored, so that no unchanged message is encoded again."""

from collections.abc import Collection, Iterable

from threadwire.agents.messages import Message, ToolCall, to_json, tool_result, unanswered_calls
from threadwire.protocol.codec import decode
from threadwire.protocol.errors import InvalidArgument
from threadwire.protocol.ids import new_id


class History:
    def __init__(self, stored: Iterable[bytes] = ()) -> None:
        self._messages: dict[str, Message] = {}
        self._encoded: dict[str, bytes] = {}
        for encoded in stored:
            if not (isinstance(fields := decode(encoded), dict) and "role" in fields):
                raise InvalidArgument("a graph has left something other than messages in this thread's `messages`")
            message = Message.from_dict(fields)
            key = message.id if message.id and message.id not in self._messages else new_id()
            self._messages[key], self._encoded[key] = message, encoded

    @property
    def messages(self) -> list[Message]:
        return list(self._messages.values())

    @property
    def encoded(self) -> list[bytes]:
        return list(self._encoded.values())

    def put(self, message: Message) -> bytes:
        """Append a message, or replace the one with its id. Returns it as stored."""
        key, encoded = message.id or new_id(), to_json(message.to_dict())
        self._messages[key], self._encoded[key] = message, encoded
        return encoded

    def close_calls(self, reason: str, spare: Collection[ToolCall] = ()) -> list[Message]:
        """Answer each unanswered call with an error, directly after its message, and return those errors.

        The calls in `spare` stay open, and their message moves to the end, where an agent resumes from.
        """
        if not (calls := unanswered_calls(self._messages.values())):
            return []
        expected = {call.id: call for call in spare}
        spared = {call.id for call in calls if expected.get(call.id) == call}
        errors = [tool_result(call, f"Error: {reason}", "error") for call in calls if call.id not in spared]
        for error in errors:
            self.put(error)
        self._regroup(spared)
        return errors

    def _regroup(self, last: set[str]) -> None:
        groups: dict[str, list[str]] = {}
        asked_in: dict[str | None, str] = {}
        for key, message in self._messages.items():
            head = asked_in.pop(message.tool_call_id, key) if message.role == "tool" else key
            groups.setdefault(head, []).append(key)
            asked_in.update((call.id, key) for call in message.tool_calls or ())
        for head in {asked_in[call_id] for call_id in last}:
            groups[head] = groups.pop(head)
        order = [key for group in groups.values() for key in group]
        self._messages = {key: self._messages[key] for key in order}
        self._encoded = {key: self._encoded[key] for key in order}
