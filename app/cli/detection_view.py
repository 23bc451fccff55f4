"""Detections and problems in the terminal: two lines of a running log, or a cell of a table."""

from collections.abc import Sequence

from rich.text import Text

from wastewatch.cli.terminal import SEVERITY_STYLES, plain
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.money import dollars

_SYMPTOMS = 4


def detection_lines(detection: Detection) -> Text:
    where = "/".join(filter(None, [detection.project, detection.execution_id]))
    return Text.assemble(
        (f"{detection.updated_at:%Y-%m-%d %H:%M:%S}  ", "dim"),
        (f"{detection.severity:<8}", SEVERITY_STYLES[detection.severity]),
        f"  {detection.change:<9}  {dollars(detection.estimated_burn) if detection.estimated_burn else '-':>8}  ",
        (plain(detection.signature), "bold"),
        f"  {plain(where)}\n    {plain(detection.note)}",
    )


def problem_with_symptoms(problem: str, signatures: Sequence[str]) -> Text:
    """Its signatures stand below it, the leading one first, unless its name says all."""
    lines = [] if list(signatures) == [problem] else [plain(signature) for signature in signatures[:_SYMPTOMS]]
    if more := signatures[_SYMPTOMS:]:
        lines.append(f"and {len(more):,} more")
    return Text.assemble(plain(problem), *((f"\n {line}", "dim") for line in lines))
