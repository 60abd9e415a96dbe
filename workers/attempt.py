"""One try at a run: what a runner may read, and everything that it may write."""

import enum
import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

import msgspec

from threadwire.protocol.codec import decode, encode
from threadwire.protocol.events import Event, Namespace
from threadwire.protocol.runs import RunRecord, RunSpec, TreeNode, has_messages
from threadwire.protocol.state import Interrupt, Source, State, child_state_field
from threadwire.protocol.store import Store
from threadwire.storage import TenantStorage
from threadwire.storage.queue import AttemptWriter, Claim
from threadwire.storage.scripts import Blobs
from threadwire.storage.states import REFERENCE_MARK, StateChanges
from workers.allowance import Allowance
from workers.outbox import Outbox
from workers.store import FencedStore

Space = Literal["records", "scratch"]
"""Opaque fields that belong to a thread.

`records` last as long as it does, and are rolled back with their run. `scratch` lasts until a run that is no answer.
"""


class Stop(enum.Enum):
    CANCELLED = enum.auto()
    TIMED_OUT = enum.auto()
    HANDED_BACK = enum.auto()
    FENCED = enum.auto()


class HandBack(BaseException):
    """Raised at a step boundary of a draining worker, so that another takes the run from there."""


class Attempt:
    """Writes are queued, in order, and those made between two awaits are stored together or not at all."""

    def __init__(
        self, claim: Claim, storage: TenantStorage, writer: AttemptWriter, state: State, allowance: Allowance
    ) -> None:
        self.scope = storage.scope
        self.storage = storage
        self.thread = claim.thread
        self.run = claim.run
        self.spec = claim.run.spec
        self.input = _join_inputs(claim.carried, self.spec)
        self.interrupts = claim.interrupts
        """What the thread was paused on when this run began. `spec.answers` answers some of it."""
        self.resumed = claim.entered
        """Whether an earlier attempt saved a state, so that the input is in it already."""
        self.stop: Stop | None = None
        self.draining = False
        self.on_first_token: Callable[[], None] | None = None
        self._writer = writer
        self.note_model_call = allowance.note_model_call
        self._lease_ms = claim.lease_ms
        self._states = StateChanges(claim.thread, state)
        self._closers: dict[str, Event] = {}
        self._tree = {node.namespace: node for node in claim.run.tree}
        self.outbox = Outbox(writer, self._states)
        self.emit = self.outbox.add
        """Queue an event. In a loop, follow it with `if attempt.outbox.full: await attempt.outbox.make_room()`."""

    @property
    def state(self) -> State:
        """The newest state: the thread's at first, then whichever was last saved or checked out."""
        return self._states.state

    @property
    def store(self) -> Store:
        """The caller's long-term memory. Writes raise `Fenced` once the run is no longer ours."""
        return FencedStore(self.storage, self._renew_lease)

    @property
    def keeps_partial_output(self) -> bool:
        """Whether no other attempt will follow, so that half a message is worth keeping."""
        return self.stop not in (Stop.HANDED_BACK, Stop.FENCED)

    async def flush(self) -> None:
        """Return once everything so far is stored. Raises `Fenced` if the run is no longer ours."""
        await self.outbox.flush()

    def step_boundary(self) -> None:
        """Call where another attempt could go on from what is saved."""
        if self.draining:
            self.stop = self.stop or Stop.HANDED_BACK
            raise HandBack

    def save(
        self,
        messages: list[bytes] | None,
        values: dict[str, bytes],
        source: Source,
        *,
        quiet: bool = False,
        **fields: Any,
    ) -> None:
        """Make a checkpoint of the whole state, as JSON, and announce it. Only what has changed is written.

        `fields` are those of `Checkpoint`; by default it gets a new id and follows `state`. A `quiet` one has no
        `values` event.
        """
        envelope, snapshot = self._states.add(messages, values, source, run_id=self.run.id, **fields)
        if quiet:
            # Readers learn of the rest from the `values` event, which this one lacks.
            plans = {"next": fields.get("next", []), "tasks": fields.get("tasks", [])}
            envelope = Event.of("checkpoints", decode(envelope.data) | plans)
        self.emit(envelope)
        if not quiet:
            self.outbox.set(values_event=self.emit(snapshot))

    async def check_out(self, checkpoint_id: str) -> None:
        """Make an earlier checkpoint `state`. The thread moves there with the next `save`."""
        self._states.branch_from(await self.storage.threads.state_at(self.thread.id, checkpoint_id))

    def write(self, space: Space, field: str, value: bytes) -> None:
        """An empty value deletes the field."""
        self.outbox.merge(space, {})[field] = value

    async def read(self, space: Space, fields: list[str]) -> list[bytes | None]:
        """What is stored; `flush` first to see this attempt's own writes."""
        return await self._writer.read(space, fields)

    def count_usage(self, model: str, input_tokens: int, output_tokens: int) -> None:
        amounts = {"tokens": input_tokens + output_tokens, f"in:{model}": input_tokens, f"out:{model}": output_tokens}
        self.outbox.merge("usage", Counter()).update(amounts)
        self.note_model_call()

    async def take_injected(self) -> list[Any]:
        """Take the messages that were sent during the run. `save` them before the next await."""
        await self.flush()
        # A run with settings of its own waits its turn, so that they take effect.
        runs = list(itertools.takewhile(self._has_same_settings, await self._writer.injected()))
        if runs:
            self.outbox.merge("absorbed", []).extend(run.id for run in runs)
        return [message for run in runs for message in _listed(run.spec.input["messages"])]

    def announce_child(self, namespace: Namespace, name: str, status: str, **details: Any) -> None:
        """A sub-agent's lifecycle event; `details` may give `cause` or `error`."""
        self._tree[namespace] = TreeNode(namespace, name, status)
        self.outbox.set(tree=self._tree)
        self.emit(Event.of("lifecycle", {"event": status, "graphName": name, **details}, namespace))

    def save_child(self, namespace: Namespace, values: bytes) -> None:
        """A sub-agent's whole state, as a JSON object. It is kept in `scratch` under `child_state_field`."""
        self.write("scratch", child_state_field(namespace), values)
        self.emit_referring("values", values, namespace)

    def refer(self, messages: list[bytes]) -> msgspec.Raw:
        """A list of messages for `save_child` or `emit_referring`, without a copy of the thread's history in it."""
        return msgspec.Raw(self._states.refer(messages))

    def emit_referring(self, channel: str, data: bytes, namespace: Namespace, node: str = "") -> None:
        self.emit(Event(channel, namespace, msgspec.Raw(data), node, refers_to_messages=REFERENCE_MARK in data))

    def note_output(self) -> None:
        """Call as each block of the agent's own messages begins."""
        if self.on_first_token:
            self.on_first_token()
            self.on_first_token = None

    def leave_closer(self, message_id: str, closer: Event | None) -> None:
        """Set or withdraw the event that ends a message if the attempt ends first."""
        if closer:
            self._closers[message_id] = closer
        else:
            del self._closers[message_id]
        self.outbox.set(closers=self._closers)

    async def finish(self, status: str, reason: str | None = None, interrupts: list[Interrupt] | None = None) -> None:
        """For the worker: end the run, or the attempt if `status` is "released", along with all that is queued."""
        self.outbox.set(status=status, reason=reason)
        if interrupts is not None:
            self.outbox.set(
                interrupt_ids=[interrupt.id for interrupt in interrupts],
                interrupts=Blobs(encode(msgspec.structs.replace(interrupt, seq=0)) for interrupt in interrupts),
                interrupt_events=Blobs(encode(interrupt.request()) for interrupt in interrupts),
            )
        await self.flush()

    async def _renew_lease(self) -> int:
        self.outbox.set(lease_ms=self._lease_ms)
        await self.flush()
        return self._lease_ms

    def _has_same_settings(self, run: RunRecord) -> bool:
        other = run.spec
        return (
            other.user == self.spec.user
            and other.config in ({}, self.spec.config)
            and other.context in ({}, self.spec.context)
        )


def _join_inputs(carried: list[RunSpec], spec: RunSpec) -> Any:
    """The run's input, after the messages of the runs that it displaced."""
    earlier = [
        message for other in carried if has_messages(other.input) for message in _listed(other.input["messages"])
    ]
    if not earlier or not isinstance(spec.input, dict | None):
        return spec.input
    own = spec.input or {}
    return {**own, "messages": [*earlier, *_listed(own.get("messages", []))]}


def _listed(messages: Any) -> list[Any]:
    return messages if isinstance(messages, list) else [messages]
