"""Secrets that must be read back, such as providers' keys, encrypted with the secret key."""

import base64

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac


class UnreadableSecretError(Exception):
    """The secret was stored under another secret key."""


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
