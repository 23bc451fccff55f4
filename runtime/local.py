"""The folder that holds the embedded database and tells other commands where a running `up` is."""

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
