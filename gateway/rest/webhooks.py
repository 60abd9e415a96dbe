"""The secret with which a tenant verifies its webhooks."""

import msgspec

from gateway.auth.gate import Access
from gateway.routing import Call, Routes
from threadwire.protocol.errors import PermissionDenied

routes = Routes()


class WebhookSecret(msgspec.Struct):
    secret: str


# Whoever reads the secret can sign, so a read-only key may not.
@routes.add("GET /webhooks/secret", Access.WRITE)
async def get_webhook_secret(call: Call) -> WebhookSecret:
    """Get the secret that signs this tenant's webhooks."""
    return await _secret(call, rotate=False)


@routes.add("POST /webhooks/secret", Access.WRITE)
async def rotate_webhook_secret(call: Call) -> WebhookSecret:
    """Replace the secret. For a day, webhooks carry a signature by the old one too."""
    return await _secret(call, rotate=True)


async def _secret(call: Call, rotate: bool) -> WebhookSecret:
    if call.data.scope.user is not None:
        raise PermissionDenied("the webhook secret is the tenant's; ask with a key that acts for no user")
    return WebhookSecret((await call.data.webhooks.secrets(rotate=rotate))[0])
