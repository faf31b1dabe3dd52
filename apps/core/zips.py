from contextlib import suppress
from zipfile import ZipInfo

NAMED_IN_UTF8 = 0x800


def member_name(member: ZipInfo) -> str:
    """Some tools, macOS's among them, write UTF-8 names without saying so."""
    if not member.flag_bits & NAMED_IN_UTF8:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename
