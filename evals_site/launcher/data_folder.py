"""Where things are in the data folder. The launcher and the settings both read this."""

import fcntl
import hashlib
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import platformdirs

from evals_site.errors import OperatorError

DATABASE_USER = "evals"
SOCKET_NAME = ".s.PGSQL.5432"
LONGEST_SOCKET_PATH = 103


class AlreadyRunningError(OperatorError):
    pass


def location() -> Path:
    folder = os.environ.get("EVALS_DATA_DIR") or platformdirs.user_data_dir("evals-site")
    return Path(folder).expanduser().resolve()


def create(data_dir: Path) -> None:
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def claim(data_dir: Path) -> Iterator[None]:
    """The sole right to run the folder's database, which a process that dies lets go of."""
    create(data_dir)
    with (data_dir / "launcher.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AlreadyRunningError(
                f"Evals is already running from {data_dir}. Stop it, or set EVALS_DATA_DIR."
            ) from None
        yield


def secret_key(data_dir: Path) -> str:
    file = data_dir / "secret-key"
    if not file.exists():
        create(data_dir)
        # A link appears whole or not at all, and the first of several processes wins.
        with tempfile.NamedTemporaryFile("w", dir=data_dir) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, file)
    return file.read_text().strip()


def address_file(data_dir: Path) -> Path:
    """Where the launcher last listened, for links in emails and from commands."""
    return data_dir / "address"


def postgres_folder(data_dir: Path) -> Path:
    return data_dir / "postgres"


def socket_folder(data_dir: Path) -> Path:
    """The private database's socket folder, by a path that a Unix socket can have."""
    folder = postgres_folder(data_dir)
    # libpq reads a comma as a separator between hosts.
    if len(bytes(folder / SOCKET_NAME)) <= LONGEST_SOCKET_PATH and "," not in str(folder):
        return folder
    links = Path(f"/tmp/evals-site-{os.geteuid()}")
    links.mkdir(mode=0o700, exist_ok=True)
    if links.lstat().st_uid != os.geteuid():
        raise OperatorError(f"{links} belongs to another user. Choose a shorter EVALS_DATA_DIR.")
    link = links / hashlib.sha256(bytes(folder)).hexdigest()[:16]
    with suppress(FileExistsError):
        link.symlink_to(folder)
    return link


def database_url(data_dir: Path) -> str:
    host = quote(str(socket_folder(data_dir)), safe="")
    return f"postgresql://{DATABASE_USER}@{host}:5432/postgres"
