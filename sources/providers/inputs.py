"""The inputs of embedding, rerank and audio calls, as hashes."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

from wastewatch.schemas.event import MAX_INPUTS, Input
from wastewatch.schemas.hashes import digest
from wastewatch.sources.json_values import Json, canonical, string

_HASH = re.compile(r"(?:\w+:)?[0-9a-f]{16,128}")
_EMBEDDING_OPTIONS = (
    "dimensions",
    "output_dimension",
    "output_dtype",
    "embedding_types",
    "input_type",
    "task",
    "outputDimensionality",
    "taskType",
    "task_type",
)


def embedding_options(request: Json) -> Json:
    """The options under which the same text gives another vector."""
    return {key: request[key] for key in _EMBEDDING_OPTIONS if request.get(key) is not None}


def embedded(contents: Any, options: Json) -> list[Input]:
    """`contents` is one text, one list of token ids, or a list of texts, of token lists or of parts."""
    is_batch = isinstance(contents, list) and not (contents and isinstance(contents[0], int))
    return embedded_each((content, options) for content in (contents if is_batch else [contents]))


def embedded_each(pairs: Iterable[tuple[Any, Json]]) -> list[Input]:
    given = ((content, options) for content, options in pairs if content is not None)
    return [_input(content, options) for content, options in islice(given, MAX_INPUTS)]


def reranked(query: Any, documents: Any) -> list[Input]:
    if query is None:
        return []
    text = canonical([query, documents])
    return [Input(hash=digest(text), length=len(text))]


def spoken(text: str) -> list[Input]:
    return [Input(hash=digest(text), length=len(text))] if text else []


def audio_hash(request: Json) -> str:
    """An upload's `file` field if it is a hash. A name says nothing: many uploads are called audio.wav."""
    file = string(request.get("file"))
    return file if _HASH.fullmatch(file) else ""


def _input(content: Any, options: Json) -> Input:
    length = len(content if isinstance(content, str | list) else canonical(content))
    plain = isinstance(content, str) and not options
    return Input(hash=digest(content if plain else canonical([content, options])), length=length)
