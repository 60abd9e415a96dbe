"""The parameters of each command, in snake_case. `read_params` accepts the camelCase spelling too."""

import functools
import re
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from threadwire.protocol.codec import convert
from threadwire.protocol.events import Cursor
from threadwire.protocol.filters import Filter, Path, Unsigned
from threadwire.protocol.ids import Name
from threadwire.protocol.runs import CancelAction, Duration, Strategy

MAX_SUBSCRIPTIONS = 256

T = TypeVar("T", bound=msgspec.Struct)


class Command(msgspec.Struct):
    id: Unsigned
    method: Name
    params: dict[str, Any] | None = None


class Closed(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """An object that the specification gives no extension fields: an unknown key is an error that names it."""


class RunStart(Closed, kw_only=True):
    assistant_id: Name | None = None
    input: Any = None
    config: dict[str, Any] | None = None
    context: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    multitask_strategy: Strategy | None = None
    idempotency_key: Name | None = None
    timeout: Duration | None = None


class RunCancel(Closed, kw_only=True):
    run_id: str | None = None
    action: CancelAction = "interrupt"


class Subscribe(Filter, frozen=True):
    since: Unsigned | None = None
    last_event_id: str | None = None

    @property
    def filter(self) -> Filter:
        return Filter(self.channels, self.namespaces, self.depth)

    @property
    def cursor(self) -> Cursor | None:
        if self.last_event_id:
            return Cursor.from_event_id(self.last_event_id)
        return None if self.since is None else Cursor(self.since)


class Unsubscribe(msgspec.Struct):
    subscription_id: str


class Reconnect(msgspec.Struct):
    run_id: str | None = None
    last_event_id: str | None = None
    subscriptions: Annotated[list[str], msgspec.Meta(max_length=MAX_SUBSCRIPTIONS)] = []


class Answer(Closed, kw_only=True):
    namespace: Path = ()
    interrupt_id: Name
    response: Any


class InputRespond(Closed, kw_only=True):
    namespace: Path = ()
    interrupt_id: Name | None = None
    response: Any = msgspec.UNSET
    responses: Annotated[list[dict[str, Any]], msgspec.Meta(max_length=1000)] = []
    update: Any = None
    goto: Any = None
    config: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    idempotency_key: Name | None = None
    strict_resume: Literal[True] = True
    """Answers are always checked against the pending interrupts."""


class InputInject(Closed, kw_only=True):
    namespace: Path = ()
    message: dict[str, Any]


class AgentGetTree(Closed, kw_only=True):
    run_id: str | None = None


class StateGet(Closed, kw_only=True):
    namespace: Path = ()
    keys: list[str] | None = None


class ListCheckpoints(Closed, kw_only=True):
    namespace: Path = ()
    limit: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 100
    before: Name | None = None


class StateFork(Closed, kw_only=True):
    checkpoint_id: Name
    input: Any = None
    config: dict[str, Any] | None = None


def read_params(params: dict[str, Any], kind: type[T]) -> T:
    spellings = _camel_spellings(kind.__struct_fields__)
    return convert({spellings.get(key, key): value for key, value in params.items()}, kind)


def snake_case(key: str) -> str:
    return re.sub(r"[A-Z]", lambda capital: "_" + capital[0].lower(), key)


def camel_case(key: str) -> str:
    return re.sub(r"_(.)", lambda letter: letter[1].upper(), key)


@functools.cache
def _camel_spellings(fields: tuple[str, ...]) -> dict[str, str]:
    return {camel_case(field): field for field in fields}
