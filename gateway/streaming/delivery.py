"""Turning a batch into bytes, once for all the connections that want the same."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import msgspec

from gateway.dialect import Dialect, method_of
from gateway.streaming.outlet import text_frame
from threadwire.protocol.codec import encode
from threadwire.protocol.events import Batch, Event, Namespace
from threadwire.protocol.filters import Filter


class Presenter(Protocol):
    dialect: Dialect
    key: str | None
    """Presenters with the same key make the same bytes. One that remembers what it has presented has none."""

    def present(self, batch: Batch, seq: int, event: Event) -> bytes:
        """An entry's events, from `seq` on. A root `values` event arrives with the state, in `dialect`, as its data."""


class WebSocketPresenter:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.key: str | None = f"ws {dialect.name} {dialect.variant}"

    def present(self, batch: Batch, seq: int, event: Event) -> bytes:
        event_ids = self.dialect.event_ids(batch, seq, event)
        return b"".join(map(text_frame, self.dialect.envelopes(batch, seq, event, event_ids)))


class SsePresenter:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.key: str | None = f"sse {dialect.name} {dialect.variant}"

    def present(self, batch: Batch, seq: int, event: Event) -> bytes:
        event_ids, method = self.dialect.event_ids(batch, seq, event), method_of(event.channel)
        envelopes = self.dialect.envelopes(batch, seq, event, event_ids)
        if not seq:
            return b"event: %b\ndata: %b\n\n" % (method, envelopes[0])
        numbered = zip(event_ids, envelopes, strict=True)
        return b"".join([b"id: %b\nevent: %b\ndata: %b\n\n" % (name, method, data) for name, data in numbered])


class Audience:
    """Which events a connection wants, of all runs or of one, and in what form."""

    __slots__ = ("_filters", "_last_route", "_last_wanted", "_run_id", "key", "presenter")

    def __init__(self, presenter: Presenter, filters: Iterable[Filter], run_id: str | None = None) -> None:
        self.presenter = presenter
        self._filters = tuple(dict.fromkeys(filters))
        self._run_id = run_id
        self._last_route: tuple[str, Namespace] | None = None
        self._last_wanted = False
        self.key = presenter.key and encode([presenter.key, run_id, self._filters])

    def wants(self, event: Event) -> bool:
        # Tokens come in long runs with the same answer.
        if (route := (event.channel, event.namespace)) != self._last_route:
            self._last_route, self._last_wanted = route, any(wanted.matches(*route) for wanted in self._filters)
        return self._last_wanted

    def select(self, batch: Batch, after: int = 0, states_from: int = 0) -> Iterator[tuple[int, Event]]:
        """The wanted events after `after`, but for root `values` events before `states_from`."""
        if self._run_id and batch.run_id != self._run_id:
            return
        for seq, event in batch.numbered():
            if not self.wants(event) or (seq < states_from and event.refers_to_state):
                continue
            if seq > after:
                yield seq, event
            elif event.pieces and (rest := event.pieces[after + 1 - seq :]):
                yield after + 1, msgspec.structs.replace(event, pieces=rest)


class Delivery:
    __slots__ = ("_referring", "_rendered", "batch", "end")

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.end = batch.end
        self._referring = [
            event
            for event in batch.events or ()
            if event.refers_to_messages or (event.channel == "values" and not event.namespace)
        ]
        self._rendered: dict[object, bytes] = {}

    def needs_expanding(self, audience: Audience) -> bool:
        return bool(self._referring) and any(map(audience.wants, self._referring))

    def render(self, audience: Audience) -> bytes:
        """The whole batch, for an audience that needs no state expanded."""
        if (rendered := self._rendered.get(audience.key)) is None:
            present, batch = audience.presenter.present, self.batch
            rendered = b"".join([present(batch, seq, event) for seq, event in audience.select(batch)])
            if audience.key:
                self._rendered[audience.key] = rendered
        return rendered
