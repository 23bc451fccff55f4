"""The folder that holds the embedded database and broker, and tells other commands where a running `up` is."""

import fcntl
import getpass
import os
from pathlib import Path

from pydantic import Field, field_validator

from wastewatch.runtime.settings import Section


def _default_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")) / "wastewatch"  # noqa: PTH111


class LocalSettings(Section):
    data_dir: Path = Field(default_factory=_default_folder, description="Where local data is kept.")

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().absolute()

    @property
    def server_address_file(self) -> Path:
        """Holds the web server's base URL, and is locked for as long as that server runs."""
        return self.data_dir / "server.address"


def local_user() -> str:
    """Who runs this command, for the record of a change. A container's user may have only a number."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"


def live_address(path: Path) -> str | None:
    """What the file holds while its writer keeps it locked. The lock ends with that process, however it ends."""
    try:
        with path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return file.read() or None
            # Closing is not enough: a child that was forked meanwhile would keep the lock.
            fcntl.flock(file, fcntl.LOCK_UN)
    except OSError:
        pass
    return None


class AddressFile:
    """Publishes an address for `live_address`, until it is closed. Raises OSError."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file = path.open("ab", buffering=0)

    def publish(self, address: str) -> bool:
        """Never blocks. False while another process holds the file."""
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        self._file.truncate(0)
        self._file.write(address.encode())
        return True

    def fileno(self) -> int:
        """A child that inherits it keeps the lock for as long as it lives."""
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()
