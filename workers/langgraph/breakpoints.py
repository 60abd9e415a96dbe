"""Static breakpoints after a takeover. LangGraph takes going on from one as leave to pass it.

Here a run never passes a breakpoint at a checkpoint that it made itself. Only a graph's loop knows its breakpoints,
and a node may run any graph it likes, so the rule is added to the loop.
"""

from typing import Any

from langgraph._internal._constants import INTERRUPT
from langgraph.errors import GraphInterrupt
from langgraph.pregel._algo import should_interrupt
from langgraph.pregel._loop import PregelLoop

from workers.langgraph.saver import Saver

_STOPS_AFTER = "threadwire_stops_after"
"""In a checkpoint's metadata, tells that a node in `interrupt_after` led to it."""

_put_checkpoint, _first = PregelLoop._put_checkpoint, PregelLoop._first


def hold_breakpoints() -> None:
    PregelLoop._put_checkpoint = _put_marked_checkpoint  # type: ignore[method-assign]
    PregelLoop._first = _enter  # type: ignore[method-assign]


def _put_marked_checkpoint(self: PregelLoop, metadata: Any) -> None:
    watched = self.interrupt_after and metadata["source"] == "loop" and isinstance(self.checkpointer, Saver)
    if watched and should_interrupt(self.checkpoint, self.interrupt_after, self.tasks.values()):
        metadata[_STOPS_AFTER] = True
    _put_checkpoint(self, metadata)


def _enter(self: PregelLoop, **options: Any) -> set[str] | None:
    made, passed = self.checkpoint_metadata, dict(self.checkpoint["versions_seen"].get(INTERRUPT, {}))
    updated = _first(self, **options)
    # New input or a fork would have led to another checkpoint.
    goes_on = self.checkpoint_metadata is made and made.get("source") == "loop" and isinstance(self.checkpointer, Saver)
    if goes_on and made.get("run_id") == self.config["metadata"].get("run_id"):
        if _STOPS_AFTER in made:
            raise GraphInterrupt
        self.checkpoint["versions_seen"][INTERRUPT] = passed
    return updated
