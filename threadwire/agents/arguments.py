"""A function's parameters, as the type that describes and checks a model's arguments."""

import dataclasses
import inspect
import typing
from collections.abc import Callable
from datetime import datetime
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Optional

import msgspec

from threadwire.agents.context import Context
from threadwire.agents.schemas import json_schema

_REQUIRED = inspect.Parameter.empty
_PYDANTIC_PACKAGES = ("pydantic", "annotated_types")


class _Argument(NamedTuple):
    name: str
    hint: Any
    default: Any
    description: str | None


def read_signature(
    tool_name: str, function: Callable[..., Any], notes: dict[str, str | None]
) -> tuple[type[Any], list[str]]:
    """The type of the arguments that the model fills in, and the names of the parameters that take the context."""
    hints = typing.get_type_hints(function, include_extras=True)
    arguments, context_names = [], []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"tool {tool_name} cannot take {parameter}: a model passes each argument by name")
        hint = hints.get(name, Any)
        if hint in (Context, Context | None):
            context_names.append(name)
            continue
        if parameter.default is None and hint is not Any and not hasattr(hint, "__metadata__"):
            hint = Optional[hint]  # noqa: UP045
        texts = (extra for extra in getattr(hint, "__metadata__", ()) if isinstance(extra, str))
        arguments.append(_Argument(name, hint, parameter.default, next(texts, notes.get(name))))
    parts = [*_parts([one.hint for one in arguments]), *(one.default for one in arguments)]
    needs_pydantic = any(map(_needs_pydantic, parts))
    if not needs_pydantic and (kind := _describable(_struct, arguments)):
        return kind, context_names
    if needs_pydantic or any(hasattr(part, "__get_pydantic_core_schema__") for part in parts):
        # Each library would pass over the other's constraints, and the tool would get what they forbid.
        if any(isinstance(part, msgspec.Meta) for part in parts):
            raise TypeError(f"tool {tool_name} is checked by pydantic, which ignores msgspec.Meta; use pydantic.Field")
        if kind := _describable(_model, arguments):
            return kind, context_names
        build, cure = _model, "pydantic checks this tool, so use a model or a dataclass"
    else:
        build, cure = _struct, "use a simpler type, such as str, and convert it in the tool"
    one = next((one for one in arguments if not _describable(build, [one])), arguments[0])
    raise TypeError(
        f"tool {tool_name} cannot take {one.name}: {inspect.formatannotation(one.hint)}, as no JSON Schema "
        f"could be made for it; {cure}"
    )


def _describable(build: Callable[[list[_Argument]], type[Any]], arguments: list[_Argument]) -> type[Any] | None:
    """The arguments' type, if it has a JSON Schema."""
    try:
        json_schema(kind := build(arguments))
    except (TypeError, RuntimeError):
        return None
    return kind


def _parts(hints: list[Any]) -> list[Any]:
    """The hints and all that is within them, down to the fields of classes that msgspec would check."""
    parts, classes = list(hints), set()
    for part in parts:
        parts += typing.get_args(part)
        if isinstance(part, type) and _has_fields(part) and part not in classes:
            classes.add(part)
            parts += typing.get_type_hints(part, include_extras=True).values()
            parts += (field.default for field in getattr(part, "__dataclass_fields__", {}).values())
    return parts


def _has_fields(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or issubclass(kind, msgspec.Struct | dict | tuple)


def _needs_pydantic(part: Any) -> bool:
    """Whether it is a `Field`, a constraint, a validator, or a union that only pydantic can tell apart."""
    if typing.get_origin(part) in (typing.Union, UnionType):
        members = [member for member in typing.get_args(part) if member is not NoneType]
        return len(members) > 1 and any(hasattr(member, "model_json_schema") for member in members)
    if isinstance(part, type):
        return dataclasses.is_dataclass(part) and hasattr(part, "__pydantic_validator__")
    return type(part).__module__.partition(".")[0] in _PYDANTIC_PACKAGES


def _struct(arguments: list[_Argument]) -> type[Any]:
    fields: list[Any] = []
    for name, hint, default, description in arguments:
        kind = Annotated[hint, msgspec.Meta(description=description)] if description else hint
        if hint in (datetime, datetime | None):
            # msgspec names no format where the time zone may be missing, which leaves a model to guess.
            kind = Annotated[kind, msgspec.Meta(extra_json_schema={"format": "date-time"})]
        if default is _REQUIRED:
            fields.append((name, kind))
        elif isinstance(default, list | dict | set):
            fields.append((name, kind, msgspec.field(default_factory=default.copy)))
        else:
            fields.append((name, kind, default))
    return msgspec.defstruct("ToolArguments", fields, kw_only=True, forbid_unknown_fields=True)


def _model(arguments: list[_Argument]) -> type[Any]:
    import pydantic  # The tool's own module has imported it already.

    fields: dict[str, Any] = {
        name: (
            Annotated[hint, pydantic.Field(description=description)] if description else hint,
            ... if default is _REQUIRED else default,
        )
        for name, hint, default, description in arguments
    }
    config = pydantic.ConfigDict(extra="forbid", protected_namespaces=())
    return pydantic.create_model("ToolArguments", __config__=config, **fields)
