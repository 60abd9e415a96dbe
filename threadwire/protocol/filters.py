"""Which events a subscription wants. A subscription's id spells its filter, so any gateway can restore it."""

import base64
from typing import Annotated

import msgspec

from threadwire.protocol.codec import encode
from threadwire.protocol.errors import NoSuchSubscription
from threadwire.protocol.events import MAX_SAFE_INTEGER, Namespace
from threadwire.protocol.ids import new_nonce

CHANNELS = ("values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom")

Channel = Annotated[str, msgspec.Meta(pattern=f"^({'|'.join(CHANNELS)}|custom:.+)$", max_length=300)]
Path = Annotated[tuple[Annotated[str, msgspec.Meta(max_length=1024)], ...], msgspec.Meta(max_length=64)]
Unsigned = Annotated[int, msgspec.Meta(ge=0, le=MAX_SAFE_INTEGER)]


class Filter(msgspec.Struct, frozen=True, omit_defaults=True):
    channels: Annotated[tuple[Channel, ...], msgspec.Meta(min_length=1, max_length=256)]
    namespaces: Annotated[tuple[Path, ...], msgspec.Meta(max_length=1024)] | None = None
    """Prefixes. A segment without a colon also matches `segment:<anything>`."""
    depth: Unsigned | None = None
    """How far below a prefix to go."""

    def matches(self, channel: str, namespace: Namespace) -> bool:
        if channel not in self.channels and not (channel.startswith("custom:") and "custom" in self.channels):
            return False
        if not self.namespaces:
            return self.depth is None or len(namespace) <= self.depth
        return any(self._covers(prefix, namespace) for prefix in self.namespaces)

    def _covers(self, prefix: Namespace, namespace: Namespace) -> bool:
        below = len(namespace) - len(prefix)
        if below < 0 or (self.depth is not None and below > self.depth):
            return False
        return all(wanted in (found, found.partition(":")[0]) for wanted, found in zip(prefix, namespace, strict=False))

    def new_subscription_id(self) -> str:
        return f"{new_nonce()}.{base64.urlsafe_b64encode(encode(self)).decode()}"

    @classmethod
    def from_subscription_id(cls, subscription_id: str) -> "Filter":
        try:
            return msgspec.json.decode(base64.urlsafe_b64decode(subscription_id.partition(".")[2]), type=cls)
        except (ValueError, RecursionError, msgspec.DecodeError):
            raise NoSuchSubscription(subscription_id) from None
