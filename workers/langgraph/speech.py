"""Telling watchers what a graph's models say."""

from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage

from threadwire.protocol.codec import decode
from threadwire.protocol.events import Namespace
from threadwire.protocol.ids import new_id
from workers.attempt import Attempt
from workers.langgraph.messages import calls_of, role_of, to_json, to_plain
from workers.narration import MessageStream

Origin = tuple[Namespace, dict[str, Any]]
"""Where a message comes from: its graph's namespace, and LangChain's metadata."""

_ROLES = {"assistant": "ai", "user": "human"}
_PROSE = ("text", "reasoning")
_CALLS = ("tool_call", "tool_call_chunk", "invalid_tool_call")
_TOLD_KWARGS = ("reasoning_content", "tool_calls", "function_call")
_SPEC_DETAILS = {"cache_read": "cacheRead", "cache_creation": "cacheCreation"}
_FINISH_REASON_KEYS = ("finish_reason", "stop_reason", "done_reason")
# Each is stored again whenever another is added.
MAX_PROVISIONAL = 100


class Call(NamedTuple):
    """A tool call. Some providers number them afresh in each message, so the id alone does not tell two apart."""

    namespace: Namespace
    id: str
    node: str
    name: str

    def is_same(self, other: "Call") -> bool:
        return (self.namespace, self.id) == (other.namespace, other.id)


class Utterance:
    """One message as it is told."""

    def __init__(self, attempt: Attempt, message_id: str, origin: Origin, role: str, name: str | None) -> None:
        namespace, metadata = origin
        scalars = {key: value for key, value in metadata.items() if type(value) in (str, int, float, bool)}
        others = {key: value for key, value in metadata.items() if key not in scalars}
        node = metadata.get("langgraph_node", "")
        self.id = message_id
        self.tasks: str = metadata.get("langgraph_checkpoint_ns", "")
        self.root_task = self.tasks.partition("|")[0]
        self.within: Call | None = None
        self.texts: list[str] = []
        extensions: dict[str, Any] = {"graphMetadata": to_plain(others)} | ({"name": name} if name else {})
        self.stream = MessageStream(attempt, message_id, namespace, node, role, scalars, **extensions)
        self._calls: dict[int | None, str] = {}

    def add(self, chunk: BaseMessage) -> None:
        if reasoning := chunk.additional_kwargs.get("reasoning_content"):
            self.stream.text(str(reasoning), "reasoning")
        if not isinstance(content := chunk.content, str):
            self._add_blocks(chunk, bool(reasoning))
        elif content:
            self.texts.append(content)
            self.stream.text(content)
        for piece in getattr(chunk, "tool_call_chunks", ()):
            if piece["id"]:
                self._calls[piece["index"]] = piece["id"]
            if call_id := self._calls.get(piece["index"]):
                self.stream.tool_arguments(call_id, piece["name"] or "", piece["args"] or "")

    def finish(self, message: BaseMessage) -> None:
        """Tell what only the whole message shows."""
        if not isinstance(message.content, str):
            for block in message.content_blocks:
                if block["type"] not in _PROSE + _CALLS:
                    self.stream.block(decode(to_json(block)))
        calls = calls_of(message) if isinstance(message, AIMessage) else []
        for call in calls:
            self.stream.tool_call(*call)
        details: dict[str, Any] = {"finishReason": "tool_calls" if calls else "stop"}
        if response := message.response_metadata:
            reasons = (response[key] for key in _FINISH_REASON_KEYS if isinstance(response.get(key), str))
            details = {"finishReason": next(reasons, details["finishReason"]), "responseMetadata": to_plain(response)}
        if others := {key: value for key, value in message.additional_kwargs.items() if key not in _TOLD_KWARGS}:
            details["additionalKwargs"] = to_plain(others)
        usage = getattr(message, "usage_metadata", None) or {}
        counts = {f"{kind}Tokens": usage[f"{kind}_tokens"] for kind in ("input", "output", "total") if usage}
        for kind in ("input", "output"):
            if parts := usage.get(f"{kind}_token_details"):
                counts[f"{kind}TokenDetails"] = {_SPEC_DETAILS.get(key, key): count for key, count in parts.items()}
        self.stream.finish(counts, **details)

    def _add_blocks(self, chunk: BaseMessage, reasoning_is_told: bool) -> None:
        blocks: list[Any] = chunk.content_blocks
        for block in blocks:
            if block["type"] == "text" and block.get("text"):
                self.texts.append(block["text"])
                self.stream.text(block["text"])
            elif block["type"] == "reasoning" and block.get("reasoning") and not reasoning_is_told:
                self.stream.text(block["reasoning"], "reasoning")


class Speech:
    def __init__(self, attempt: Attempt) -> None:
        self.unsaved: dict[str, Utterance] = {}
        """What has been said to the user, by message id, and is in no checkpoint of the thread yet."""
        self._attempt = attempt
        self._open: dict[UUID, Utterance] = {}
        self._provisional: dict[str, Utterance] = {}
        self._failed_tasks: set[str] = set()

    def chunk(self, call: UUID, origin: Origin, chunk: AIMessageChunk, within: Call | None) -> None:
        """`call` names one call of a model. One that is made `within` a tool call is not for the user."""
        utterance = self._open.get(call)
        if utterance is None:
            utterance = self._open[call] = self._start(chunk, origin, within)
        utterance.add(chunk)

    def finish(self, call: UUID | None, origin: Origin, message: BaseMessage, within: Call | None) -> None:
        """End a model's message, or tell a whole one."""
        if not (call and (utterance := self._open.pop(call, None))):
            utterance = self._start(message, origin, within)
            utterance.add(message)
        # Until its node has returned, a takeover would have it said again.
        utterance.stream.provisional = True
        utterance.finish(message)
        self._provisional[utterance.id] = utterance
        if len(self._provisional) > MAX_PROVISIONAL:
            self._provisional.pop(next(iter(self._provisional))).stream.confirm()

    def confirm(self, task_id: str = "") -> None:
        """What was said within that task, or within any, will not be said again."""
        for utterance in [one for one in self._provisional.values() if task_id in one.tasks]:
            self._provisional.pop(utterance.id).stream.confirm()

    def confirm_call(self, call: Call) -> None:
        for utterance in [one for one in self._provisional.values() if one.within and one.within.is_same(call)]:
            self._provisional.pop(utterance.id).stream.confirm()

    def fail(self, call: UUID, reason: str) -> None:
        if utterance := self._open.pop(call, None):
            self.unsaved.pop(utterance.id, None)
            utterance.stream.fail(reason)

    def note_failure(self, task: str) -> None:
        """If its retry policy has the node speak again, that replaces what it has said."""
        self._failed_tasks.add(task)

    def count_usage(self, message: BaseMessage, model: str | None) -> None:
        if usage := getattr(message, "usage_metadata", None):
            model = message.response_metadata.get("model_name") or model or self._attempt.spec.agent_id
            self._attempt.count_usage(str(model), usage["input_tokens"], usage["output_tokens"])

    def cut_off(self, error: str | None) -> None:
        """End the messages that are still open. `error` is None for a cancellation."""
        for utterance in self._open.values():
            utterance.stream.finish(incomplete=True) if error is None else utterance.stream.fail(error)
        self._open.clear()
        self.confirm()

    def _start(self, message: BaseMessage, origin: Origin, within: Call | None) -> Utterance:
        if (task := origin[1].get("langgraph_checkpoint_ns")) in self._failed_tasks:
            self._failed_tasks.remove(task)
            for replaced in [one for one in self._provisional.values() if one.tasks == task]:
                self.unsaved.pop(replaced.id, None)
                self._provisional.pop(replaced.id).stream.retract()
        # Two calls at once may be given one id, as by a cache.
        taken = not message.id or any(other.id == message.id for other in self._open.values())
        role = _ROLES.get(role_of(message), "system")
        if not taken:
            self._provisional.pop(message.id or "", None)
        utterance = Utterance(self._attempt, new_id() if taken else message.id or "", origin, role, message.name)
        utterance.within = within
        if role == "ai" and not within:
            self.unsaved[utterance.id] = utterance
        return utterance
