"""An OIDC provider on loopback: it publishes keys and signs tokens."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

AUDIENCE = "threadwire"
TENANT_CLAIM = "https://example.com/tenant"


class IdentityProvider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.keys = {"rsa": rsa.generate_private_key(65537, 2048), "ec": ec.generate_private_key(ec.SECP256R1())}
        self.fetches = 0
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *details):
        self.answering.set()
        self.shutdown()
        super().__exit__(*details)

    @property
    def settings(self):
        return {"jwt_issuer": self.url, "jwt_audience": AUDIENCE, "jwt_tenant_claim": TENANT_CLAIM}

    def claims(self, tenant="acme", **changes):
        claims = {"iss": self.url, "aud": AUDIENCE, "exp": time.time() + 600, "sub": "ada", TENANT_CLAIM: tenant}
        return {name: value for name, value in (claims | changes).items() if value is not None}

    def token(self, kid="rsa", key=None, **changes):
        key = key or self.keys[kid]
        return jwt.encode(self.claims(**changes), key, _algorithm(key), headers={"kid": kid})

    def published(self):
        return [
            jwt.get_algorithm_by_name(_algorithm(key)).to_jwk(key.public_key(), as_dict=True) | {"kid": kid}
            for kid, key in self.keys.items()
        ]


def _algorithm(key):
    return "RS256" if isinstance(key, rsa.RSAPrivateKey) else "ES256"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider = self.server
        if self.path == "/.well-known/openid-configuration":
            body = {"issuer": provider.url, "jwks_uri": f"{provider.url}/keys"}
        else:
            provider.fetches += 1
            provider.answering.wait()
            body = {"keys": [*provider.published(), {"kty": "RSA", "kid": "broken", "n": "AA", "e": "AA"}]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *details):
        pass
