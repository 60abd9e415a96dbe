"""What a graph is told about its run. Where it runs and for whom come from the server, never from the request."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel, ValidationError

from threadwire.protocol.codec import convert
from threadwire.protocol.errors import InvalidArgument
from workers.attempt import Attempt

_RESERVED_PREFIXES = ("__", "langgraph_", "threadwire_")
_RESERVED_KEYS = {"thread_id", "run_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map"}
_PASSED_ON = {"tags": list[str], "recursion_limit": int, "max_concurrency": int, "run_name": str}


@dataclasses.dataclass(frozen=True, slots=True)
class User:
    """The caller, in the shape of LangGraph's `BaseUser`."""

    identity: str
    display_name: str
    is_authenticated: bool = True
    permissions: Sequence[str] = ()

    def __getitem__(self, key: str) -> Any:
        return dataclasses.asdict(self)[key]

    def __contains__(self, key: str) -> bool:
        return key in dataclasses.asdict(self)

    def __iter__(self) -> Iterator[str]:
        return iter(dataclasses.asdict(self))

    def get(self, key: str, default: Any = None) -> Any:
        return dataclasses.asdict(self).get(key, default)


def labels(attempt: Attempt) -> dict[str, Any]:
    agent_id = attempt.spec.agent_id
    return {"graph_id": agent_id, "assistant_id": agent_id, **attempt.spec.labels}


def run_config(attempt: Attempt) -> RunnableConfig:
    spec = attempt.spec
    given = {key: value for key, value in spec.config.items() if value is not None}
    if given.pop("callbacks", None):
        raise InvalidArgument("config.callbacks cannot be set by a client")
    config: Any = {key: convert(given.pop(key), kind) for key, kind in _PASSED_ON.items() if key in given}
    metadata = attempt.thread.metadata | convert(given.pop("metadata", {}), dict[str, Any]) | spec.metadata
    configurable = given.pop("configurable", {})
    identity = {**labels(attempt), "thread_id": attempt.thread.id, "run_id": attempt.run.id}
    config["metadata"] = _unreserved(metadata) | identity
    # LangGraph reads any other key of a config as configurable.
    config["configurable"] = _unreserved(given | configurable | spec.context) | identity
    config["configurable"]["threadwire_tenant"] = attempt.scope.tenant
    if spec.user is not None:
        config["configurable"] |= {
            "langgraph_auth_user": User(spec.user, spec.user),
            "langgraph_auth_user_id": spec.user,
        }
    return config  # type: ignore[no-any-return]


def run_context(attempt: Attempt, schema: Any) -> Any:
    """`context`, and `configurable` as older clients spell it, as an instance of the graph's context schema."""
    given = _unreserved(attempt.spec.configurable) | attempt.spec.context
    if schema is None:
        return given or None
    try:
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            return schema(**given)
        if isinstance(schema, type) and dataclasses.is_dataclass(schema):
            return schema(
                **{field.name: given[field.name] for field in dataclasses.fields(schema) if field.name in given}
            )
    except (TypeError, ValueError) as error:
        if not attempt.spec.context:
            # LangGraph runs a graph without the context that it declares.
            return None
        raise InvalidArgument(f"context does not fit the graph's schema: {_without_values(error)}") from None
    return given


def _without_values(error: Exception) -> str:
    """Pydantic quotes its input, which the reader of a run's `reason` may have no right to see."""
    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())


def _unreserved(given: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in given.items()
        if key not in _RESERVED_KEYS and not key.startswith(_RESERVED_PREFIXES)
    }
