"""JWTs, signed with a shared secret or with one of an OIDC provider's published keys."""

import contextlib
import hashlib
import logging
import time
from typing import Any

import aiohttp
import jwt
import msgspec
from cachetools import FIFOCache

from gateway.auth.passes import Pass
from threadwire.protocol.errors import InvalidArgument, SetupError, Unauthenticated, Unavailable
from threadwire.protocol.ids import DEFAULT_TENANT, Scope
from threadwire.protocol.tenants import parse_name
from threadwire.settings import Settings
from threadwire.storage.flights import Flights

logger = logging.getLogger(__name__)

TOKENS_KEPT = 50_000
MIN_SECRET_BYTES = 32
CLOCK_SKEW_SECONDS = 30
FETCH_SECONDS = 5
KEYS_FRESH_SECONDS = 300
# A token that names an unknown key prompts a fetch, but no sooner than this after the last one.
KEYS_REST_SECONDS = 3
LATEST_EXPIRY = 1e11

_SECRET_ALGORITHMS = ("HS256", "HS384", "HS512")


class _Discovery(msgspec.Struct):
    jwks_uri: str


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


class TokenReader:
    def __init__(self, settings: Settings) -> None:
        if not settings.jwt_issuer or not settings.jwt_audience:
            raise SetupError("JWTs need both THREADWIRE_JWT_ISSUER and THREADWIRE_JWT_AUDIENCE")
        if settings.jwt_secret and settings.jwt_jwks_url:
            raise SetupError("set THREADWIRE_JWT_SECRET or THREADWIRE_JWT_JWKS_URL, not both")
        if settings.jwt_secret and len(settings.jwt_secret.encode()) < MIN_SECRET_BYTES:
            raise SetupError(f"THREADWIRE_JWT_SECRET must be at least {MIN_SECRET_BYTES} bytes long")
        keys_at = settings.jwt_jwks_url or settings.jwt_issuer
        if not settings.jwt_secret and not keys_at.startswith(("https://", "http://")):
            raise SetupError(f"cannot fetch keys from {keys_at!r}; set THREADWIRE_JWT_JWKS_URL to a URL")
        self._settings = settings
        self._discovery_url = settings.jwt_issuer.rstrip("/") + "/.well-known/openid-configuration"
        self._verified: FIFOCache[bytes, Pass] = FIFOCache(TOKENS_KEPT)
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched_at = float("-inf")
        self._fetches: Flights[None] = Flights()

    async def read(self, token: str) -> Pass:
        """The caller checks `expires_at`."""
        digest = hashlib.sha256(token.encode()).digest()
        if not (admission := self._verified.get(digest)):
            try:
                admission = self._verified[digest] = self._pass_of(await self._verify(token))
            except (jwt.PyJWTError, InvalidArgument, ValueError, OverflowError, TypeError, RecursionError) as error:
                raise Unauthenticated(f"this token is not valid: {str(error)!a:.200}") from None
        return admission

    async def refresh(self) -> None:
        """Call it now and then, so that a key that the provider withdraws stops working."""
        if not self._settings.jwt_secret and time.monotonic() - self._fetched_at > KEYS_FRESH_SECONDS:
            await self._fetches.share(None, self._fetch)

    async def _verify(self, token: str) -> dict[str, Any]:
        settings = self._settings
        key = settings.jwt_secret or await self._find_key(jwt.get_unverified_header(token).get("kid"))
        return jwt.decode(
            token,
            key,
            # The key decides the algorithm, never the token.
            algorithms=_SECRET_ALGORITHMS if isinstance(key, str) else [key.algorithm_name],
            issuer=settings.jwt_issuer,
            audience=settings.jwt_audience,
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "iss", "aud"], "verify_sub": False},
        )

    def _pass_of(self, claims: dict[str, Any]) -> Pass:
        tenant_claim = self._settings.jwt_tenant_claim
        tenant = _claim(claims, tenant_claim) if tenant_claim else DEFAULT_TENANT
        scope = Scope(tenant, _claim(claims, self._settings.jwt_user_claim))
        return Pass(scope, "full", "token", expires_at=min(float(claims["exp"]), LATEST_EXPIRY))

    async def _find_key(self, key_id: str | None) -> jwt.PyJWK:
        if key_id not in self._keys and time.monotonic() - self._fetched_at > KEYS_REST_SECONDS:
            await self._fetches.share(None, self._fetch)
        if not self._keys:
            raise Unavailable("the identity provider's keys cannot be fetched; try again shortly")
        if key_id not in self._keys:
            raise Unauthenticated("this token was not signed with a key of the identity provider")
        return self._keys[key_id]

    async def _fetch(self) -> None:
        """After a failure, the keys at hand stay in use."""
        try:
            timeout = aiohttp.ClientTimeout(total=FETCH_SECONDS)
            async with aiohttp.ClientSession(timeout=timeout, raise_for_status=True) as http:
                if not (url := self._settings.jwt_jwks_url):
                    async with http.get(self._discovery_url) as response:
                        url = msgspec.json.decode(await response.read(), type=_Discovery).jwks_uri
                async with http.get(url) as response:
                    keys = _signing_keys(msgspec.json.decode(await response.read(), type=_KeySet))
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError, UnicodeError) as error:
            logger.warning("Could not fetch the identity provider's keys: %s", str(error) or "no answer")
        else:
            if any(key_id not in keys or keys[key_id].key != key.key for key_id, key in self._keys.items()):
                self._verified.clear()
            self._keys = keys
        finally:
            self._fetched_at = time.monotonic()


def _signing_keys(published: _KeySet) -> dict[str | None, jwt.PyJWK]:
    keys: dict[str | None, jwt.PyJWK] = {}
    for entry in published.keys:
        # A symmetric key that is published would let anyone sign.
        if entry.get("use", "sig") == "sig" and entry.get("kty") != "oct":
            # One key that cannot be read must not cost the others.
            with contextlib.suppress(jwt.PyJWTError, ValueError, TypeError):
                keys[entry.get("kid")] = jwt.PyJWK(entry)
    if len(keys) == 1:
        keys[None] = next(iter(keys.values()))
    return keys


def _claim(claims: dict[str, Any], name: str) -> str:
    """A claim by its whole name, which may be a URL, or else by a dotted path."""
    value: Any = claims
    for step in [name] if name in claims else name.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return parse_name(str(value) if type(value) is int else value, f"its claim {name}")
