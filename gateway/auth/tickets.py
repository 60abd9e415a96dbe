"""Tickets: a pass for one thread, signed so that any gateway can check it without asking Redis."""

import base64
import hmac
import re
import time

import msgspec

from gateway.auth.passes import Pass
from threadwire.protocol.codec import encode
from threadwire.protocol.errors import Unauthenticated
from threadwire.storage.tenants.accounts import Secrets

_TICKET = re.compile(r"twt_(\d{1,9})\.([\w=-]{1,4096})\.([0-9a-f]{32})", re.ASCII)
_decode = msgspec.json.Decoder(tuple[Pass, float]).decode


def write_ticket(secrets: Secrets, admission: Pass, thread_id: str, expires_at: float) -> str:
    contents = base64.urlsafe_b64encode(encode((admission, expires_at))).decode().rstrip("=")
    return f"twt_{secrets.hour}.{contents}.{_sign(secrets.tickets[secrets.hour], thread_id, contents)}"


def read_ticket(secrets: Secrets, ticket: str, thread_id: str) -> Pass:
    match = _TICKET.fullmatch(ticket)
    secret = match and secrets.tickets.get(int(match[1]))
    if not match or not secret or not hmac.compare_digest(match[3], _sign(secret, thread_id, match[2])):
        raise Unauthenticated("this ticket is not valid for this thread; ask for a new one")
    admission, expires_at = _decode(base64.urlsafe_b64decode(match[2] + "=="))
    if expires_at <= time.time():
        raise Unauthenticated("this ticket has expired; ask for a new one")
    return admission


def _sign(secret: str, thread_id: str, contents: str) -> str:
    return hmac.digest(secret.encode(), encode([thread_id, contents]), "sha256").hex()[:32]
