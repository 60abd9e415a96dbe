"""The SDKs' stream modes, as views of a thread's one log. No I/O."""

import re
from typing import Any, Literal

import msgspec

from gateway.dialect import Dialect
from gateway.langgraph.chunks import Chunker, frame
from gateway.langgraph.dialect import DIALECT, is_own_payload, with_langchain_messages
from gateway.langgraph.messages import ROOT_VALUE, to_langchain, unwrap
from gateway.langgraph.snapshots import show_snapshot
from threadwire.protocol.codec import decode, encode
from threadwire.protocol.events import Batch, Cursor, Event, Namespace
from threadwire.protocol.filters import Filter
from threadwire.protocol.state import Checkpoint, show_question
from threadwire.protocol.times import to_datetime
from threadwire.storage.states import decode_checkpoint

Mode = Literal[
    "values", "updates", "messages", "messages-tuple", "custom", "tasks", "checkpoints", "debug", "tools", "lifecycle"
]

_NOTICE = "custom:threadwire."
_ALWAYS = ("lifecycle", "input", *(_NOTICE + name for name in ("gap", "retry", "run_ended", "deleted")))
_CHANNELS = {
    "messages": ("messages", "updates"),
    "messages-tuple": ("messages", "updates"),
    "tasks": ("values", "tasks"),
    "checkpoints": ("values", "checkpoints"),
    "debug": ("values", "checkpoints", "tasks"),
    "state_update": ("values",),
}
_TOOL_EVENTS = {
    "tool-started": ("on_tool_start", "input", "input"),
    "tool-output-delta": ("on_tool_event", "data", "delta"),
    "tool-finished": ("on_tool_end", "output", "output"),
    "tool-error": ("on_tool_error", "error", "message"),
}
_WRAPPED = f'{{"{ROOT_VALUE}":'.encode()
_NUMBERED = b"%bid: %d-%b\n\n"
_split_values = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_FRAMES_SENT = re.compile(r"([0-9]{1,6}):")


class View(msgspec.Struct, frozen=True, omit_defaults=True):
    modes: tuple[str, ...] = ("values",)
    subgraphs: bool = False

    @property
    def filter(self) -> Filter:
        channels = {channel for mode in self.modes for channel in _CHANNELS.get(mode, (mode,))}
        return Filter(tuple(sorted(channels.union(_ALWAYS))))


class Place(msgspec.Struct):
    """A position in a stream. One event may make several frames, so a client may have seen part of the next."""

    cursor: Cursor
    frames_sent: int = 0

    @classmethod
    def from_event_id(cls, event_id: str) -> "Place":
        sent = _FRAMES_SENT.match(event_id)
        return cls(Cursor.from_event_id(event_id), int(sent[1]) if sent else 0)

    def mark(self) -> bytes:
        """The lines that end a frame."""
        nonce = f"-{self.cursor.nonce}" if self.cursor.nonce else ""
        return f"id: {self.frames_sent}:{self.cursor.seq}{nonce}\n\n".encode()


def show_failure(reason: str | None) -> dict[str, Any]:
    return {"error": "RunFailed", "message": reason}


def _unwrapped(values: msgspec.Raw) -> msgspec.Raw:
    wrapped = memoryview(values)[: len(_WRAPPED)] == _WRAPPED
    return msgspec.Raw(encode(unwrap(decode(values)))) if wrapped else values


class RunPresenter:
    """One run's events. It remembers what came before each, so a stream that resumes has it `recall` those first."""

    dialect: Dialect = DIALECT
    key: str | None = None

    def __init__(
        self, view: View, thread_id: str, run_id: str, labels: dict[str, str], output_keys: list[str] | None = None
    ) -> None:
        self.resumes_at: Place | None = None
        self.checkpoint: Checkpoint | None = None
        self.values = msgspec.Raw(b"{}")
        """The state at `checkpoint`. Whoever calls `recall` sets it afterwards."""
        self._view = view
        self._modes = frozenset(view.modes)
        self._thread_id = thread_id
        self._run_id = run_id
        self._labels = labels
        self._output_keys = output_keys
        self._begin_run(run_id)

    def greeting(self) -> bytes:
        return frame("metadata", (), {"run_id": self._run_id, "thread_id": self._thread_id, "attempt": self._attempt})

    def present(self, batch: Batch, seq: int, event: Event) -> bytes:
        if chunks := self.messages.plain_chunks(event):
            nonce = batch.nonce.encode()
            return b"".join([_NUMBERED % (chunk, number, nonce) for number, chunk in enumerate(chunks, seq)])
        return b"".join([self._present_one(batch, number, one) for number, one in enumerate(event.split(), seq)])

    def recall(self, batch: Batch, seq: int, event: Event) -> None:
        self._read(batch, seq, event)

    def _present_one(self, batch: Batch, seq: int, event: Event) -> bytes:
        if not (frames := self._read(batch, seq, event)):
            return b""
        if not seq:
            return b"\n".join(frames) + b"\n"
        last = _NUMBERED % (frames[-1], seq, batch.nonce.encode())
        if len(frames) == 1:
            return last
        before = Cursor(seq - 1, batch.previous_nonce if seq == batch.first else batch.nonce)
        skipped = self.resumes_at.frames_sent if self.resumes_at and self.resumes_at.cursor.seq == before.seq else 0
        marked = [part + Place(before, count).mark() for count, part in enumerate(frames[:-1], 1)]
        return b"".join(marked[skipped:]) + last

    def _begin_run(self, run_id: str) -> None:
        self._run_id = run_id
        self._attempt = 1
        self._shown: dict[str, Any] | None = None
        self._interrupts: dict[str, Any] = {}
        self._tool_names: dict[str, str] = {}
        self._announced = ""
        self._step = -1
        self._child_values: dict[Namespace, msgspec.Raw] = {}
        self.messages = Chunker(
            {**self._labels, "thread_id": self._thread_id, "run_id": run_id},
            chunks="messages-tuple" in self._modes,
            wholes="messages" in self._modes,
            subgraphs=self._view.subgraphs,
        )

    def _read(self, batch: Batch, seq: int, event: Event) -> list[bytes]:
        channel, namespace = event.channel, event.namespace
        if channel == "messages":
            return self.messages.read(event)
        if channel.startswith(_NOTICE):
            return self._read_notice(channel.removeprefix(_NOTICE), decode(event.data)["payload"])
        # What follows a gap describes the thread's newest run, which may be a later one.
        if not seq and batch.run_id != self._run_id:
            return []
        match channel:
            case "values" if not namespace:
                return self._read_state(batch, seq, event)
            case "updates":
                return self._read_update(namespace, decode(event.data))
            case "input":
                asked = decode(event.data)
                name = asked["interruptId"]
                self._interrupts[name] = show_question(name, asked["payload"], asked.get("responseSchema"))
                return []
            case "lifecycle":
                data = decode(event.data)
                return self._read_child(namespace, data) if namespace else self._read_lifecycle(data)
        return [] if namespace and not self._view.subgraphs else self._read_other(batch, event)

    def _read_other(self, batch: Batch, event: Event) -> list[bytes]:
        namespace = event.namespace
        match event.channel:
            case "values":
                values = self._child_values[namespace] = _unwrapped(msgspec.Raw(DIALECT.respell_data(event)))
                return self._if("values", namespace, values)
            case "checkpoints":
                return [] if namespace else self._read_unchanged(batch, decode(event.data))
            case "tasks":
                task = decode(DIALECT.respell_data(event))
                if task.get("triggers") and task["input"] == {}:
                    # The log does not repeat the state for each node that is given it.
                    task["input"] = self._child_values.get(namespace) if namespace else self.values
                kind = "task" if "input" in task else "task_result"
                return self._if("tasks", namespace, task) + self._debug(batch, namespace, kind, task)
            case "tools":
                return self._if("tools", namespace, self._show_tool(decode(event.data)))
        data = decode(event.data)
        return self._if("custom", namespace, data["payload"] if "name" not in data or is_own_payload(data) else data)

    def _read_state(self, batch: Batch, seq: int, event: Event) -> list[bytes]:
        self.values = _unwrapped(event.data)
        if not seq or not batch.events:
            self._shown = None
            return self._show_values()
        stored = next(entry for number, entry in batch.numbered() if number == seq)
        self.checkpoint = checkpoint = decode_checkpoint(stored.data)
        # A run ends by repeating its state.
        contents = self._output({**checkpoint.positions, "messages": checkpoint.spans})
        # An entrypoint has no value until it returns. A state that a rollback has emptied has no id.
        is_blank = checkpoint.id and not checkpoint.positions and checkpoint.spans is None
        frames = [] if contents == self._shown or is_blank else self._show_values()
        self._shown = contents
        return frames + self._announce(batch, checkpoint)

    def _show_values(self) -> list[bytes]:
        if self._output_keys is None or "values" not in self._modes:
            return self._if("values", (), self.values)
        output = self._output(_split_values(self.values))
        return [frame("values", (), output)] if output else []

    def _output(self, values: dict[str, Any]) -> dict[str, Any]:
        """What a graph's output schema lets through of the root's state or update."""
        keys = self._output_keys
        return values if keys is None else {key: value for key, value in values.items() if key in keys}

    def _read_unchanged(self, batch: Batch, named: dict[str, Any]) -> list[bytes]:
        """A checkpoint that no `values` event follows. A run's first holds the state from before it, which we lack."""
        if "next" not in named or self._shown is None:
            return []
        facts = {key: named[key] for key in ("id", "step", "source", "next", "tasks")}
        return self._announce(batch, Checkpoint(parent_id=named.get("parentId"), run_id=batch.run_id, **facts))

    def _announce(self, batch: Batch, checkpoint: Checkpoint) -> list[bytes]:
        if checkpoint.id in ("", self._announced):
            return []
        self._announced, self._step = checkpoint.id, checkpoint.step
        return self._show_checkpoint(batch, checkpoint)

    def _show_checkpoint(self, batch: Batch, checkpoint: Checkpoint) -> list[bytes]:
        if not self._modes & {"checkpoints", "debug"}:
            return []
        snapshot = show_snapshot(self._thread_id, checkpoint, self.values)
        shown = {key: snapshot[key] for key in ("values", "metadata", "next", "tasks")} | {
            "config": {"configurable": snapshot["checkpoint"]},
            "parent_config": snapshot["parent_checkpoint"] and {"configurable": snapshot["parent_checkpoint"]},
        }
        return self._if("checkpoints", (), shown) + self._debug(batch, (), "checkpoint", shown)

    def _read_update(self, namespace: Namespace, update: dict[str, Any]) -> list[bytes]:
        node, values, frames = update["node"], update["values"], []
        if isinstance(values, dict) and self._modes & {"messages", "messages-tuple"}:
            for key, listed in values.items():
                if isinstance(listed, list):
                    candidates = listed if key == "messages" else self.messages.own_results(listed)
                    frames += self.messages.read_update(namespace, node, candidates)
        if not namespace and isinstance(values, dict):
            values = self._output(values)
        if self._view.subgraphs or not namespace:
            frames += self._if(
                "updates", namespace, {node: unwrap(with_langchain_messages(values)) if values != {} else None}
            )
        return frames

    def _read_lifecycle(self, data: dict[str, Any]) -> list[bytes]:
        if data["event"] == "failed":
            return [frame("error", (), show_failure(data.get("error")))]
        if data["event"] != "interrupted":
            return []
        if "error" in data:
            return [self._cancellation(self._run_id, data["error"])]
        pause = {"__interrupt__": list(self._interrupts.values())}
        frames = self._if("updates", (), pause)
        if self._interrupts and "values" in self._modes:
            state = decode(self.values)
            frames.append(frame("values", (), self._output(state) | pause if isinstance(state, dict) else pause))
        return frames

    def _read_child(self, namespace: Namespace, data: dict[str, Any]) -> list[bytes]:
        shown = {"event": data["event"], "namespace": namespace}
        if call_id := data.get("cause", {}).get("toolCallId"):
            shown["tool_call_id"] = call_id
        if "error" in data:
            shown["error"] = show_failure(data["error"])
        return self._if("lifecycle", namespace, shown)

    def _read_notice(self, name: str, payload: dict[str, Any]) -> list[bytes]:
        match name:
            case "gap":
                self.messages.open.clear()
                return [frame("gap", (), {"reason": "expired", "missed_events": payload["missedEvents"]})]
            case "retry":
                self._attempt += 1
                return [self.greeting()]
            case "run_ended" if payload["status"] == "interrupted" and payload.get("reason"):
                return [self._cancellation(payload["runId"], payload["reason"])]
            case "deleted":
                return [frame("error", (), {"error": "ThreadDeleted", "message": "the thread was deleted"})]
        return []

    def _cancellation(self, run_id: str, reason: str) -> bytes:
        return frame("end", (), {"run_id": run_id, "status": "interrupted", "reason": reason})

    def _show_tool(self, data: dict[str, Any]) -> dict[str, Any]:
        (kind, key, source), call_id = _TOOL_EVENTS[data["event"]], data["toolCallId"]
        name = self._tool_names.setdefault(call_id, data.get("toolName", ""))
        value = to_langchain(data[source]) if key == "output" else data.get(source)
        return {"event": kind, "toolCallId": call_id, "name": name, key: value}

    def _debug(self, batch: Batch, namespace: Namespace, kind: str, payload: Any) -> list[bytes]:
        step = self._step + (kind != "checkpoint")
        shown = {"step": step, "timestamp": to_datetime(batch.timestamp), "type": kind, "payload": payload}
        return self._if("debug", namespace, shown)

    def _if(self, mode: str, namespace: Namespace, data: Any) -> list[bytes]:
        return [frame(mode, namespace, data)] if mode in self._modes else []


class ThreadPresenter(RunPresenter):
    """Every run of a thread, each between two `metadata` events."""

    def _read(self, batch: Batch, seq: int, event: Event) -> list[bytes]:
        if event.channel != "lifecycle" or event.namespace:
            if not seq:
                self._run_id = batch.run_id
            return super()._read(batch, seq, event)
        status = decode(event.data)["event"]
        if status == "running":
            self._begin_run(batch.run_id)
            return [self.greeting()] if "lifecycle" in self._modes else []
        self._run_id = batch.run_id
        done = frame("metadata", (), {"status": "run_done", "run_id": batch.run_id})
        return [*super()._read(batch, seq, event), done] if "lifecycle" in self._modes else []

    def _read_child(self, namespace: Namespace, data: dict[str, Any]) -> list[bytes]:
        return []

    def _show_checkpoint(self, batch: Batch, checkpoint: Checkpoint) -> list[bytes]:
        if checkpoint.source != "update":
            return []
        stamped = msgspec.structs.replace(checkpoint, created_at=batch.timestamp)
        return self._if("state_update", (), {"state": show_snapshot(self._thread_id, stamped, self.values)})

    def _cancellation(self, run_id: str, reason: str) -> bytes:
        # The SDKs stop reconnecting after `end`, and this stream goes on.
        return frame("metadata", (), {"status": "run_cancelled", "run_id": run_id, "reason": reason})
