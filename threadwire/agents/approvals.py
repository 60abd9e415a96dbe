"""Asking a person before a tool runs. Only an answer that clearly approves lets it run."""

from typing import Any

from threadwire.agents.context import Context
from threadwire.agents.errors import ToolError


def approved_args(tool_name: str, args: dict[str, Any], ctx: Context) -> dict[str, Any]:
    """The arguments to run with. Interrupts until there is an answer, and raises `ToolError` for a refusal."""
    question = {"type": "approval", "tool": tool_name, "tool_call_id": ctx.tool_call_id, "args": args}
    answer = ctx.interrupt(question, approval=True)
    match answer:
        # An approval that carries arguments may have meant them, so it cannot approve the original ones.
        case True | "approve" | {"decision": "approve"} if not (isinstance(answer, dict) and "args" in answer):
            return args
        case {"decision": "edit", "args": dict(edited)}:
            return edited
        case {"decision": "deny", "reason": str(reason)} if reason:
            raise ToolError(f"the user denied this call: {reason}")
        case False | "deny" | {"decision": "deny"}:
            raise ToolError("the user denied this call")
        case str():
            raise ToolError(f"the user did not approve this call, and said: {answer}")
    raise ToolError("the user did not approve this call")
