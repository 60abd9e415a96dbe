"""What a client is told when something goes wrong. The unexpected stays in the log, under an id that both get."""

import logging
import math

from starlette.responses import Response

from gateway.request_ids import request_id
from threadwire.protocol.codec import encode
from threadwire.protocol.errors import ThreadwireError, Unauthenticated

logger = logging.getLogger(__name__)


def make_public(error: Exception) -> ThreadwireError:
    if isinstance(error, ThreadwireError):
        return error
    logger.error("Request %s failed", request_id.get(), exc_info=error)
    return ThreadwireError(f"the gateway failed; its log has the details under request {request_id.get()}")


def error_response(error: ThreadwireError) -> Response:
    headers = {"retry-after": str(math.ceil(error.retry_after))} if error.retry_after else {}
    if isinstance(error, Unauthenticated):
        headers["www-authenticate"] = "Bearer"
    return error_body(error.status, error.code, str(error), headers)


def error_body(status: int, code: str, message: str, headers: dict[str, str]) -> Response:
    # `detail` is where FastAPI's clients look.
    return Response(encode({"code": code, "message": message, "detail": message}), status, headers, "application/json")
