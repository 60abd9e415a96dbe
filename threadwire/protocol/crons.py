"""A cron: a run that starts on a schedule."""

import math
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from cronsim import CronSim, CronSimError

from threadwire.protocol.errors import InvalidArgument
from threadwire.protocol.runs import RunSpec


class Cron(msgspec.Struct, kw_only=True):
    id: str
    schedule: str
    timezone: str | None = None
    enabled: bool = True
    ends_at: int | None = None
    due_at: int | None = None
    """The next tick, or None if there will be none."""
    spec: RunSpec
    """Checked and ready to start, but for a saved assistant's settings, which are read at each tick."""
    assistant_id: str | None = None
    """Set for a saved assistant."""
    thread_id: str | None = None
    thread_generation: str | None = None
    request: dict[str, Any]
    """What the client asked for, to show it again and to change it."""
    last_refusal: str | None = None
    """Why the latest tick started no run."""
    owner: str | None = None
    created_at: int
    updated_at: int

    def tick_after(self, milliseconds: int) -> int | None:
        try:
            zone = ZoneInfo(self.timezone or "UTC")
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InvalidArgument(f"timezone must be a name such as Europe/Oslo, not {self.timezone!r:.80}") from None
        try:
            ticks = CronSim(self.schedule, datetime.fromtimestamp(milliseconds // 1000, zone))
        except CronSimError as error:
            raise InvalidArgument(f"schedule is not a cron expression: {str(error).lower()}") from None
        # In the hour that a change of clocks repeats, the first tick offered may lie in the past.
        due_at = next((at for tick in ticks if (at := round(tick.timestamp() * 1000)) > milliseconds), None)
        return due_at if self.enabled and due_at and due_at <= (self.ends_at or math.inf) else None
