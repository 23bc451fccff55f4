from collections.abc import Iterator

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.streams.engine.rule import CallContext, Finding, Memory, Rule


class Thresholds(Section):
    tool_count_threshold: int = Field(30, ge=1, le=10**5, description="The number of tools that fires.")
    tool_definition_bytes_threshold: int = Field(30_000, ge=1, le=10**9, description="Their JSON size that fires.")


class Fired(Memory):
    calls: int = 0


class ToolDefinitionBloat(Rule[Thresholds, Fired]):
    """A request offers very many tools, or very large ones.

    ## What it finds
    Tool definitions that reach either limit, in count or in bytes of JSON. It warns once the burn in one execution
    reaches `warning_usd`.

    ## Why it costs
    Definitions are input to every call, used or not. The burn is the share of their tokens above the limit, as
    billed, at four bytes a token.

    ## Example
    An agent connects three MCP servers with 58 tools, and uses four of them.

    ## What to check
    Compare `top_tools_by_size` with the tools that executions really call.

    ## How to fix it
    Offer only the tools that the step needs, load the others on demand, and shorten the largest schemas.

    ## When to ignore it
    The definitions are cached, and the burn is small.
    """

    name = "tool_definition_bloat"
    rank = 81
    action = "reduce_tool_count_or_use_lazy_tool_loading"
    sentence = "{tool_count} tool definitions take about {estimated_tokens:,} tokens of each call."
    adds_up = True
    Thresholds = Thresholds
    Remembers = Fired

    def check(self, call: CallContext, memory: Fired) -> Iterator[Finding]:
        tools, limits = call.event.tools, self.limits
        if tools is None:
            return
        ratios = (tools.count / limits.tool_count_threshold, tools.bytes / limits.tool_definition_bytes_threshold)
        if max(ratios) < 1:
            return
        memory.calls += 1
        evidence = {
            "tool_count": tools.count,
            "definition_bytes": tools.bytes,
            "estimated_tokens": tools.bytes // 4,
            "top_tools_by_size": [{"name": tool.name, "bytes": tool.bytes} for tool in tools.largest[:5]],
            "count_threshold": limits.tool_count_threshold,
            "bytes_threshold": limits.tool_definition_bytes_threshold,
            "recent_call_count": memory.calls,
        }
        tokens = min(tools.bytes // 4, call.input_tokens or 0) * (1 - 1 / max(ratios))
        burn, unpriced = (call.number, call.input_cost(tokens)), (call.number, call.unpriced_input(tokens))
        confidence = 0.95 if min(ratios) >= 1.5 else 0.85
        yield Finding(
            "",
            confidence,
            evidence,
            [burn],
            label=call.event.model,
            unpriced=[unpriced],
            shares=call.input_share(tokens),
        )
