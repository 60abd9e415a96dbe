"""JSON Schemas and validation from type hints. msgspec does the work, and leaves pydantic models to pydantic."""

from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def convert(value: Any, kind: type[T]) -> T:
    """Raises `msgspec.ValidationError`. Lax, since models often write a number as a string."""
    return msgspec.convert(value, kind, strict=False, dec_hook=_validate_model)


def json_schema(kind: Any) -> dict[str, Any]:
    """A self-contained schema whose top level is the type itself, as providers demand, rather than a `$ref`."""
    definitions: dict[str, Any] = {}

    def describe_model(model: Any) -> dict[str, Any]:
        if not hasattr(model, "model_json_schema"):
            raise NotImplementedError
        described: dict[str, Any] = model.model_json_schema()
        for name, definition in described.pop("$defs", {}).items():
            if definitions.setdefault(name, definition) != definition:
                raise TypeError(f"two different types are named {name}")
        return described

    schema = msgspec.json.schema(kind, schema_hook=describe_model)
    definitions.update(schema.pop("$defs", {}))
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        schema = {**definitions[name], **schema}
        if msgspec.json.encode(reference) not in msgspec.json.encode(definitions):
            del definitions[name]
    return {**schema, "$defs": definitions} if definitions else schema


def _validate_model(model: Any, value: Any) -> Any:
    return model.model_validate(value)
