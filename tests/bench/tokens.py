"""Turns the tracker into a database whose tenants come from tokens."""

import base64
import json
import secrets
import time
from pathlib import Path

from .process import run

ISSUER = "https://id.example.com"
AUDIENCE = "db"
TENANTS = 50

_POLICIES = """
SELECT format('ALTER POLICY own_rows ON %I USING '
              '(tenant_id = (SELECT pgbraid.tenant()::bigint))', name)
FROM unnest('{users,projects,issues,comments,events,history}'::text[]) name
\\gexec
CREATE TABLE tokens (tenant int, token text);
GRANT SELECT ON tokens TO PUBLIC;
"""


def settings(folder: Path) -> dict[str, object]:
    """Makes the keys, and returns the pooler's settings for them."""
    run(["openssl", "genrsa", "-out", folder / "issuer.key", "2048"])
    run(["openssl", "pkey", "-in", folder / "issuer.key", "-pubout",
         "-out", folder / "issuer.pem"])
    (folder / "seal.key").write_text(secrets.token_hex(32))
    return {"auth_jwt_keys": folder / "issuer.pem", "auth_jwt_issuer": ISSUER,
            "auth_jwt_audience": AUDIENCE,
            "tenant_key_file": folder / "seal.key"}


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _token(folder: Path, tenant: int) -> str:
    claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": f"user{tenant}",
              "org": tenant, "exp": int(time.time()) + 3600}
    text = ".".join(_encode(json.dumps(part).encode())
                    for part in ({"alg": "RS256", "typ": "JWT"}, claims))
    signature = run(["openssl", "dgst", "-sha256", "-hex", "-sign",
                     folder / "issuer.key"], input=text).split()[-1]
    return f"{text}.{_encode(bytes.fromhex(signature))}"


def installation(program: Path, folder: Path, database: str) -> str:
    """The SQL for the policies, and a table from which clients take tokens."""
    rows = ", ".join(f"({tenant}, '{_token(folder, tenant)}')"
                     for tenant in range(1, TENANTS + 1))
    return (run([program, "tenant-sql", folder / "pgbraid.conf", database])
            + f"{_POLICIES}INSERT INTO tokens VALUES {rows};")
