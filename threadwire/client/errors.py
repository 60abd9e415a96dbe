"""The client's own errors, and the gateway's refusals as the classes that it raised."""

import contextlib

import msgspec

from threadwire.protocol import errors
from threadwire.protocol.errors import ThreadwireError, Unavailable

_CLASSES = {
    kind.code: kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, ThreadwireError) and "code" in vars(kind)
}


class Unreachable(Unavailable):
    """No gateway answered. A request that had been sent may or may not have taken effect."""

    retry_after = 0.0


class RunFailed(ThreadwireError):
    """The agent raised an error, ran out of time, or lost its thread."""

    code = "run_failed"

    def __init__(self, run_id: str, reason: str | None) -> None:
        super().__init__(f"the run failed: {reason}")
        self.run_id = run_id
        self.reason = reason


class _ErrorBody(msgspec.Struct):
    code: str
    message: str


def refusal(code: str, message: str, retry_after: float | None) -> ThreadwireError:
    kind = _CLASSES.get(code, ThreadwireError)
    # Constructors build a message from its parts, and this one is already whole.
    error = kind.__new__(kind, message)
    error.code, error.retry_after = code, retry_after
    return error


def http_refusal(url: str, status: int, body: bytes | bytearray, retry_after: str | None) -> ThreadwireError:
    """From a gateway's error response, or that of whatever stands in its place."""
    with contextlib.suppress(msgspec.DecodeError, UnicodeError):
        told = msgspec.json.decode(body, type=_ErrorBody)
        return refusal(told.code, told.message, float(retry_after) if retry_after and retry_after.isdecimal() else None)
    if status in (429, 502, 503, 504):
        return Unreachable(f"a proxy at {url} answered with status {status}")
    error = errors.TooLarge if status == 413 else ThreadwireError
    return error(f"{url} answered with status {status}, and not as a Threadwire gateway does")
