"""A function's parameters, as the type that describes and checks a model's arguments."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import msgspec

from threadwire.agents.context import Context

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
    # msgspec would pass over pydantic's constraints, and the tool would get what they forbid.
    needs_pydantic = any(_is_pydantic(one.hint) or _is_pydantic(one.default) for one in arguments)
    return (_model if needs_pydantic else _struct)(arguments), context_names


def _is_pydantic(part: Any) -> bool:
    """Whether it is, or as a hint holds, a `Field`, a constraint or a validator."""
    package = type(part).__module__.partition(".")[0]
    return (package in _PYDANTIC_PACKAGES and not isinstance(part, type)) or any(
        map(_is_pydantic, typing.get_args(part))
    )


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
