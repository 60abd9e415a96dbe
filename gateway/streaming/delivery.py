"""Turning a batch into bytes, once for all the connections that want the same."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from gateway.dialect import Dialect, method_of
from gateway.streaming.outlet import text_frame
from threadwire.protocol.codec import encode
from threadwire.protocol.events import Batch, Event
from threadwire.protocol.filters import Filter


class Presenter(Protocol):
    dialect: Dialect
    key: str | None
    """Presenters with the same key make the same bytes. One that remembers what it has presented has none."""

    def present(self, batch: Batch, seq: int, event: Event) -> bytes:
        """Bytes for the connection. A root `values` event arrives with the state, in `dialect`, as its data."""


class WebSocketPresenter:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.key: str | None = f"ws {dialect.name} {dialect.variant}"

    def present(self, batch: Batch, seq: int, event: Event) -> bytes:
        return text_frame(self.dialect.envelope(batch, seq, event, self.dialect.event_id(batch, seq, event)))


class SsePresenter:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.key: str | None = f"sse {dialect.name} {dialect.variant}"

    def present(self, batch: Batch, seq: int, event: Event) -> bytes:
        event_id = self.dialect.event_id(batch, seq, event)
        envelope = self.dialect.envelope(batch, seq, event, event_id)
        if not seq:
            return b"event: %b\ndata: %b\n\n" % (method_of(event.channel), envelope)
        return b"id: %b\nevent: %b\ndata: %b\n\n" % (event_id, method_of(event.channel), envelope)


class Audience:
    """Which events a connection wants, of all runs or of one, and in what form."""

    __slots__ = ("_filters", "_run_id", "key", "presenter")

    def __init__(self, presenter: Presenter, filters: Iterable[Filter], run_id: str | None = None) -> None:
        self.presenter = presenter
        self._filters = tuple(dict.fromkeys(filters))
        self._run_id = run_id
        self.key = presenter.key and encode([presenter.key, run_id, self._filters])

    def wants(self, event: Event) -> bool:
        return any(wanted.matches(event.channel, event.namespace) for wanted in self._filters)

    def select(self, batch: Batch, after: int = 0, states_from: int = 0) -> Iterator[tuple[int, Event]]:
        """The wanted events after `after`, but for root `values` events before `states_from`."""
        if self._run_id and batch.run_id != self._run_id:
            return
        channel, namespace, wanted = None, None, False
        for seq, event in enumerate(batch.events or (), batch.first):
            if event.channel != channel or event.namespace != namespace:
                channel, namespace, wanted = event.channel, event.namespace, self.wants(event)
            if wanted and seq > after and not (seq < states_from and event.refers_to_state):
                yield seq, event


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
