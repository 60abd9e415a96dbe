"""LangGraph's serialisation, restricted so that reading a record cannot run arbitrary code."""

import dataclasses
import enum
import sys
from typing import Any, cast

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer, _create_msgpack_ext_hook
from pydantic import BaseModel, v1

from workers.runner import RunFailure


class _DataClasses:
    """What may be rebuilt besides LangGraph's own safe types. By default it would import and call any name."""

    def __contains__(self, name: tuple[str, str]) -> bool:
        found = getattr(sys.modules.get(name[0]), name[1], None)
        if not isinstance(found, type):
            return False
        is_named_tuple = issubclass(found, tuple) and hasattr(found, "_fields")
        return (
            is_named_tuple or dataclasses.is_dataclass(found) or issubclass(found, BaseModel | v1.BaseModel | enum.Enum)
        )


SERDE = JsonPlusSerializer(__unpack_ext_hook__=_create_msgpack_ext_hook(cast(Any, _DataClasses())))


def dump(value: Any) -> bytes:
    try:
        # In a list, None and bytes need no format of their own.
        return SERDE.dumps_typed([value])[1]
    except TypeError as error:
        raise RunFailure(f"the graph's state holds a value that cannot be saved: {error}") from error


def load(blob: bytes) -> Any:
    return SERDE.loads_typed(("msgpack", blob))[0]
