"""Errors that are shown to users as one line, with no traceback."""


class WastewatchError(Exception):
    """Input was refused or a service failed. The message says what to do."""

    exit_status = 1


class SettingsError(WastewatchError):
    """A setting is wrong or missing. The message names it."""

    exit_status = 2


class InvalidEventError(WastewatchError, ValueError):
    """A line, span or message cannot become an event. The message never quotes prompt text."""


class UnknownSchemaError(InvalidEventError):
    """A message is in an Avro schema that this release does not have. A newer one may read it."""
