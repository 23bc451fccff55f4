"""A project's name in the address of its pages."""

import re
from urllib.parse import quote

_DOTS = re.compile(r"~*\.\.?")


def path_segment(project: str) -> str:
    """A stored project can be named `.` or `..`, which a browser would take out of a path. It gets a tilde in front."""
    return f"~{project}" if _DOTS.fullmatch(project) else quote(project, safe="")


def project_in(segment: str) -> str:
    """The reverse of `path_segment`, for a segment that is unquoted."""
    return segment.removeprefix("~") if _DOTS.fullmatch(segment) else segment
