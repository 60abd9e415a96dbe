"""A function's parameters, as the type that describes and checks a model's arguments."""

import inspect
import typing
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple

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
        texts = (extra for extra in getattr(hint, "__metadata__", ()) if isinstance(extra, str))
        arguments.append(_Argument(name, hint, parameter.default, next(texts, notes.get(name))))
    parts = [part for one in arguments for part in (*_parts(one.hint), one.default)]
    build = _model if any(map(_needs_pydantic, parts)) else _struct
    # Each library would pass over the other's constraints, and the tool would get what they forbid.
    if build is _model and any(isinstance(part, msgspec.Meta) for part in parts):
        raise TypeError(f"tool {tool_name} is checked by pydantic, which ignores msgspec.Meta; use pydantic.Field")
    for one in arguments:
        try:
            json_schema(build([one]))
        except (TypeError, RuntimeError) as error:
            raise TypeError(
                f"tool {tool_name} cannot take {one.name}: {inspect.formatannotation(one.hint)}, as no JSON Schema "
                "could be made for it; use a simpler type, such as str, and convert it in the tool"
            ) from error
    return build(arguments), context_names


def _parts(hint: Any) -> list[Any]:
    return [hint, *(part for inner in typing.get_args(hint) for part in _parts(inner))]


def _needs_pydantic(part: Any) -> bool:
    """Whether it is a `Field`, a constraint, a validator, or a union that only pydantic can tell apart."""
    if typing.get_origin(part) in (typing.Union, UnionType):
        members = [member for member in typing.get_args(part) if member is not NoneType]
        return len(members) > 1 and any(hasattr(member, "model_json_schema") for member in members)
    return type(part).__module__.partition(".")[0] in _PYDANTIC_PACKAGES and not isinstance(part, type)


def _struct(arguments: list[_Argument]) -> type[Any]:
    fields: list[Any] = []
    for name, hint, default, description in arguments:
        kind = Annotated[hint, msgspec.Meta(description=description)] if description else hint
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
