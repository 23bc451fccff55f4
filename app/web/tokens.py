"""Making tokens, and finding the settings entry of one that is presented."""

import hashlib
import secrets
from collections.abc import Iterable

from wastewatch.settings.web import Token


def new_secret() -> str:
    return f"ww_{secrets.token_urlsafe(32)}"


def hashed(secret: str) -> str:
    """A plain SHA-256 is enough: the secret is 256 random bits, not a password."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def find_token(tokens: Iterable[Token], secret: str) -> Token | None:
    presented = hashed(secret)
    return next((token for token in tokens if secrets.compare_digest(token.sha256, presented)), None)
