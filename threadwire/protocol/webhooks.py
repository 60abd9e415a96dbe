"""Where a webhook may be sent, and how it is signed."""

import base64
import contextlib
import hmac
import os
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from threadwire.protocol.errors import InvalidArgument

SECRET_PREFIX = "whsec_"

_IPV6_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Azure's host agent, which only looks public.
_WIRESERVER = ip_address("168.63.129.16")


def is_allowed(address: str, allowed_networks: Sequence[str]) -> bool:
    """Whether an IP address is on the public internet, or in a network that the operator has allowed."""
    ip = _unwrap(ip_address(address))
    if any(ip in ip_network(network) for network in allowed_networks):
        return True
    return ip.is_global and not ip.is_multicast and ip != _WIRESERVER and (ip.version == 4 or ip in _IPV6_UNICAST)


def check_url(url: str, allowed_networks: Sequence[str]) -> None:
    """Refuse what could never be delivered. A name is judged later, on the address that it then resolves to."""
    try:
        parts = urlsplit(url)
        host = parts.hostname if parts.scheme in ("http", "https") and parts.port != 0 else None
    except ValueError:
        host = None
    if not host or not url.isprintable() or " " in url:
        raise InvalidArgument("webhook must be an http or https URL")
    addresses = ("127.0.0.1", "::1") if host == "localhost" else (host,)
    with contextlib.suppress(ValueError):
        if not any(is_allowed(address, allowed_networks) for address in addresses):
            raise InvalidArgument(
                f"webhook is at a private address, {host}; an operator can allow it with THREADWIRE_WEBHOOK_NETWORKS"
            )


def new_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(os.urandom(32)).decode()


def signature_headers(secrets: Sequence[str], message_id: str, seconds: int, body: bytes) -> dict[str, str]:
    """As Standard Webhooks specifies, with a signature for each secret."""
    signed = b"%b.%d.%b" % (message_id.encode(), seconds, body)
    keys = [base64.b64decode(secret.removeprefix(SECRET_PREFIX)) for secret in secrets]
    signatures = [f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}" for key in keys]
    return {"webhook-id": message_id, "webhook-timestamp": str(seconds), "webhook-signature": " ".join(signatures)}


def _unwrap(ip: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address that packets to an IPv6 one would really reach, if there is one."""
    if isinstance(ip, IPv4Address):
        return ip
    return IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour or ip
