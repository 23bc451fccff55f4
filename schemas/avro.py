"""Avro single-object encoding, across every schema that a release has written."""

import io
import json
from collections.abc import Iterable
from contextlib import suppress
from importlib import resources
from typing import Any

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

from wastewatch.schemas.errors import InvalidEventError, UnknownSchemaError

MARK = b"\xc3\x01"
_HEADER_BYTES = 10
_FOLDER = resources.files("wastewatch.schemas")


def avro_schema(name: str) -> Any:
    return fastavro.parse_schema(json.loads(_FOLDER.joinpath(f"{name}.avsc").read_bytes()))


def schema_history(name: str) -> list[Any]:
    """The schemas in `released/`, oldest first, and then the present one."""
    released = (file.name.removesuffix(".avsc").partition("-") for file in _FOLDER.joinpath("released").iterdir())
    numbers = sorted(int(number) for record, _, number in released if record == name)
    return [*(avro_schema(f"released/{name}-{number}") for number in numbers), avro_schema(name)]


class VersionedCodec:
    """Reads a message with the schema that its fingerprint names. Give the schemas oldest first."""

    def __init__(self, schemas: Iterable[Any]) -> None:
        self._schemas = {
            MARK + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")): schema
            for schema in schemas
        }

    def encode(self, fields: dict[str, Any]) -> bytes:
        """In the oldest schema that has every given field, so that as many readers as possible can read it."""
        *older, newest = self._schemas
        for header in older:
            with suppress(ValueError):
                return self._write(header, fields)
        return self._write(newest, fields)

    def decode(self, value: bytes) -> Any:
        """The fields that the writer knew. Raises InvalidEventError."""
        if len(value) < _HEADER_BYTES:
            raise InvalidEventError("broken Avro (no fingerprint)")
        schema = self._schemas.get(value[:_HEADER_BYTES])
        if schema is None:
            raise UnknownSchemaError(
                f"unknown Avro schema {value[2:10].hex()}; if a newer wastewatch wrote it, upgrade and send it again"
            )
        buffer = io.BytesIO(value)
        buffer.seek(_HEADER_BYTES)
        try:
            return fastavro.schemaless_reader(buffer, schema)
        except Exception as error:  # fastavro has no error type of its own for broken bytes.
            raise InvalidEventError(f"broken Avro ({type(error).__name__})") from None

    def _write(self, header: bytes, fields: dict[str, Any]) -> bytes:
        buffer = io.BytesIO()
        buffer.write(header)
        fastavro.schemaless_writer(buffer, self._schemas[header], fields, strict_allow_default=True)
        return buffer.getvalue()
