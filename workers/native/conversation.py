"""The thread's state as a native run changes it: where an attempt starts from, and what it leaves for the next."""

import itertools
from collections.abc import Collection
from typing import Any

import msgspec

from threadwire.agents.messages import Message, ToolCall, pending_calls, to_json
from threadwire.protocol.codec import decode, encode
from threadwire.protocol.errors import InvalidArgument, NotSupported
from threadwire.protocol.events import Namespace
from threadwire.protocol.messages import normalize_messages
from threadwire.protocol.state import Source, child_state_field
from workers.attempt import Attempt
from workers.native.history import History

_PROGRESS = "native:progress"
_PAUSE = "native:pause"
_FINISHED = "native:finished:"
_SPENT = "native:spent:"
"""With a run's id, the answers that it has spent so far."""


class Start(msgspec.Struct):
    """Where to rewind an agent that cannot resume."""

    run_id: str
    checkpoint_id: str
    injected: list[dict[str, Any]] = []
    """Messages accepted since then, which a rewind must not lose."""


class Turn(msgspec.Struct):
    """What a paused run leaves for the run that answers it.

    Only a pause writes it, so an answer whose run is rolled back leaves no trace.
    """

    id: str
    input: Any = None
    config: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    answers: dict[str, Any] = {}
    spent: set[str] = set()
    """The answers that lie behind saved output."""
    calls: list[ToolCall] = []
    """The calls that were waiting. No others may run, whatever clients have written to the thread since."""
    start: Start | None = None
    paused_at: str | None = None


class Conversation:
    def __init__(self, attempt: Attempt, resumable: bool) -> None:
        self.history = History()
        self.values: dict[str, bytes] = {}
        self.turn = Turn(attempt.run.id, attempt.input)
        self._attempt = attempt
        self._resumable = resumable
        self._start = Start(attempt.run.id, "")
        self._start_is_stored = False

    async def enter(self) -> None:
        """Bring the thread to the state that the agent starts from, with the run's input in it once."""
        attempt, spec = self._attempt, self._attempt.spec
        if spec.goto is not None:
            raise NotSupported("goto names a graph's node, and this agent is not a graph")
        start = await self._recall()
        if attempt.resumed and (self._resumable or start is None):
            self._load()
        else:
            if start and not self._resumable:
                await self._rewind(start)
            else:
                if spec.checkpoint_id:
                    await attempt.check_out(spec.checkpoint_id)
                self._load()
            if not attempt.resumed:
                self._add_input()
            self._save("input")
        self._start.checkpoint_id = self._checkpoint_id
        if start and not self._resumable:
            self._store_start()

    def save(self, node: str | None = None) -> None:
        if not (self._resumable or self._start_is_stored):
            self._store_start()
        self._save("loop", node)

    def save_last(self, node: str | None = None) -> None:
        """Save what is stored together with the run's end, and so is never rewound by a takeover."""
        self._save("loop", node)

    def save_spent(self, spent: set[str]) -> None:
        if spent != self.turn.spent:
            self.turn.spent = set(spent)
            self._attempt.write("scratch", _SPENT + self._attempt.run.id, encode(spent))

    async def take_injected(self) -> list[Message]:
        if not (injected := normalize_messages(await self._attempt.take_injected())):
            return []
        aside = History(map(encode, injected))
        aside.close_calls("this call came from a client, so it was not run")
        for message in aside.messages:
            self.history.put(message)
        if not self._resumable:
            self._start.injected += [message.to_dict() for message in aside.messages]
            self._store_start()
        self._save("input")
        # The notice of an injection ends its batch, and whoever sent it must get that before the answer.
        await self._attempt.flush()
        return aside.messages

    def pause(self) -> None:
        self.turn.calls = pending_calls(self.history.messages)
        self.turn.start, self.turn.paused_at = self._start, self._checkpoint_id
        self._attempt.write("scratch", _PAUSE, encode(self.turn))

    async def child_histories(self) -> dict[Namespace, list[Message]]:
        """What the sub-agents behind the unanswered calls have saved, at every depth."""
        found: dict[Namespace, list[Message]] = {}
        level: dict[Namespace, list[Message]] = {(): self.history.messages}
        while children := [
            (*parent, f"{call.function.name}:{call.id}") for parent in level for call in pending_calls(level[parent])
        ]:
            stored = await self._attempt.read("scratch", list(map(child_state_field, children)))
            level = {child: _whole_messages(state) for child, state in zip(children, stored, strict=True) if state}
            found |= level
        return found

    def mark_child(self, namespace: Namespace, finished: bool) -> None:
        self._attempt.write("scratch", _FINISHED + child_state_field(namespace), b"1" if finished else b"")

    async def finished_children(self, children: Collection[Namespace]) -> frozenset[Namespace]:
        fields = [_FINISHED + child_state_field(child) for child in children]
        return frozenset(itertools.compress(children, await self._attempt.read("scratch", fields) if fields else ()))

    @property
    def _checkpoint_id(self) -> str:
        assert self._attempt.state.checkpoint is not None
        return self._attempt.state.checkpoint.id

    async def _recall(self) -> Start | None:
        """Take up the turn that this run continues, and return where an earlier entry of the agent started."""
        attempt, spec = self._attempt, self._attempt.spec
        progress = pause = spent = None
        if attempt.resumed or spec.answers:
            progress, pause, spent = await attempt.read("scratch", [_PROGRESS, _PAUSE, _SPENT + attempt.run.id])
        if pause:
            self.turn = msgspec.json.decode(pause, type=Turn)
        if spent:
            self.turn.spent = set(decode(spent))
        self.turn.answers |= spec.answers
        self.turn.metadata |= spec.metadata
        configurable = self.turn.config.get("configurable", {}) | spec.configurable
        self.turn.config |= {**spec.config, "configurable": configurable}
        if not attempt.resumed:
            return self.turn.start
        start = msgspec.json.decode(progress, type=Start) if progress else None
        return start if start and start.run_id == attempt.run.id else None

    async def _rewind(self, start: Start) -> None:
        attempt = self._attempt
        latest = paused = attempt.state
        if not attempt.resumed and self.turn.paused_at not in (None, self._checkpoint_id):
            paused = await attempt.storage.threads.state_at(attempt.thread.id, self.turn.paused_at or "")
        await attempt.check_out(start.checkpoint_id)
        self._load()
        # Only the agent's own output is undone. What clients wrote while it was paused stays.
        unchanged = set(paused.messages or ())
        edited = [decode(message) for message in latest.messages or () if message not in unchanged]
        for message in (*start.injected, *edited):
            self.history.put(Message.from_dict(message))
        self.values |= latest.values.items() - paused.values.items()

    def _load(self) -> None:
        self.history = History(self._attempt.state.messages or ())
        self.values = dict(self._attempt.state.values)

    def _add_input(self) -> None:
        run_input, update = self._attempt.input, self._attempt.spec.update
        if not isinstance(update, dict | None):
            raise InvalidArgument("update must be an object of state keys")
        for change in ({"messages": run_input} if isinstance(run_input, str) else run_input, update):
            for key, value in change.items() if isinstance(change, dict) else ():
                if key != "messages":
                    self.values[key] = to_json(value)
                elif value is not None:
                    for message in normalize_messages(value):
                        self.history.put(Message.from_dict(message))
        reason = "this call was not run: the conversation went on without it"
        self.history.close_calls(reason, spare=self.turn.calls if self._resumable else ())

    def _store_start(self) -> None:
        self._start_is_stored = True
        self._attempt.write("scratch", _PROGRESS, encode(self._start))

    def _save(self, source: Source, node: str | None = None) -> None:
        self._attempt.save(self.history.encoded, self.values, source, node=node)


def _whole_messages(state: bytes) -> list[Message]:
    messages = map(Message.from_dict, decode(state)["messages"])
    return [message for message in messages if not (message.metadata or {}).get("incomplete")]
