"""Reading one line of a call log, as the readers of files and requests do."""

from wastewatch.sources.files.call_log import read_record
from wastewatch.sources.providers.history import parse_line


def read_line(line, settings, project=None):
    return read_record(parse_line(line), settings, project)
