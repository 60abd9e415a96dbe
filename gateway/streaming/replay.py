"""Where a subscription begins, and what it is told first. No I/O."""

from dataclasses import dataclass, field

from threadwire.protocol.events import Batch, Cursor, Event
from threadwire.storage.log import Page

GAP = "threadwire.gap"


@dataclass(slots=True)
class Opening:
    start: Cursor
    """The log is replayed from here."""
    states_from: int = 0
    """Root `values` events before this one are out of date, and skipped."""
    missed: int = 0
    """How many events the subscriber can no longer have. If any, it is told all that follows, whatever its filter."""
    events: list[Event] = field(default_factory=list)
    """Made up from the thread's state, and sent before the replay."""


def plan_opening(page: Page, cursor: Cursor | None) -> Opening:
    """`page` was read, with state, from `cursor`."""
    if cursor:
        return Opening(cursor) if page.covers(cursor) else plan_gap(page, cursor)
    start = Cursor(page.run_from)
    if not page.covers(start):
        if page.active or page.batches:
            return plan_gap(page, start)
        # The newest run is long over. A subscriber that has seen nothing has missed nothing.
        return Opening(page.end, events=_status(page, page.head, with_lifecycle=bool(page.interrupts)))
    # The current state keeps its place if that is within the run, and so before the terminal event.
    in_place = page.values_seq > page.run_from and (page.active or page.values_seq < page.ended_seq)
    if in_place:
        return Opening(start, states_from=page.values_seq, events=_questions(page, start.seq))
    return Opening(start, states_from=page.head + 1, events=_status(page, start.seq, with_lifecycle=False))


def plan_gap(page: Page, lost: Cursor) -> Opening:
    start = page.end
    if page.active and page.batches:
        # Go back as far as the current state, so that a message in progress is whole if it can be.
        start = Cursor(max(page.values_seq, page.batches[0].first - 1))
    missed = max(start.seq - lost.seq, 1)
    notice = Event.custom(GAP, {"after": lost.seq, "resumesAfter": start.seq, "missedEvents": missed})
    return Opening(start, missed=missed, events=[notice, *_status(page, start.seq, with_lifecycle=True)])


def made_up_batch(page: Page, events: list[Event]) -> Batch:
    return Batch(0, 0, page.timestamp, "", "", page.generation, "", page.run_id, [], False, events)


def _status(page: Page, replayed_after: int, *, with_lifecycle: bool) -> list[Event]:
    events = [Event.of("values", page.checkpoint)] if page.checkpoint else []
    events += _questions(page, replayed_after)
    lifecycle = {"event": "running", "graphName": page.agent_id} if page.active else page.lifecycle
    return [*events, Event.of("lifecycle", lifecycle)] if with_lifecycle and lifecycle else events


def _questions(page: Page, replayed_after: int) -> list[Event]:
    pending = sorted(page.interrupts, key=lambda interrupt: interrupt.seq)
    return [interrupt.request() for interrupt in pending if interrupt.seq <= replayed_after]
