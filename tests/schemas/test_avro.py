"""A schema can gain a field without harm to the events that are already in Kafka, or to their readers."""

import json
from importlib import resources

import fastavro
import pytest

from wastewatch.schemas.avro import VersionedCodec, avro_schema, schema_history
from wastewatch.schemas.errors import UnknownSchemaError

OLD = {"execution_id": "e", "usage": {"input_tokens": 5}}


def with_field(record_name):
    """The present schema, with one more optional field in the named record."""

    def extend(node):
        if node.get("name") == record_name and "fields" in node:
            node["fields"].append({"name": "added_later", "type": "long", "default": 0})
        return node

    text = resources.files("wastewatch.schemas").joinpath("event.avsc").read_text()
    return fastavro.parse_schema(json.loads(text, object_hook=extend))


@pytest.mark.parametrize(
    ("record", "fields"),
    [("Event", OLD | {"added_later": 7}), ("Usage", OLD | {"usage": {"input_tokens": 5, "added_later": 7}})],
)
def test_a_later_release_reads_old_events_and_writes_its_own_schema_only_when_it_must(record, fields):
    now = VersionedCodec(schema_history("event"))
    later = VersionedCodec([*schema_history("event"), with_field(record)])
    assert later.decode(now.encode(OLD))["usage"]["input_tokens"] == 5
    assert later.encode(OLD) == now.encode(OLD)

    read = later.decode(later.encode(fields))
    assert (read if record == "Event" else read["usage"])["added_later"] == 7
    with pytest.raises(UnknownSchemaError):
        now.decode(later.encode(fields))


def field_types(node, path=""):
    if isinstance(node, list):
        for branch in node:
            yield from field_types(branch, path)
    elif isinstance(node, str):
        yield path, node
    elif node["type"] == "record":
        for field in node["fields"]:
            yield from field_types(field["type"], f"{path}.{field['name']}")
    else:
        yield from field_types(node.get("items") or node.get("values") or node["type"], f"{path}[{node['type']}]")


@pytest.mark.parametrize("name", ["event", "detection"])
def test_the_present_schema_keeps_every_released_field_and_its_type(name):
    released = schema_history(name)[:-1]
    assert released
    for schema in released:
        assert set(field_types(schema)) <= set(field_types(avro_schema(name)))
