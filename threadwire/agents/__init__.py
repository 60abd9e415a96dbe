"""What agent authors use. `threadwire` offers these same names."""

from threadwire.agents.base import BaseAgent, InvokeResult
from threadwire.agents.calls import run_calls
from threadwire.agents.context import Context
from threadwire.agents.errors import AgentError, Interrupt, Interrupted, ModelError, StepLimitReached, ToolError
from threadwire.agents.events import (
    AgentFinished,
    AgentStarted,
    ContentBlock,
    Custom,
    Event,
    Nested,
    ProviderFields,
    ReasoningDelta,
    StateUpdate,
    StepBoundary,
    TextDelta,
    ToolCallDelta,
    ToolOutputDelta,
    ToolStarted,
    Usage,
)
from threadwire.agents.loop import LiteLLMAgent
from threadwire.agents.messages import Function, Message, ToolCall
from threadwire.agents.models.base import Model
from threadwire.agents.models.direct import OpenAICompatibleModel
from threadwire.agents.models.litellm import LiteLLMModel
from threadwire.agents.models.request import chat_messages
from threadwire.agents.models.scripted import ScriptedModel
from threadwire.agents.steps import Step
from threadwire.agents.subagents import AgentTool
from threadwire.agents.tools import Tool, tool

__all__ = [
    "AgentError",
    "AgentFinished",
    "AgentStarted",
    "AgentTool",
    "BaseAgent",
    "ContentBlock",
    "Context",
    "Custom",
    "Event",
    "Function",
    "Interrupt",
    "Interrupted",
    "InvokeResult",
    "LiteLLMAgent",
    "LiteLLMModel",
    "Message",
    "Model",
    "ModelError",
    "Nested",
    "OpenAICompatibleModel",
    "ProviderFields",
    "ReasoningDelta",
    "ScriptedModel",
    "StateUpdate",
    "Step",
    "StepBoundary",
    "StepLimitReached",
    "TextDelta",
    "Tool",
    "ToolCall",
    "ToolCallDelta",
    "ToolError",
    "ToolOutputDelta",
    "ToolStarted",
    "Usage",
    "chat_messages",
    "run_calls",
    "tool",
]
