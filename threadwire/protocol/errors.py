"""Errors that reach a client or an operator. Each message says what went wrong and what to do next."""


class SetupError(Exception):
    """A process cannot start. The command line prints the message without a traceback."""


class ThreadwireError(Exception):
    """A refused request: `status` and `code` describe it over REST, `command_code` in reply to a command."""

    status = 500
    code = "internal_error"
    command_code = "unknown_error"
    retry_after: float | None = None
    """Seconds after which the same request may succeed, where waiting helps."""


class InvalidArgument(ThreadwireError):
    status = 422
    code = command_code = "invalid_argument"


class TooLarge(InvalidArgument):
    status = 413
    code = "too_large"


class UnknownCommand(InvalidArgument):
    code = command_code = "unknown_command"


class NotSupported(InvalidArgument):
    code = command_code = "not_supported"


class Unauthenticated(ThreadwireError):
    status = 401
    code = "unauthenticated"
    command_code = "permission_denied"


class PermissionDenied(ThreadwireError):
    status = 403
    code = command_code = "permission_denied"


class NotFound(ThreadwireError):
    status = 404
    code = "not_found"
    command_code = "invalid_argument"
    noun = "resource"

    def __init__(self, name: object) -> None:
        super().__init__(f"there is no {self.noun} {name!r:.200}")


class NoSuchAgent(NotFound):
    code = "no_such_agent"
    noun = "agent"


class NoSuchAssistant(NotFound):
    code = "no_such_assistant"
    noun = "assistant"


class NoSuchCron(NotFound):
    code = "no_such_cron"
    noun = "cron"


class NoSuchThread(NotFound):
    code = "no_such_thread"
    noun = "thread"


class NoSuchRun(NotFound):
    code = command_code = "no_such_run"
    noun = "run"


class NoRunsYet(NoSuchRun):
    def __init__(self, thread_id: str) -> None:
        ThreadwireError.__init__(self, f"thread {thread_id} has had no run")


class NoSuchItem(NotFound):
    code = "no_such_item"
    noun = "item"


class NoSuchCheckpoint(NotFound):
    code = command_code = "no_such_checkpoint"
    noun = "checkpoint"


class NoSuchNamespace(NotFound):
    code = command_code = "no_such_namespace"
    noun = "namespace"


class NoSuchInterrupt(NotFound):
    code = command_code = "no_such_interrupt"
    noun = "unanswered interrupt"


class NoSuchSubscription(NotFound):
    code = command_code = "no_such_subscription"
    noun = "subscription"


class NoSuchTenant(NotFound):
    code = "no_such_tenant"
    noun = "tenant"


class NoSuchKey(NotFound):
    code = "no_such_key"
    noun = "API key"


class Conflict(ThreadwireError):
    status = 409
    code = "conflict"
    command_code = "invalid_argument"


class OverQuota(ThreadwireError):
    status = 429
    code = "over_quota"
    command_code = "permission_denied"

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unavailable(ThreadwireError):
    """Redis cannot be reached. A write may or may not have happened: repeat it with an idempotency key."""

    status = 503
    code = "unavailable"
    retry_after = 1.0

    def __init__(self, message: str = "storage is unavailable; try again shortly") -> None:
        super().__init__(message)


class ShuttingDown(Unavailable):
    def __init__(self) -> None:
        super().__init__("this gateway is shutting down; runs go on, so reconnect")


class StorageFull(ThreadwireError):
    status = 507
    code = "storage_full"

    def __init__(self) -> None:
        super().__init__("storage is full, so new work is refused; delete threads or give Redis more memory")
