"""A thread's opaque records, as one attempt reads and writes them."""

from workers.attempt import Attempt
from workers.langgraph.compression import compress, decompress
from workers.langgraph.relay import Relay

FIELDS_A_READ = 500


class Records:
    """Writes are held back until `release`, so that a run's first ones are stored together with its first checkpoint.

    An attempt that dies before then leaves nothing, and the next applies the input afresh.
    """

    def __init__(self, attempt: Attempt, relay: Relay) -> None:
        self._attempt = attempt
        self._relay = relay
        self._is_new = attempt.state.checkpoint is None
        self._known: dict[str, bytes | None] = {}
        self._held: dict[str, bytes] | None = {}

    def write(self, field: str, value: bytes) -> None:
        self._known[field] = value
        self._relay.post(self._send, field, compress(value))

    def release(self) -> None:
        held, self._held = self._held, None
        for field, value in (held or {}).items():
            self._send(field, value)

    async def read(self, fields: list[str]) -> list[bytes | None]:
        if not self._is_new:
            missing = [field for field in fields if field not in self._known]
            for start in range(0, len(missing), FIELDS_A_READ):
                wanted = missing[start : start + FIELDS_A_READ]
                reading = self._attempt.read("records", wanted)
                values = await reading if self._relay.on_loop() else self._relay.wait_for(reading)
                for field, value in zip(wanted, values, strict=True):
                    self._known.setdefault(field, value and decompress(value))
        return list(map(self._known.get, fields))

    def _send(self, field: str, value: bytes) -> None:
        if self._held is None:
            self._attempt.write("records", field, value)
        else:
            self._held[field] = value
