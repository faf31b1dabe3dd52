"""Rules for the addresses that the server itself calls."""

import ipaddress
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

# Cloud metadata services that lie outside the link-local ranges.
METADATA_ADDRESSES = {ipaddress.ip_address(each) for each in ("fd00:ec2::254", "100.100.100.200")}
FORBIDDEN = "Link-local and cloud metadata addresses are never called."


def is_forbidden(ip: str) -> bool:
    address = ipaddress.ip_address(ip.partition("%")[0])
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_link_local or address in METADATA_ADDRESSES


def validate_address(url: str) -> None:
    """Refuses what is wrong on its face. Names are checked as they resolve, at each connection."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or url.split() != [url]:
        raise ValidationError("Give a full address that starts with http:// or https://.")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValidationError("Leave the user name, password and query out of the address.")
    with suppress(socket.gaierror, UnicodeError):
        # The resolver also reads the octal and single-number spellings of an address.
        found = socket.getaddrinfo(parts.hostname, None, flags=socket.AI_NUMERICHOST)
        if any(is_forbidden(str(each[4][0])) for each in found):
            raise ValidationError(FORBIDDEN)
