"""Every setting, with its default. Each is also the environment variable `THREADWIRE_<NAME>`."""

import ipaddress
import os
import re
import typing
from typing import Annotated, Any, Literal
from urllib.parse import quote

import msgspec

from threadwire.protocol.errors import SetupError

PREFIX = "THREADWIRE_"
MEGABYTE = 1 << 20

_LOGIN = re.compile(r"://(?:([^:/@]*)[^/@]*@)?")

Count = Annotated[int, msgspec.Meta(ge=1)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    # Redis
    redis_url: str = "redis://127.0.0.1:6379"
    # Takes the place of any password in the URL, and needs no percent-encoding.
    redis_password: str | None = None
    # How long a gateway or worker that is starting waits for Redis to come up.
    redis_wait_seconds: Annotated[float, msgspec.Meta(ge=0)] = 60
    partitions: Annotated[int, msgspec.Meta(ge=1, le=256)] | None = None
    # A run is accepted only once this many Redis replicas have it.
    wait_for_replicas: Annotated[int, msgspec.Meta(ge=0)] = 0
    replay_seconds: Seconds = 600
    replay_bytes: Count = 32 * MEGABYTE
    result_seconds: Seconds = 300

    # Gateway
    host: str = "127.0.0.1"
    port: Port = 8000
    no_auth: bool = False
    heartbeat_seconds: Seconds = 10
    stall_seconds: Seconds = 30
    max_body_bytes: Count = 16 * MEGABYTE

    # Access
    # Origins whose pages may call the gateway, such as https://app.example.com.
    cors_origins: tuple[str, ...] = ()
    # Host names, besides localhost and IP addresses, by which a gateway without credentials may be addressed.
    allowed_hosts: tuple[str, ...] = ()
    # A cookie that holds a JWT or an API key.
    auth_cookie: str | None = None
    # JWTs are accepted if they have this issuer and audience.
    jwt_issuer: str | None = None
    jwt_audience: str | None = None
    # Where the issuer's public keys are, or else a shared secret. With neither, OIDC discovery finds the keys.
    jwt_jwks_url: str | None = None
    jwt_secret: str | None = None
    # The claims that name the tenant and the user. Without a tenant claim, every token is of the tenant `default`.
    jwt_tenant_claim: str | None = None
    jwt_user_claim: str = "sub"
    # The quota of stored bytes that a new tenant starts with; 0 for none.
    new_tenant_bytes: Annotated[int, msgspec.Meta(ge=0, le=2**53)] = 2048 * MEGABYTE

    # Worker
    config: str | None = None
    model: str | None = None
    concurrency: Count = 1000
    # How long a worker may go unheard before its runs are taken over.
    lease_seconds: Seconds = 5
    # A run fails once its worker has died under it this many times in a row.
    max_attempts: Count = 5
    run_timeout_seconds: Seconds = 3600
    # After SIGTERM, how long a worker waits for its runs to reach a step boundary.
    drain_seconds: Seconds = 20

    # Webhooks
    # Private addresses or networks, such as 10.0.0.0/8, that webhooks may go to. Gateways and workers both need it.
    webhook_networks: tuple[str, ...] = ()
    # How many one worker sends at once. One tenant gets about half of them at most.
    webhook_concurrency: Count = 500
    # How long a receiver has to answer.
    webhook_timeout_seconds: Seconds = 15
    # The pause before each retry; after the last, the webhook is abandoned.
    webhook_retry_seconds: tuple[Seconds, ...] = (1, 5, 30, 120, 600, 3600, 4 * 3600, 12 * 3600)

    # Every process
    data_dir: str = ".threadwire"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    # `json` is one object a line.
    log_format: Literal["text", "json"] = "text"
    # A port for operators alone, with /metrics and the probes /ok and /ready. It asks for no credential.
    metrics_port: Port | None = None
    metrics_host: str = "127.0.0.1"

    def __post_init__(self) -> None:
        for network in self.webhook_networks:
            try:
                ipaddress.ip_network(network)
            except ValueError as error:
                raise SetupError(f"{PREFIX}WEBHOOK_NETWORKS takes addresses and networks: {error}") from None

    @classmethod
    def load(cls, **flags: Any) -> "Settings":
        """Read the environment; `flags` that are not None win over it. Lists are comma-separated."""
        values: dict[str, Any] = {}
        for field in msgspec.structs.fields(cls):
            variable = PREFIX + field.name.upper()
            value = flags.get(field.name)
            source = variable if value is None else "--" + field.name.replace("_", "-")
            if value is None and not (value := os.environ.get(variable, "").strip()):
                continue
            if typing.get_origin(field.type) is tuple and isinstance(value, str):
                value = [item.strip() for item in value.split(",") if item.strip()]
            try:
                values[field.name] = msgspec.convert(value, field.type, strict=False)
            except msgspec.ValidationError as error:
                raise SetupError(f"{source} cannot be {value!r}: {error}") from None
        settings = cls(**values)
        if not settings.redis_password:
            return settings
        login = rf"://\g<1>:{quote(settings.redis_password, safe='')}@"
        return msgspec.structs.replace(settings, redis_url=_LOGIN.sub(login, settings.redis_url, count=1))
