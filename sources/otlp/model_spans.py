"""Which spans are calls to a model, so that each call counts once."""

import re
from typing import NamedTuple

from wastewatch.schemas.event import Kind
from wastewatch.sources.json_values import string
from wastewatch.sources.otlp.spans import Span
from wastewatch.sources.otlp.usage import has_counts, mentions_usage

REQUESTED_MODEL = ("gen_ai.request.model", "llm.request.model_name", "ai.model.id")
SERVED_MODEL = (
    "gen_ai.response.model",
    "llm.response.model_name",
    "llm.model_name",
    "ai.response.model",
    "embedding.model_name",
    "reranker.model_name",
)
CLAUDE_CODE_CALL = "claude_code.llm_request"

_OPERATION = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "ai.operationId")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "chat", "text_completion", "generate_content", "completion", "acompletion"), "chat"),
    **dict.fromkeys(
        ("responses", "aresponses", "anthropic_messages", "atext_completion", "dogenerate", "dostream"), "chat"
    ),
    **dict.fromkeys(("embedding", "embeddings", "aembedding", "doembed"), "embedding"),
    **dict.fromkeys(("rerank", "arerank", "reranker"), "rerank"),
}
_NOT_A_MODEL = ("traceloop.span.kind", "gen_ai.tool.name")
_NOT_A_MODEL_NAMES = ("invoke_agent", "create_agent", "invoke_workflow", "execute_tool")
_MANY_CALLS = re.compile(r"agent|workflow|chain|tool|task|session|retriev|guardrail|evaluat")


class Role(NamedTuple):
    """What a span is, as far as it shows by itself. One that wraps another model span is no call after all."""

    kind: Kind | None
    is_certain: bool
    """If not, it is a call only if no span below it has usage."""
    has_counts: bool
    mentions_usage: bool
    is_boundary: bool
    """Whether it is a tool, an agent or the like."""


def role_of(span: Span) -> Role:
    certain, mentions = kind_of(span), mentions_usage(span.attributes)
    kind = certain or (_likely_kind(span) if mentions else None)
    is_boundary = not kind and bool(_operation(span) or span.first(*_NOT_A_MODEL))
    return Role(kind, bool(certain), bool(kind and _has_usage(span, kind)), mentions, is_boundary)


def kind_of(span: Span) -> Kind | None:
    """None for agent, workflow, tool and all other spans, whatever totals they repeat."""
    if span.name == CLAUDE_CODE_CALL:
        return "chat"
    if operation := _operation(span):
        kind = _KINDS.get(operation)
    elif span.first(*_NOT_A_MODEL) or span.name.startswith(_NOT_A_MODEL_NAMES):
        return None
    else:
        return "chat" if span.first(*REQUESTED_MODEL, *SERVED_MODEL) else None
    names_a_model = span.first(*REQUESTED_MODEL, *SERVED_MODEL, "llm.invocation_parameters")
    return kind if kind and (names_a_model or _has_usage(span, kind)) else None


def _likely_kind(span: Span) -> Kind | None:
    """For an operation that the conventions do not name. It holds only if no span below this one has usage."""
    operation = _operation(span)
    if not operation or _MANY_CALLS.search(operation) or span.first("ai.operationId", *_NOT_A_MODEL):
        return None
    if not span.first(*REQUESTED_MODEL, *SERVED_MODEL):
        return None
    return "embedding" if "embed" in operation else "rerank" if "rerank" in operation else "chat"


def _operation(span: Span) -> str:
    return string(span.first(*_OPERATION)).rpartition(".")[2].lower()


def _has_usage(span: Span, kind: Kind) -> bool:
    return has_counts(span.attributes, generates=kind == "chat")
