"""What a run was asked to do, and a run as storage describes it."""

from typing import Annotated, Any, Literal

import msgspec

from threadwire.protocol.codec import convert
from threadwire.protocol.events import Namespace

RunStatus = Literal["pending", "running", "success", "error", "timeout", "interrupted"]
Strategy = Literal["reject", "enqueue", "interrupt", "rollback", "inject"]
CancelAction = Literal["interrupt", "rollback"]
Duration = Annotated[float, msgspec.Meta(gt=0, le=366 * 86400)]

TEXT_KEYS = ("message", "prompt")
"""Where a native agent's input may have the user's text."""

_LIFECYCLE_STATUSES = {
    "pending": "started",
    "running": "running",
    "success": "completed",
    "error": "failed",
    "timeout": "failed",
    "interrupted": "interrupted",
}


class RunConfig(msgspec.Struct):
    """The fields of a run's `config` that have a fixed meaning. The specification leaves the rest open."""

    tags: list[str] = []
    recursion_limit: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] | None = None
    configurable: dict[str, Any] = {}


# LangChain's clients may send the last few.
_FIXED_CONFIG_KEYS = {*RunConfig.__struct_fields__, "metadata", "run_name", "run_id", "max_concurrency", "callbacks"}


class StateEdit(msgspec.Struct, omit_defaults=True):
    """Marks a run that only passes its `update` through a graph's reducers. It has no lifecycle and is not listed."""

    as_node: str | None = None


class RunSpec(msgspec.Struct, omit_defaults=True, kw_only=True):
    agent_id: str
    input: Any = None
    answers: dict[str, Any] = {}
    """Responses by interrupt id. A run that has some resumes the paused one."""
    update: Any = None
    goto: Any = None
    checkpoint_id: str | None = None
    """Start from this checkpoint rather than the current one."""
    edit: StateEdit | None = None
    config: dict[str, Any] = {}
    context: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    labels: dict[str, str] = {}
    """Merged into the thread's metadata."""
    options: dict[str, Any] = {}
    """What only one kind of agent or one dialect understands."""
    user: str | None = None
    """Who asked. The gateway sets it from the credential."""
    confidential: bool = False
    """Whether it has settings of the tenant's although it has a `user`."""
    output_keys: list[str] | None = None
    """The agent's, as they were when the run was accepted."""
    multitask_strategy: Strategy = "enqueue"
    on_completion: Literal["delete", "keep"] = "keep"
    webhook: str | None = None
    timeout: Duration | None = None
    delay: Duration | None = None
    min_seconds: float = 0
    """Its end is held back until this long after it was accepted."""
    trace: dict[str, str] = {}
    """The W3C trace context in which the run was accepted, if tracing is on."""

    @property
    def configurable(self) -> dict[str, Any]:
        """The agent's own settings, wherever the client put them."""
        loose = {key: value for key, value in self.config.items() if key not in _FIXED_CONFIG_KEYS}
        return loose | convert(self.config, RunConfig).configurable | self.context

    @property
    def has_tenants_settings(self) -> bool:
        """If so, the thread's user may neither read nor reuse them."""
        return self.user is None or self.confidential

    def over(self, config: dict[str, Any], context: dict[str, Any]) -> "RunSpec":
        """The run with those settings beneath its own, wherever either has put each."""
        own = self.configurable.keys() - _FIXED_CONFIG_KEYS

        def rest(lower: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in lower.items() if key not in own}

        merged = rest(config) | self.config
        if "configurable" in merged:
            merged["configurable"] = rest(config.get("configurable", {})) | self.config.get("configurable", {})
        return msgspec.structs.replace(self, config=merged, context=rest(context) | self.context)


class TreeNode(msgspec.Struct, omit_defaults=True):
    """A sub-agent of a run."""

    namespace: Namespace
    name: str
    status: str


class RunRecord(msgspec.Struct, kw_only=True):
    id: str
    thread_id: str
    status: RunStatus
    spec: RunSpec
    created_at: int
    updated_at: int
    attempts: int = 0
    retries: list[str] = []
    """Why each attempt before the last ended."""
    reason: str | None = None
    """Why the run failed or was cancelled."""
    after_seq: int = 0
    """The run's events all come after this one."""
    ended_seq: int | None = None
    checkpoint_id: str | None = None
    """The thread's checkpoint when the run ended."""
    absorbed_by: str | None = None
    """The active run that took this one's input at a step boundary, and whose fate it shares."""
    tree: list[TreeNode] = []
    discarded: bool = False
    """Whether a cancel rolled it back. Only those who were already waiting for it may still see it."""
    webhook_outcome: str | None = None

    @property
    def finished(self) -> bool:
        return self.status not in ("pending", "running")

    def as_seen_by(self, user: str | None) -> "RunRecord":
        if user is None or not self.spec.has_tenants_settings:
            return self
        shown = msgspec.structs.replace(self.spec, config={}, context={}, webhook=None)
        return msgspec.structs.replace(self, spec=shown)

    @property
    def nodes(self) -> list[TreeNode]:
        """The agent itself, then its sub-agents. None outlives the run."""
        status = _LIFECYCLE_STATUSES[self.status]
        children = [
            TreeNode(node.namespace, node.name, status)
            if self.finished and node.status in ("started", "running")
            else node
            for node in self.tree
        ]
        return [TreeNode((), self.spec.agent_id, status), *children]


def has_messages(run_input: Any) -> bool:
    return isinstance(run_input, dict) and "messages" in run_input


def is_conversation(run_input: Any) -> bool:
    """Whether it is text, a message or a list of them, rather than an object that may hold some."""
    is_message = isinstance(run_input, dict) and run_input.keys() >= {"role", "content"} and not has_messages(run_input)
    return is_message or isinstance(run_input, str | list)
