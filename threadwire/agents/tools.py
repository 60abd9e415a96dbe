"""`@tool`: a function that a model can call, described and checked by its type hints and docstring."""

import asyncio
import contextvars
import functools
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, overload

import msgspec

from threadwire.agents.arguments import read_signature
from threadwire.agents.context import Context
from threadwire.agents.errors import ToolError
from threadwire.agents.schemas import convert, json_schema

MAX_THREADS = 4096
"""For each sync tool. Threads start on demand and are reused, so only calls that overlap cost one each."""

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Tool(ABC):
    """Extend this for a tool whose schema does not come from a Python function."""

    def __init__(self, name: str, description: str, parameters: dict[str, Any], *, approval: bool = False) -> None:
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name!r} cannot name a tool: use up to 64 letters, digits, '_' and '-'")
        self.name = name
        self.description = description
        self.parameters = parameters
        self.approval = approval

    @property
    def spec(self) -> dict[str, Any]:
        """The tool as a chat-completion request lists it."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    async def prepare(self) -> None:  # noqa: B027
        """Do slow set-up, as part of the agent's."""

    def validate(self, args: dict[str, Any]) -> dict[str, Any]:
        """Turn a call's arguments into those for `run()`, or raise `ToolError`."""
        return args

    @abstractmethod
    async def run(self, args: dict[str, Any], ctx: Context) -> Any: ...


class FunctionTool(Tool):
    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        approval: bool = False,
    ) -> None:
        import docstring_parser  # Here, because every process imports this module and few define tools.

        if not hasattr(function, "__name__"):
            raise TypeError(
                f"a tool is made from a function or a method, not from a {type(function).__name__}; "
                "wrap it in a function whose parameters are those for the model"
            )
        name = name or function.__name__
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"tool {name} must return its result; stream progress with ctx.output()")
        docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        notes = {parameter.arg_name: parameter.description for parameter in docstring.params}
        self.function = function
        self._arguments, self._context_names = read_signature(name, function, notes)
        self._threads = None if inspect.iscoroutinefunction(function) else ThreadPoolExecutor(MAX_THREADS, name)
        parameters = json_schema(self._arguments)
        del parameters["title"]
        _give_arrays_items(parameters)
        super().__init__(name, description or (docstring.description or "").strip(), parameters, approval=approval)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool":
        """On a method, it is bound as the method would be."""
        if instance is None or "self" not in self.parameters["properties"]:
            return self
        method = self.function.__get__(instance, owner)
        return FunctionTool(method, name=self.name, description=self.description, approval=self.approval)

    def validate(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            valid = convert(args, self._arguments)
        except msgspec.ValidationError as error:
            raise ToolError(f"invalid arguments: {error}") from None
        return msgspec.structs.asdict(valid) if isinstance(valid, msgspec.Struct) else dict(valid)

    async def run(self, args: dict[str, Any], ctx: Context) -> Any:
        call = functools.partial(self.function, **args, **dict.fromkeys(self._context_names, ctx))
        if self._threads is None:
            return await call()
        result = await asyncio.get_running_loop().run_in_executor(self._threads, contextvars.copy_context().run, call)
        # A plain decorator around an async function looks sync, and returns the coroutine.
        return await result if inspect.isawaitable(result) else result


def _give_arrays_items(schema: Any) -> None:
    """OpenAI refuses an array whose `items` is no schema, as for a bare `list` or a tuple."""
    if isinstance(schema, dict):
        if schema.get("type") == "array" and not isinstance(schema.get("items"), dict):
            schema["items"] = {}
        schema = [value for key, value in schema.items() if key not in ("default", "const", "enum", "examples")]
    for inner in schema if isinstance(schema, list) else ():
        _give_arrays_items(inner)


@overload
def tool(function: Callable[..., Any], /, **options: Any) -> FunctionTool: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, approval: bool = False
) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a function a tool. With `approval=True`, each call waits for a person's answer before it runs.

    A parameter annotated `Context` receives the run's context and is hidden from the model.
    """
    return functools.partial(FunctionTool, **options) if function is None else FunctionTool(function, **options)
