"""Text for a reader to paste: the first steps in an empty project, and the settings that mute or tune a problem."""

import json
import re
import shlex
import textwrap
from datetime import UTC, datetime
from urllib.parse import quote

from wastewatch.runtime.settings import Section
from wastewatch.streams.engine.registry import RULES
from wastewatch.streams.engine.settings import RuleSettings

_COMMENT_WIDTH = 76


def first_steps(project: str, base_url: str, has_tokens: bool) -> dict[str, str]:
    token = ', token=os.environ["TOKEN"]' if has_tokens else ""
    python = [
        f"import {'os, ' if has_tokens else ''}openai, wastewatch",
        "",
        "watch = wastewatch.Watch(",
        f"    {project!r}, url={base_url!r}{token}",
        ")",
        "client = watch.wrap(openai.OpenAI())",
        'with watch.execution("first-run"):',
        '    client.responses.create(model="gpt-6-luna", input="Hello")',
    ]
    line = [
        json.dumps({"project": project, "execution_id": "first-run"})[:-1] + ",",
        f' "timestamp": "{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", "event": {{"model": "gpt-4o",',
        ' "usage": {"input_tokens": 1200, "output_tokens": 80}}}',
    ]
    curl = [
        # Wrapped to be read here, and joined again because the API takes one line for each call.
        "tr -d '\\n' <<'END' |",
        *line,
        "END",
        f"curl {shlex.quote(f'{base_url}/v1/calls')} --data-binary @- \\",
        *(['  -H "Authorization: Bearer $TOKEN" \\'] if has_tokens else []),
        "  -H 'Content-Type: application/x-ndjson'",
    ]
    otlp = [
        f"export OTEL_EXPORTER_OTLP_ENDPOINT={shlex.quote(base_url)}",
        "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
        'export OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20$TOKEN"'
        if has_tokens
        else f"export OTEL_RESOURCE_ATTRIBUTES=wastewatch.project={quote(project, safe='')}",
    ]
    return {"python": "\n".join(python), "curl": "\n".join(curl), "otlp": "\n".join(otlp)}


def mute(settings: RuleSettings, project: str, signature: str) -> str:
    # A project's list replaces the global one, so it has to repeat what is muted now.
    signatures = list(dict.fromkeys([*settings.rules_for(project).mute_signatures, signature]))
    return f"[{_rules_of(project)}]\nmute_signatures = {_value(signatures)}"


def mute_problem(project: str, problem: str) -> str:
    """It can be added to the end of any settings file, however often."""
    return f"[[mutes]]\nproject = {_value(project)}\nproblem = {_value(problem)}"


def rule_thresholds(settings: RuleSettings, project: str, rule: str) -> str:
    """Empty if the rule has none."""
    if rule not in RULES:
        return ""
    return table(f"{_rules_of(project)}.{rule}", getattr(settings.rules_for(project), rule))


def keep_excerpts(project: str) -> str:
    """A table of its own, so that it can be added to a file that already has the project's rules."""
    return f"[{_rules_of(project)}.excerpts]\nkeep = true"


def table(name: str, section: Section) -> str:
    """Each key with its present value, under its description."""
    lines = []
    for key, value in section.model_dump(mode="json").items():
        about = type(section).model_fields[key].description or ""
        lines += [f"# {line}" for line in textwrap.wrap(about, _COMMENT_WIDTH)]
        lines.append(f"# {key} is not set" if value is None else f"{key} = {_value(value)}")
    return "\n".join([f"[{name}]", *lines]) if lines else ""


def _rules_of(project: str) -> str:
    return f"projects.{project if re.fullmatch(r'[A-Za-z0-9_-]+', project) else _value(project)}.rules"


def _value(value: object) -> str:
    """JSON's scalars and lists are TOML's too, but for one character that TOML wants escaped."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
