"""Stored secrets: hashed, or encrypted with the secret key where they must be read back."""

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac

SHORTEST_SECRET = 12  # A shorter one could be any word, so it is not hidden in stored text.


class UnreadableSecretError(Exception):
    """The secret was stored under another secret key."""


def digest(token: str) -> str:
    """For random tokens, to which a slow hash would add only delay."""
    return hashlib.sha256(token.encode()).hexdigest()


def _cipher() -> Fernet:
    key = salted_hmac("stored secrets", "", algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))


def encrypt(secret: str) -> str:
    return _cipher().encrypt(secret.encode()).decode() if secret else ""


def decrypt(token: str) -> str:
    try:
        return _cipher().decrypt(token).decode() if token else ""
    except InvalidToken:
        raise UnreadableSecretError from None


def is_readable(token: str) -> bool:
    try:
        decrypt(token)
    except UnreadableSecretError:
        return False
    return True
